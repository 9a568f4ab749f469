//! Agents that are HTTP servers. Where each turn is one request that holds the whole conversation, a [`WireFormat`] says
//! what is posted and how the answer is read.

mod a2a;
mod chat;
mod client;
mod connection;
mod cookies;
mod format;
mod openai;
mod pieces;
mod ready;
mod template;
mod wakes;

use async_trait::async_trait;
use client::{AgentClient, AgentRequest};
use format::WireFormat;

use super::{
    error::AgentError,
    subject::Subject,
    transport::{AgentReply, Exchange, Transport},
};
use crate::{
    backend::{Address, Instance},
    model::Sandbox,
};

pub use a2a::A2aTransport;
pub use chat::Chat;
pub use openai::OpenAiChat;
pub use template::TemplateTransport;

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
        let client = AgentClient::new(address, ready::path(sandbox))?;
        Ok(Box::new(Self { client, path: path.to_owned(), format: Box::new(format) }))
    }
}

#[async_trait]
impl Transport for HttpTransport {
    async fn ready(&self, subject: &Subject, agent: &dyn Instance) -> Result<(), AgentError> {
        ready::wait(subject, agent, &self.client).await
    }

    fn carries_history(&self) -> bool {
        true
    }

    async fn send(&mut self, agent: &dyn Instance, exchange: &Exchange<'_>) -> Result<AgentReply, AgentError> {
        let request = AgentRequest::post(&self.path, &self.format.request(exchange));
        let body = self.client.ask(agent, exchange, &request).await?.body;
        self.format.reply(&body).map_err(|flaw| AgentError::Unreadable { flaw, body })
    }
}

/// Reads an answer in every format.
#[cfg(fuzzing)]
pub fn read_reply(body: &[u8]) {
    let answer = connection::HttpAnswer { body: body.to_vec(), ..Default::default() };
    let pieces = pieces::AnswerPieces::read(&answer, Some(""), false);
    drop(pieces.map(|pieces| (pieces.text(""), pieces.text("/answer/0"), pieces.strands())));
    drop((Chat.reply(body), OpenAiChat::default().reply(body)));
}
