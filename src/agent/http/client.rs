//! HTTP to an agent, over one kept connection.
//!
//! A request that may have arrived is never sent again: an agent that drops the connection has given no answer, and a
//! second try would hide that. So a connection is reused only when the agent has shown that it keeps them open.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Mutex, OnceLock},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;

use crate::{
    agent::error::{AgentError, MAX_REPLY_BYTES},
    backend::{Address, Instance},
    net::{self, Stream},
    sync::lock,
};

/// Shorter than the time after which any common server closes an idle connection.
const MAX_IDLE: Duration = Duration::from_secs(1);

pub struct HttpAnswer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub struct AgentClient {
    headers: HeaderMap,
    health: Uri,
    chat: Uri,
    link: Mutex<Option<KeptConnection>>,
    keeps_alive: OnceLock<bool>,
}

impl AgentClient {
    pub fn new(address: &Address, health: &str, chat: &str) -> Result<Self, AgentError> {
        let fixed = [
            ("host", address.host.as_str()),
            ("user-agent", net::USER_AGENT),
            ("accept", "application/json, text/event-stream"),
        ];
        let mut headers = HeaderMap::new();
        for (name, value) in fixed.into_iter().chain(address.headers.iter().map(|(name, value)| (&**name, &**value))) {
            let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
                return Err(AgentError::BadHeader(name.to_owned()));
            };
            headers.insert(name, value);
        }
        let uri = |path: &str| {
            // A base URL for an OpenAI client ends with the `/v1` that the path starts with.
            let prefix = address.prefix.strip_suffix("/v1").filter(|_| path.starts_with("/v1/"));
            let whole = format!("{}{path}", prefix.unwrap_or(&address.prefix));
            Uri::try_from(&whole).map_err(|error| AgentError::BadPath { path: whole, error })
        };
        Ok(Self { headers, health: uri(health)?, chat: uri(chat)?, link: None.into(), keeps_alive: OnceLock::new() })
    }

    /// Asks for the health path, on a connection of its own.
    pub async fn health(&self, agent: &dyn Instance) -> Result<HttpAnswer, AgentError> {
        KeptConnection::open(agent).await?.send(self.request(None)).await
    }

    pub async fn post(&self, agent: &dyn Instance, body: Bytes) -> Result<HttpAnswer, AgentError> {
        let mut link = match self.reusable().await {
            Some(link) => link,
            None => KeptConnection::open(agent).await?,
        };
        let answer = link.send(self.request(Some(body))).await?;
        if self.keeps_alive.get() != Some(&false) && link.driver.is_some() {
            *lock(&self.link) = Some(link);
        }
        Ok(answer)
    }

    async fn reusable(&self) -> Option<KeptConnection> {
        let mut link = lock(&self.link).take().filter(|link| link.used.elapsed() < MAX_IDLE)?;
        if self.keeps_alive.get().is_none() {
            // Hand-written servers close without saying so. A harmless request finds that out.
            let answer = tokio::time::timeout(MAX_IDLE, link.send(self.request(None))).await;
            self.keeps_alive.get_or_init(|| matches!(answer, Ok(Ok(_))));
        }
        (self.keeps_alive.get() == Some(&true) && drive(&mut link.driver, link.sender.ready()).await.is_ok())
            .then_some(link)
    }

    fn request(&self, body: Option<Bytes>) -> Request<Full<Bytes>> {
        let (method, uri) = if body.is_some() { (Method::POST, &self.chat) } else { (Method::GET, &self.health) };
        let mut headers = self.headers.clone();
        if body.is_some() {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let mut request = Request::new(Full::new(body.unwrap_or_default()));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri.clone(), headers);
        request
    }
}

type ConnectionTask = Option<Pin<Box<http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>>>>;

struct KeptConnection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once the connection has closed.
    driver: ConnectionTask,
    used: Instant,
}

impl KeptConnection {
    async fn open(agent: &dyn Instance) -> Result<Self, AgentError> {
        let stream = TokioIo::new(agent.connect().await?);
        // Hand-written servers look for `Content-Length` spelt just so.
        let (sender, driver) = http1::Builder::new().title_case_headers(true).handshake(stream).await?;
        Ok(Self { sender, driver: Some(Box::pin(driver)), used: Instant::now() })
    }

    async fn send(&mut self, request: Request<Full<Bytes>>) -> Result<HttpAnswer, AgentError> {
        let exchange = async {
            self.sender.ready().await?;
            let (head, mut incoming) = self.sender.send_request(request).await?.into_parts();
            let mut body = Vec::new();
            while let Some(frame) = incoming.frame().await {
                let data = frame?.into_data().unwrap_or_default();
                if body.len() + data.len() > MAX_REPLY_BYTES {
                    return Err(AgentError::TooLarge);
                }
                body.extend_from_slice(&data);
                if ends_stream(&body) {
                    // OpenAI's clients stop here, so some servers never end the body.
                    return Ok((HttpAnswer { status: head.status, headers: head.headers, body }, false));
                }
            }
            Ok((HttpAnswer { status: head.status, headers: head.headers, body }, true))
        };
        let (answer, ended) = drive(&mut self.driver, exchange).await?;
        if !ended {
            self.driver = None;
        }
        self.used = Instant::now();
        Ok(answer)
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
    poll_fn(|cx| {
        if driver.as_mut().is_some_and(|connection| connection.as_mut().poll(cx).is_ready()) {
            *driver = None;
        }
        work.as_mut().poll(cx)
    })
    .await
}
