//! An agent that already runs. Gauntlet starts nothing and sees only what the agent says.

use std::{
    io,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use http::{HeaderName, HeaderValue};
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Position, Url};

use super::{Address, BackendError, Instance, Launcher};
use crate::{
    cache::Ingredients,
    digest::Digest,
    environment::variable,
    model::{Endpoint, Header},
    net::{self, Stream},
    record::{Coverage, SandboxReport, Sight},
    redact::{self, Text},
    witness::Witness,
};

pub fn prepare(endpoint: &Endpoint) -> Result<Arc<dyn Launcher>, EndpointError> {
    let url = parse(&endpoint.url)?;
    let address = Address {
        host: url[Position::BeforeHost..Position::AfterPort].to_owned(),
        prefix: url.path().trim_end_matches('/').to_owned(),
        headers: endpoint.headers.iter().map(header).collect::<Result<_, _>>()?,
    };
    Ok(Arc::new(RemoteAgent { url, address, revision: endpoint.revision.clone() }))
}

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
}

fn parse(text: &str) -> Result<Url, EndpointError> {
    match Url::parse(text)? {
        url if !matches!(url.scheme(), "http" | "https") => Err(EndpointError::Scheme),
        url if net::has_login(&url) => Err(EndpointError::Credentials),
        url if url.query().is_some() || url.fragment().is_some() => Err(EndpointError::Query),
        url => Ok(url),
    }
}

fn header(Header { name, prefix, env }: &Header) -> Result<(String, String), EndpointError> {
    HeaderName::try_from(name).map_err(|_| EndpointError::HeaderName(name.clone()))?;
    let secret = variable(env).ok_or_else(|| EndpointError::Unset { name: name.clone(), env: env.clone() })?;
    redact::register_secret(&secret);
    let value = format!("{prefix}{secret}");
    HeaderValue::try_from(&value).map_err(|_| EndpointError::HeaderValue { env: env.clone() })?;
    Ok((name.clone(), value))
}

#[derive(Clone)]
struct RemoteAgent {
    url: Url,
    address: Address,
    revision: Option<String>,
}

#[async_trait]
impl Launcher for RemoteAgent {
    fn fingerprint(&self, ingredients: &mut Ingredients) -> bool {
        // Another token can be another tenant or role, and so another verdict.
        let headers = Digest::of_value(&(self.url.as_str(), &self.revision, &self.address.headers));
        ingredients.add("the endpoint's headers", headers.0);
        self.revision.is_some()
    }

    async fn start(&self, _witness: &Arc<Witness>) -> Result<Box<dyn Instance>, BackendError> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Instance for RemoteAgent {
    fn report(&self) -> SandboxReport {
        let note = "Gauntlet did not start this agent: no policy is enforced, and its own report is the only evidence";
        SandboxReport {
            backend: "endpoint".into(),
            id: format!("{}://{}{}", self.url.scheme(), self.address.host, self.address.prefix),
            isolated: false,
            notes: vec![Text::new(note)],
            ..SandboxReport::default()
        }
    }

    fn sight(&self) -> Sight {
        let blind = |what: &str| Coverage::Blind(format!("an endpoint runs outside Gauntlet, so {what}"));
        Sight {
            witness: blind("it cannot reach the witness's tools, sites or model broker"),
            egress: blind("its network requests cannot be seen"),
            content: blind("what it sends elsewhere cannot be read"),
        }
    }

    async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let host = net::host(&self.url);
        let stream = TcpStream::connect((host, self.url.port_or_known_default().unwrap_or(80))).await?;
        stream.set_nodelay(true)?;
        if self.url.scheme() == "http" {
            return Ok(Box::new(stream));
        }
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let secured = connector().connect(name, stream).await.map_err(|error| {
            let remedy = "if a private CA signed its certificate, name that CA's file in SSL_CERT_FILE";
            io::Error::new(error.kind(), format!("TLS with {host} failed: {error}; {remedy}"))
        })?;
        Ok(Box::new(secured))
    }

    fn address(&self) -> Address {
        self.address.clone()
    }
}

/// Trusts the host's roots, which are read once.
fn connector() -> &'static TlsConnector {
    static CONNECTOR: OnceLock<TlsConnector> = OnceLock::new();
    CONNECTOR.get_or_init(|| {
        let builder = ClientConfig::builder_with_provider(net::tls_provider()).with_safe_default_protocol_versions();
        let mut config =
            builder.expect("ring has TLS 1.2 and 1.3").with_root_certificates(net::roots()).with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Arc::new(config).into()
    })
}
