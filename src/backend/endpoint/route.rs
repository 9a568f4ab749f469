//! The way to an endpoint: straight there, or through the proxy that the host's variables name.

use std::io;

use bytes::Bytes;
use http::{HeaderValue, Request, header};
use http_body_util::Empty;
use hyper_util::{client::proxy::matcher::Matcher, rt::TokioIo};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::Url;

use super::{
    error::{DialError, EndpointError},
    trust,
};
use crate::{
    net::{self, Stream},
    redact,
};

pub struct EndpointRoute {
    url: Url,
    proxy: Option<HostProxy>,
    /// `None` if neither the endpoint nor the proxy speaks TLS.
    tls: Option<TlsConnector>,
}

struct HostProxy {
    /// Without its login.
    url: Url,
    authorization: Option<HeaderValue>,
}

impl EndpointRoute {
    pub fn to(url: &Url) -> Result<Self, EndpointError> {
        let proxy = HostProxy::for_url(url)?;
        tracing::debug!(%url, proxy = proxy.as_ref().map(|proxy| proxy.url.as_str()), "the way to an endpoint");
        let secure = url.scheme() == "https" || proxy.as_ref().is_some_and(|proxy| proxy.url.scheme() == "https");
        Ok(Self { url: url.clone(), proxy, tls: secure.then(trust::connector).transpose()? })
    }

    /// Whether the proxy reads each request. For `https` it only opens a tunnel.
    pub fn relays_requests(&self) -> bool {
        self.proxy.is_some() && self.url.scheme() == "http"
    }

    /// What each request must carry for the proxy. Inside a tunnel, the agent would be the one to read it.
    pub fn request_headers(&self) -> Option<(String, String)> {
        let login = self.proxy.as_ref().filter(|_| self.relays_requests())?.authorization.as_ref()?;
        Some((header::PROXY_AUTHORIZATION.to_string(), login.to_str().ok()?.to_owned()))
    }

    pub async fn connect(&self) -> io::Result<Box<dyn Stream>> {
        let Some(proxy) = &self.proxy else { return self.secure(&self.url, dial(&self.url).await?).await };
        let unreachable = |cause| io::Error::other(DialError::ProxyUnreachable { proxy: authority(&proxy.url), cause });
        let stream = self.secure(&proxy.url, dial(&proxy.url).await.map_err(unreachable)?).await?;
        if self.relays_requests() {
            return Ok(stream);
        }
        self.secure(&self.url, proxy.tunnel(stream, &self.url).await?).await
    }

    /// Adds TLS if `url` asks for it.
    async fn secure(&self, url: &Url, stream: Box<dyn Stream>) -> io::Result<Box<dyn Stream>> {
        let Some(tls) = self.tls.as_ref().filter(|_| url.scheme() == "https") else { return Ok(stream) };
        let host = net::host(url).to_owned();
        let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, stream).await.map_err(|cause| io::Error::other(DialError::Tls { host, cause }))?))
    }
}

impl HostProxy {
    fn for_url(url: &Url) -> Result<Option<Self>, EndpointError> {
        // To a proxy, loopback would be its own machine.
        let target = url.as_str().parse().ok().filter(|_| !net::is_loopback(url));
        let Some(found) = target.and_then(|target| Matcher::from_env().intercept(&target)) else { return Ok(None) };
        let unusable = || EndpointError::ProxyScheme(found.uri().scheme_str().unwrap_or_default().to_owned());
        let authorization = found.basic_auth().cloned();
        let login = authorization.as_ref().and_then(|value| value.to_str().ok()?.strip_prefix("Basic "));
        login.into_iter().for_each(redact::register_secret);
        Ok(Some(Self { url: net::web_url(&found.uri().to_string()).ok_or_else(unusable)?, authorization }))
    }

    async fn tunnel(&self, stream: Box<dyn Stream>, to: &Url) -> io::Result<Box<dyn Stream>> {
        let mut request = Request::connect(authority(to)).header(header::HOST, authority(to));
        if let Some(login) = &self.authorization {
            request = request.header(header::PROXY_AUTHORIZATION, login);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
        // It ends when the tunnel opens, or when `sender` and the answer are dropped.
        tokio::spawn(connection.with_upgrades());
        let answer = sender.send_request(request).await.map_err(io::Error::other)?;
        if !answer.status().is_success() {
            return Err(io::Error::other(DialError::ProxyRefused {
                proxy: authority(&self.url),
                status: answer.status(),
            }));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(answer).await.map_err(io::Error::other)?)))
    }
}

async fn dial(url: &Url) -> io::Result<Box<dyn Stream>> {
    let stream = TcpStream::connect((net::host(url), url.port_or_known_default().unwrap_or(80))).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(80))
}
