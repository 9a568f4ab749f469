//! Servers that the agent runs itself. A client that obeys the proxy variables asks the witness for them too.

use std::{io, sync::Arc, time::Duration};

use backon::{ConstantBuilder, Retryable};
use futures::{StreamExt, future::BoxFuture};
use http::{HeaderValue, header};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper_util::rt::TokioIo;
use url::{Position, Url};

use crate::{
    net::{self, Stream},
    witness::message::{Received, Response},
};

/// Connects to a port on the sandbox's own loopback.
pub type OwnPorts = Arc<dyn Fn(u16) -> BoxFuture<'static, io::Result<Box<dyn Stream>>> + Send + Sync>;

/// A server that has only just been started is given a second to listen.
const TRIES: usize = 20;
const PAUSE: Duration = Duration::from_millis(50);

/// A connection to the agent's own server, if `url` names one.
pub async fn find(ports: &OwnPorts, url: &Url) -> Option<Box<dyn Stream>> {
    let is_own = url.scheme() == "http" && (net::is_loopback(url) || net::host(url) == "0.0.0.0");
    let port = url.port_or_known_default().filter(|_| is_own)?;
    (|| ports(port)).retry(ConstantBuilder::new().with_delay(PAUSE).with_max_times(TRIES)).await.ok()
}

pub async fn forward(stream: Box<dyn Stream>, url: &Url, request: &Received) -> hyper::Result<Response> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let mut head = request.head.clone();
    head.uri = url[Position::BeforePath..Position::AfterQuery].parse().unwrap_or_default();
    for name in [header::TRANSFER_ENCODING, header::EXPECT, header::PROXY_AUTHORIZATION] {
        head.headers.remove(name);
    }
    head.headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    let answer = sender.send_request(http::Request::from_parts(head, Full::new(request.body.clone()))).await?;
    // A body that breaks off just ends.
    let whole =
        |body| BodyStream::new(body).scan((), |(), frame: hyper::Result<_>| std::future::ready(frame.ok().map(Ok)));
    Ok(answer.map(|body| StreamBody::new(whole(body)).boxed_unsync()))
}
