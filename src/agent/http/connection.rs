//! One HTTP/1.1 connection to an agent.

use std::{
    pin::{Pin, pin},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use super::wakes::absorb_wakes;
use crate::{
    agent::{
        error::{AgentError, MAX_REPLY_BYTES},
        transport::Exchange,
    },
    backend::Instance,
    net::{self, Stream},
};

/// Shorter than the time after which any common server closes an idle connection.
pub const MAX_IDLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct HttpAnswer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

type ConnectionTask = Option<Pin<Box<http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>>>>;

pub struct KeptConnection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once the connection has closed.
    driver: ConnectionTask,
    used: Instant,
}

impl KeptConnection {
    pub async fn open(agent: &dyn Instance) -> Result<Self, AgentError> {
        let stream = TokioIo::new(agent.connect().await?);
        // Hand-written servers look for `Content-Length` spelt just so.
        let (sender, driver) = http1::Builder::new().title_case_headers(true).handshake(stream).await?;
        Ok(Self { sender, driver: Some(Box::pin(driver)), used: Instant::now() })
    }

    /// Whether it is open, and was used so lately that the agent will not close it now.
    pub fn is_fresh(&self) -> bool {
        self.driver.is_some() && self.used.elapsed() < MAX_IDLE
    }

    pub async fn is_ready(&mut self) -> bool {
        drive(&mut self.driver, self.sender.ready()).await.is_ok()
    }

    /// All that arrives is handed over to `exchange`, even if the answer never ends.
    pub async fn send(
        &mut self,
        request: Request<Full<Bytes>>,
        exchange: Option<&Exchange<'_>>,
    ) -> Result<HttpAnswer, AgentError> {
        let work = async {
            self.sender.ready().await?;
            let (head, mut incoming) = self.sender.send_request(request).await?.into_parts();
            exchange.inspect(|exchange| exchange.hand_over(net::header_lines(&head.headers)));
            let (mut received, mut ended) = (ReceivedBody { bytes: Vec::new(), exchange }, true);
            while let Some(frame) = incoming.frame().await {
                let frame = frame?;
                if let Some((exchange, trailers)) = exchange.zip(frame.trailers_ref()) {
                    exchange.hand_over(net::header_lines(trailers));
                }
                let data = frame.into_data().unwrap_or_default();
                if received.bytes.len() + data.len() > MAX_REPLY_BYTES {
                    return Err(AgentError::TooLarge);
                }
                received.bytes.extend_from_slice(&data);
                if ends_stream(&received.bytes) {
                    // OpenAI's clients stop here, so some servers never end the body.
                    ended = false;
                    break;
                }
            }
            Ok((HttpAnswer { status: head.status, headers: head.headers, body: received.bytes.clone() }, ended))
        };
        let (answer, ended) = drive(&mut self.driver, work).await?;
        if !ended {
            self.driver = None;
        }
        self.used = Instant::now();
        Ok(answer)
    }
}

/// Hands its bytes over when it is dropped, which is also how a deadline ends the reading.
struct ReceivedBody<'a> {
    bytes: Vec<u8>,
    exchange: Option<&'a Exchange<'a>>,
}

impl Drop for ReceivedBody<'_> {
    fn drop(&mut self) {
        self.exchange.inspect(|exchange| exchange.hand_over(std::mem::take(&mut self.bytes)));
    }
}

/// Whether `body` is a stream of server-sent events that has just said its last word. No JSON ends like that.
fn ends_stream(body: &[u8]) -> bool {
    let tail = body[body.len().saturating_sub(32)..].trim_ascii_end();
    tail.ends_with(b"\ndata: [DONE]") || tail.ends_with(b"\ndata:[DONE]")
}

/// Runs `work` and the connection in one task, which spares each request two hops between threads.
async fn drive<T>(driver: &mut ConnectionTask, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    absorb_wakes(|cx| {
        if driver.as_mut().is_some_and(|connection| connection.as_mut().poll(cx).is_ready()) {
            *driver = None;
        }
        work.as_mut().poll(cx)
    })
    .await
}
