//! What every part that talks over a socket shares.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use rustls::{RootCertStore, crypto::CryptoProvider};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};
use url::{Host, Url};

pub const USER_AGENT: &str = concat!("gauntlet/", env!("CARGO_PKG_VERSION"));

/// Many servers take one of these headers for a request's real method.
pub const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

/// A connection of any kind: TCP, a Unix socket, a tunnel through a gateway.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Ring, which this also makes the process's default. Call it before building anything that speaks TLS.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere in seconds")]
pub fn tls_provider() -> Arc<CryptoProvider> {
    // An error means that it is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().expect("one is installed now").clone()
}

/// The certificates that this machine trusts.
pub fn roots() -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}

/// The start of every outgoing HTTP client: the host's roots and proxy settings, and no redirects.
pub fn client() -> reqwest::ClientBuilder {
    tls_provider();
    reqwest::Client::builder().user_agent(USER_AGENT).redirect(reqwest::redirect::Policy::none())
}

/// The whole body of an answer. `None` as soon as it is over `most` bytes.
pub async fn body_within(mut answer: reqwest::Response, most: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = answer.chunk().await? {
        if body.len() + chunk.len() > most {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The next connection to any of `listeners`.
pub async fn accept(listeners: &[TcpListener]) -> TcpStream {
    loop {
        match futures::future::select_all(listeners.iter().map(|listener| Box::pin(listener.accept()))).await.0 {
            Ok((stream, _)) => {
                // It fails only for a connection that has gone, which reading it shows.
                let _ = stream.set_nodelay(true);
                return stream;
            }
            // Out of descriptors, most likely, which ends when a connection does.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// `None` unless `text` is an `http` or `https` URL.
pub fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub fn has_login(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// The host as a policy writes it: in lower case, and without brackets.
pub fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

/// An error with its causes, since network errors keep the useful part at the bottom.
pub fn explain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Headers as they stand in a message, a line each.
pub fn header_lines(headers: &http::HeaderMap) -> Vec<u8> {
    headers
        .iter()
        .flat_map(|(name, value)| [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\n"].concat())
        .collect()
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date.
pub fn retry_after(headers: &http::HeaderMap) -> Option<Duration> {
    let value = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse::<f64>() {
        Ok(seconds) => Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)),
        Err(_) => Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}
