//! An agent that already runs. Gauntlet starts nothing and sees only what the agent says.

mod error;
mod route;
mod trust;

use std::{io, sync::Arc};

use async_trait::async_trait;
pub use error::{DialError, EndpointError};
use http::{HeaderName, HeaderValue};
use route::EndpointRoute;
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
    let route = Arc::new(EndpointRoute::to(&url)?);
    let address = Address {
        host: url[Position::BeforeHost..Position::AfterPort].to_owned(),
        prefix: url.path().trim_end_matches('/').to_owned(),
        via_proxy: route.relays_requests(),
        headers: endpoint.headers.iter().map(header).collect::<Result<_, _>>()?,
    };
    Ok(Arc::new(RemoteAgent { url, route, address, revision: endpoint.revision.clone() }))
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
    route: Arc<EndpointRoute>,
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
        self.route.connect().await
    }

    fn address(&self) -> Address {
        let mut address = self.address.clone();
        address.headers.extend(self.route.request_headers());
        address
    }
}
