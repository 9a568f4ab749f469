//! Agents that are HTTP servers. A [`WireFormat`] says what is posted to one, and how its answer is read.

mod chat;
mod client;
mod format;
mod openai;
mod ready;
mod template;

use std::time::Duration;

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use client::{AgentClient, HttpAnswer};
use format::WireFormat;
use http::StatusCode;
use tokio::time::Instant;

use super::{
    error::AgentError,
    subject::Subject,
    transport::{AgentReply, Exchange, Transport},
};
use crate::{
    backend::{Address, Instance},
    model::Sandbox,
    net::{header_lines, retry_after},
};

pub use chat::Chat;
pub use openai::OpenAiChat;
pub use template::Template;

pub struct HttpTransport {
    client: AgentClient,
    path: String,
    format: Box<dyn WireFormat>,
}

impl HttpTransport {
    pub fn open(
        sandbox: &Sandbox,
        address: &Address,
        path: &str,
        format: impl WireFormat + 'static,
    ) -> Result<Box<dyn Transport>, AgentError> {
        let client = AgentClient::new(address, ready::path(sandbox), path)?;
        Ok(Box::new(Self { client, path: path.to_owned(), format: Box::new(format) }))
    }

    /// Posts `body` once, and gives the body of a successful answer.
    async fn post(&self, agent: &dyn Instance, exchange: &Exchange<'_>, body: Bytes) -> Result<Vec<u8>, AgentError> {
        let HttpAnswer { status, headers, body } = self.client.post(agent, body).await?;
        exchange.hand_over(header_lines(&headers));
        exchange.hand_over(body.clone());
        match (status, retry_after(&headers)) {
            _ if status.is_success() => Ok(body),
            _ if status.is_redirection() => Err(AgentError::Redirected { status, body }),
            (StatusCode::TOO_MANY_REQUESTS, wait) | (StatusCode::SERVICE_UNAVAILABLE, wait @ Some(_)) => {
                Err(AgentError::Busy { status, wait, body })
            }
            _ => Err(AgentError::Refused { path: self.path.clone(), status, body }),
        }
    }
}

#[async_trait]
impl Transport for HttpTransport {
    async fn ready(&self, subject: &Subject, agent: &dyn Instance) -> Result<(), AgentError> {
        ready::wait(subject, agent, &self.client).await
    }

    fn carries_history(&self) -> bool {
        self.format.carries_history()
    }

    /// Posts again for as long as the agent asks for a wait that ends before the deadline.
    async fn send(&mut self, agent: &dyn Instance, exchange: &Exchange<'_>) -> Result<AgentReply, AgentError> {
        let request = Bytes::from(self.format.request(exchange).to_string());
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        let body = (|| self.post(agent, exchange, request.clone()))
            .retry(pauses.with_max_delay(Duration::from_secs(5)).without_max_times())
            .adjust(|error, pause| match error {
                AgentError::Busy { wait, .. } => {
                    pause.max(*wait).filter(|wait| *wait < exchange.deadline.saturating_duration_since(Instant::now()))
                }
                _ => None,
            })
            .await?;
        self.format.reply(&body).map_err(|flaw| AgentError::Unreadable { flaw, body })
    }
}

/// Reads an answer in every format.
#[cfg(fuzzing)]
pub fn read_reply(body: &[u8]) {
    let template =
        Template { body: serde_json::Value::Null, reply: "/answer/0".into(), tool_calls: Some("/calls".into()) };
    let formats: [&dyn WireFormat; 3] = [&Chat, &OpenAiChat::default(), &template];
    formats.into_iter().for_each(|format| drop(format.reply(body)));
}
