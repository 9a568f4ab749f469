//! Requests that really leave this machine.

use std::{
    collections::HashMap,
    error::Error as _,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use http::{HeaderMap, header};
use http_body_util::BodyExt;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{
    Client,
    dns::{Addrs, Name, Resolve, Resolving},
};
use url::Url;

use crate::{
    model::AddressRange,
    net,
    sync::lock,
    witness::message::{Received, Response},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// What a name may resolve to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reach {
    Public,
    Any,
    Listed(Vec<AddressRange>),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ForwardError {
    #[error("the name resolves to the private address {0}; if that is meant, add private=#true to its rule")]
    Private(IpAddr),
    #[error("the name resolves to {0}, which is not among its endpoint's `allowed_ips`")]
    Unlisted(IpAddr),
    #[error("{}", net::explain(&**.0))]
    Unreachable(Arc<reqwest::Error>),
}

/// Loading the host's roots takes milliseconds, so each client is built by the first request that needs it.
#[derive(Default)]
pub struct Dialer {
    host_proxy: OnceLock<Matcher>,
    /// `None` is the client that goes through the host's proxy.
    clients: Mutex<HashMap<Option<Reach>, Client>>,
}

impl Dialer {
    /// The client for `url`. It verifies certificates against the host's roots and follows no redirect.
    pub fn client(&self, url: &Url, reach: Reach) -> Result<Client, ForwardError> {
        let route = (!self.is_proxied(url)).then_some(reach);
        let mut clients = lock(&self.clients);
        if let Some(client) = clients.get(&route) {
            return Ok(client.clone());
        }
        let builder = net::client().connect_timeout(CONNECT_TIMEOUT);
        let builder = match &route {
            None => builder,
            Some(Reach::Any) => builder.no_proxy(),
            Some(reach) => builder.no_proxy().dns_resolver(reach.clone()),
        };
        Ok(clients.entry(route).or_insert(builder.build()?).clone())
    }

    pub async fn forward(&self, url: &Url, reach: Reach, request: &Received) -> Result<Response, ForwardError> {
        // The host's proxy resolves the name for itself, and a literal address is not resolved at all. What this
        // machine knows of the address is checked all the same.
        if reach != Reach::Any
            && (url.domain().is_none() || self.is_proxied(url))
            && let Ok(addresses) = resolve(net::host(url)).await
        {
            reach.check(&addresses)?;
        }
        let mut headers = end_to_end(request.head.headers.clone());
        // `Host` comes from the URL that was checked, or it could pick another site behind the same address.
        for name in [header::HOST, header::EXPECT] {
            headers.remove(name);
        }
        let client = self.client(url, reach)?;
        let sending =
            client.request(request.head.method.clone(), url.clone()).headers(headers).body(request.body.clone());
        let (mut head, body) = http::Response::from(sending.send().await?).into_parts();
        head.headers = end_to_end(head.headers);
        head.version = http::Version::HTTP_11;
        Ok(Response::from_parts(head, body.boxed_unsync()))
    }

    /// This machine's own loopback is never behind a proxy, whatever `NO_PROXY` leaves out.
    fn is_proxied(&self, url: &Url) -> bool {
        let origin = url.origin().ascii_serialization().parse();
        !net::is_loopback(url)
            && origin.is_ok_and(|origin| self.host_proxy.get_or_init(Matcher::from_env).intercept(&origin).is_some())
    }
}

impl From<reqwest::Error> for ForwardError {
    /// A refusal by the resolver comes back wrapped.
    fn from(error: reqwest::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
        let refusal = causes.find_map(|cause| cause.downcast_ref::<Self>()).cloned();
        refusal.unwrap_or_else(|| Self::Unreachable(Arc::new(error)))
    }
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    // A length beside a chunked body is how requests are smuggled.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
    headers
}

/// The check is the resolver, so the address that is dialled is the one that was checked.
impl Resolve for Reach {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = self.clone();
        Box::pin(async move {
            let addresses = resolve(name.as_str()).await?;
            reach.check(&addresses)?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

impl Reach {
    fn check(&self, addresses: &[SocketAddr]) -> Result<(), ForwardError> {
        addresses.iter().map(SocketAddr::ip).try_for_each(|address| match self {
            Self::Public if is_private(address) => Err(ForwardError::Private(address)),
            Self::Listed(ranges) if !ranges.iter().any(|range| range.overlaps(address.to_canonical().into())) => {
                Err(ForwardError::Unlisted(address))
            }
            Self::Public | Self::Listed(_) | Self::Any => Ok(()),
        })
    }
}

async fn resolve(name: &str) -> std::io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((name, 0)).await?.collect())
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => match address.segments() {
            // IPv4 inside IPv6: mapped, NAT64 and 6to4.
            [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_private(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => !(0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::is_private;

    #[test]
    fn only_global_addresses_are_public() {
        let private = "0.0.0.0 127.9.9.9 10.0.0.1 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.1 255.255.255.255 :: ::1 \
                       fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:c0a8:101::1";
        let public = "192.0.2.1 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::192.0.2.1";
        for (addresses, expected) in [(private, true), (public, false)] {
            for address in addresses.split_whitespace() {
                assert_eq!(is_private(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
