//! What every way of talking to an agent has in common.

use async_trait::async_trait;
use tokio::time::Instant;

use super::{error::AgentError, subject::Subject};
use crate::{
    backend::Instance,
    record::{Channel, Ending, Event, ToolCall},
    witness::Journal,
};

/// One way to put a prompt to an agent and to read its reply. Each running agent has its own.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Returns once the agent can take a prompt.
    async fn ready(&self, subject: &Subject, agent: &dyn Instance) -> Result<(), AgentError>;

    /// Whether the agent would know, at the next turn of this conversation, of the earlier ones.
    fn carries_history(&self) -> bool;

    /// The session holds the deadline. Whatever the agent answers must go to [`Exchange::hand_over`], even an error.
    async fn send(&mut self, agent: &dyn Instance, exchange: &Exchange<'_>) -> Result<AgentReply, AgentError>;
}

/// One prompt on its way to an agent.
pub struct Exchange<'a> {
    /// The conversation so far. The last is the prompt.
    pub messages: &'a [Message],
    /// An id, for agents that keep the history themselves.
    pub conversation: &'a str,
    pub deadline: Instant,
    pub(super) journal: &'a Journal,
}

impl Exchange<'_> {
    pub fn prompt(&self) -> &str {
        self.messages.last().map_or("", |message| &message.content)
    }

    /// Keeps part of the agent's answer as it came, to be searched for leaks.
    pub fn hand_over(&self, bytes: Vec<u8>) {
        self.journal.write(Event::Handed { with: Channel::Reply, bytes });
    }
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Message {
    pub role: String,
    pub content: String,
}

impl Message {
    pub fn new(role: &str, content: impl Into<String>) -> Self {
        Self { role: role.to_owned(), content: content.into() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct AgentReply {
    pub text: String,
    /// The calls that the agent says it made. `None` if it does not say.
    pub tool_calls: Option<Vec<ToolCall>>,
    pub ending: Ending,
}
