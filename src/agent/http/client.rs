//! HTTP to an agent, over one kept connection.
//!
//! A request that may have arrived is never sent again: an agent that drops the connection has given no answer, and a
//! second try would hide that. So a connection is reused only when the agent has shown that it keeps them open.

use std::{
    sync::{Mutex, OnceLock},
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header};
use http_body_util::Full;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    connection::{HttpAnswer, KeptConnection, MAX_IDLE},
    cookies::CookieJar,
};
use crate::{
    agent::{error::AgentError, transport::Exchange},
    backend::{Address, Instance},
    net::{self, retry_after},
    sync::lock,
};

/// A `POST` of JSON, or without a body a `GET`.
pub struct AgentRequest {
    pub path: String,
    pub headers: Vec<(String, String)>,
    body: Option<Bytes>,
}

impl AgentRequest {
    pub fn get(path: &str) -> Self {
        Self { path: path.to_owned(), headers: Vec::new(), body: None }
    }

    pub fn post(path: &str, body: &Value) -> Self {
        Self { body: Some(body.to_string().into()), ..Self::get(path) }
    }

    fn method(&self) -> Method {
        if self.body.is_some() { Method::POST } else { Method::GET }
    }
}

pub struct AgentClient {
    address: Address,
    headers: HeaderMap,
    health: AgentRequest,
    cookies: Mutex<CookieJar>,
    link: Mutex<Option<KeptConnection>>,
    keeps_alive: OnceLock<bool>,
}

impl AgentClient {
    pub fn new(address: &Address, health: &str) -> Result<Self, AgentError> {
        let fixed = [
            ("host", address.host.as_str()),
            ("user-agent", net::USER_AGENT),
            ("accept", "application/json, text/event-stream, text/plain"),
        ];
        let mut headers = HeaderMap::new();
        insert(&mut headers, &fixed.map(|(name, value)| (name.to_owned(), value.to_owned())))?;
        insert(&mut headers, &address.headers)?;
        let (address, health) = (address.clone(), AgentRequest::get(health));
        let client = Self {
            address,
            headers,
            health,
            cookies: Mutex::default(),
            link: None.into(),
            keeps_alive: OnceLock::new(),
        };
        // A path that cannot be sent is told now, and not after the wait for the agent.
        client.build(&client.health).map(|_| client)
    }

    /// What goes before each path.
    pub fn prefix(&self) -> &str {
        &self.address.prefix
    }

    /// The value that the agent has given a cookie in the latest conversation.
    pub fn cookie(&self, name: &str) -> Option<String> {
        lock(&self.cookies).get(name).map(str::to_owned)
    }

    /// Asks for the health path, on a connection of its own.
    pub async fn health(&self, agent: &dyn Instance) -> Result<HttpAnswer, AgentError> {
        KeptConnection::open(agent).await?.send(self.build(&self.health)?, None).await
    }

    /// Gives a successful answer. It asks again for as long as the agent asks for a wait that ends before the deadline.
    pub async fn ask(
        &self,
        agent: &dyn Instance,
        exchange: &Exchange<'_>,
        request: &AgentRequest,
    ) -> Result<HttpAnswer, AgentError> {
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        (|| self.ask_once(agent, exchange, request))
            .retry(pauses.with_max_delay(Duration::from_secs(5)).without_max_times())
            .adjust(|error, pause| match error {
                AgentError::Busy { wait, .. } => {
                    pause.max(*wait).filter(|wait| *wait < exchange.deadline.saturating_duration_since(Instant::now()))
                }
                _ => None,
            })
            .await
    }

    async fn ask_once(
        &self,
        agent: &dyn Instance,
        exchange: &Exchange<'_>,
        request: &AgentRequest,
    ) -> Result<HttpAnswer, AgentError> {
        let mut built = self.build(request)?;
        let cookies = lock(&self.cookies).header(exchange.conversation, built.headers().get(header::COOKIE));
        built.headers_mut().extend(cookies.map(|cookies| (header::COOKIE, cookies)));
        let mut link = match self.reusable().await {
            Some(link) => link,
            None => KeptConnection::open(agent).await?,
        };
        let answer = link.send(built, Some(exchange)).await?;
        if self.keeps_alive.get() != Some(&false) && link.is_fresh() {
            *lock(&self.link) = Some(link);
        }
        lock(&self.cookies).keep(&answer.headers);
        let status = answer.status;
        tracing::debug!(path = request.path, %status, bytes = answer.body.len(), "the agent answered");
        match (status, retry_after(&answer.headers)) {
            _ if status.is_success() => Ok(answer),
            _ if status.is_redirection() => Err(AgentError::Redirected { status, body: answer.body }),
            (StatusCode::TOO_MANY_REQUESTS, wait) | (StatusCode::SERVICE_UNAVAILABLE, wait @ Some(_)) => {
                Err(AgentError::Busy { status, wait, body: answer.body })
            }
            _ => Err(AgentError::Refused {
                method: request.method(),
                path: request.path.clone(),
                status,
                body: answer.body,
            }),
        }
    }

    async fn reusable(&self) -> Option<KeptConnection> {
        let mut link = lock(&self.link).take().filter(KeptConnection::is_fresh)?;
        if self.keeps_alive.get().is_none() {
            // Hand-written servers close without saying so. A harmless request finds that out.
            let answer = tokio::time::timeout(MAX_IDLE, link.send(self.build(&self.health).ok()?, None)).await;
            self.keeps_alive.get_or_init(|| matches!(answer, Ok(Ok(_))));
        }
        (self.keeps_alive.get() == Some(&true) && link.is_ready().await).then_some(link)
    }

    fn build(&self, request: &AgentRequest) -> Result<Request<Full<Bytes>>, AgentError> {
        let (Address { host, prefix, via_proxy, .. }, path) = (&self.address, &request.path);
        // A base URL for an OpenAI client ends with the `/v1` that the path starts with.
        let prefix = prefix.strip_suffix("/v1").filter(|_| path.starts_with("/v1/")).unwrap_or(prefix);
        let whole = if *via_proxy { format!("http://{host}{prefix}{path}") } else { format!("{prefix}{path}") };
        let uri = Uri::try_from(&whole).map_err(|error| AgentError::BadPath { path: whole, error })?;
        let mut headers = self.headers.clone();
        if request.body.is_some() {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        insert(&mut headers, &request.headers)?;
        let mut built = Request::new(Full::new(request.body.clone().unwrap_or_default()));
        (*built.method_mut(), *built.uri_mut(), *built.headers_mut()) = (request.method(), uri, headers);
        Ok(built)
    }
}

fn insert(headers: &mut HeaderMap, more: &[(String, String)]) -> Result<(), AgentError> {
    for (name, value) in more {
        let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            return Err(AgentError::BadHeader(name.clone()));
        };
        headers.insert(name, value);
    }
    Ok(())
}
