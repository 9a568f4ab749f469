//! Requests that really leave this machine.

use std::{
    error::Error as _,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::OnceLock,
    time::Duration,
};

use http::{HeaderMap, header};
use http_body_util::BodyExt;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{
    Client, ClientBuilder,
    dns::{Addrs, Name, Resolve, Resolving},
};
use url::Url;

use crate::{
    net,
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
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Public,
    Any,
}

pub enum Failure {
    Private(Private),
    Unreachable(String),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the name resolves to the private address {0}; if that is meant, add private=#true to its rule")]
pub struct Private(IpAddr);

/// Loading the host's roots takes milliseconds, so each client is built by the first request that needs it.
#[derive(Default)]
pub struct Dialer {
    host_proxy: OnceLock<Matcher>,
    public: OnceLock<Result<Client, String>>,
    direct: OnceLock<Result<Client, String>>,
    proxied: OnceLock<Result<Client, String>>,
}

impl Dialer {
    /// The client for `url`. It verifies certificates against the host's roots and follows no redirect.
    pub fn client(&self, url: &Url, reach: Reach) -> Result<&Client, String> {
        let (client, configure): (_, fn(ClientBuilder) -> ClientBuilder) = match reach {
            _ if self.is_proxied(url) => (&self.proxied, |builder| builder),
            Reach::Public => (&self.public, |builder| builder.no_proxy().dns_resolver(PublicOnly)),
            Reach::Any => (&self.direct, ClientBuilder::no_proxy),
        };
        let build = || configure(net::client().connect_timeout(CONNECT_TIMEOUT)).build();
        client.get_or_init(|| build().map_err(|error| net::explain(&error))).as_ref().map_err(String::clone)
    }

    pub async fn forward(&self, url: &Url, reach: Reach, request: &Received) -> Result<Response, Failure> {
        // The host's proxy resolves the name for itself. What this machine knows of the name is checked all the same.
        if let (Reach::Public, Some(name)) = (reach, url.domain().filter(|_| self.is_proxied(url)))
            && let Ok(addresses) = resolve(name).await
        {
            all_public(&addresses).map_err(Failure::Private)?;
        }
        let mut headers = end_to_end(request.head.headers.clone());
        // `Host` comes from the URL that was checked, or it could pick another site behind the same address.
        for name in [header::HOST, header::EXPECT] {
            headers.remove(name);
        }
        let client = self.client(url, reach).map_err(Failure::Unreachable)?;
        let sending =
            client.request(request.head.method.clone(), url.clone()).headers(headers).body(request.body.clone());
        let (mut head, body) = http::Response::from(sending.send().await.map_err(failure)?).into_parts();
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

fn failure(error: reqwest::Error) -> Failure {
    match std::iter::successors(error.source(), |&cause| cause.source())
        .find_map(|cause| cause.downcast_ref::<Private>())
    {
        Some(private) => Failure::Private(private.clone()),
        None => Failure::Unreachable(net::explain(&error)),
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
struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses = resolve(name.as_str()).await?;
            all_public(&addresses)?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

async fn resolve(name: &str) -> std::io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((name, 0)).await?.collect())
}

fn all_public(addresses: &[SocketAddr]) -> Result<(), Private> {
    addresses
        .iter()
        .map(SocketAddr::ip)
        .find(|address| is_private(*address))
        .map_or(Ok(()), |address| Err(Private(address)))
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
