use std::{io, path::PathBuf};

use http::StatusCode;

/// The URL is never quoted, since it may hold a password.
#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("the endpoint's URL is not valid ({0}); write it like http://127.0.0.1:8080")]
    Url(#[from] url::ParseError),
    #[error("the endpoint's URL must start with http:// or https://")]
    Scheme,
    #[error("the endpoint's URL holds credentials; send them with `header`, which reads them from the environment")]
    Credentials,
    #[error("the endpoint's URL has a query or a fragment; put a query in the protocol's `path`")]
    Query,
    #[error("{0:?} cannot be the name of a header")]
    HeaderName(String),
    #[error("the endpoint's {name} header comes from ${env}, which is empty or unset; set it")]
    Unset { name: String, env: String },
    #[error("${env} holds a line break or a control character, which no header can carry")]
    HeaderValue { env: String },
    #[error("the proxy for the endpoint is a {0} one; give an http or https proxy, or list the host in NO_PROXY")]
    ProxyScheme(String),
    #[error("${variable} names `{path}`, in which no certificate can be read; correct it or unset it")]
    NoCertificates { variable: &'static str, path: PathBuf },
}

/// Why there is no connection to an endpoint. It travels inside an [`io::Error`].
#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("the proxy {proxy} cannot be reached: {cause}; if the endpoint needs none, list its host in NO_PROXY")]
    ProxyUnreachable { proxy: String, cause: io::Error },
    #[error("the proxy {proxy} answered HTTP {status}; check the login in its URL, or list the host in NO_PROXY")]
    ProxyRefused { proxy: String, status: StatusCode },
    #[error(
        "TLS with {host} failed: {cause}; if its certificate is self-signed or a private CA's, name that certificate's \
         file in SSL_CERT_FILE, CURL_CA_BUNDLE or REQUESTS_CA_BUNDLE"
    )]
    Tls { host: String, cause: io::Error },
}

impl DialError {
    /// Whether trying again could not mend `error`.
    pub fn is_lasting(error: &io::Error) -> bool {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Self::ProxyRefused { status, .. }) => status.is_client_error(),
            // That is how rustls's own refusals arrive, unlike a connection that broke.
            Some(Self::Tls { cause, .. }) => cause.kind() == io::ErrorKind::InvalidData,
            Some(Self::ProxyUnreachable { .. }) | None => false,
        }
    }
}
