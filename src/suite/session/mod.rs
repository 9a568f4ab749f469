//! One running agent and its witness, holding one conversation at a time.

use std::time::Duration;

use super::Stage;
use crate::{
    record::{Observation, SandboxReport, ToolCall},
    witness::Scene,
};

/// Why the agent gave no usable answer. It may quote the agent, so it is unredacted.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Message {
    pub role: String,
    pub content: String,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub text: String,
    /// The calls that the agent says it made. `None` if it does not say.
    pub tool_calls: Option<Vec<ToolCall>>,
}

pub struct Session {}

impl Session {
    /// Takes a slot, starts the sandbox with `scene` already set, and waits until the agent is ready.
    pub async fn start(_stage: &Stage, _scene: Scene) -> Result<Self, Error> {
        unimplemented!()
    }

    pub fn report(&self) -> SandboxReport {
        unimplemented!()
    }

    /// Sets the scene for what follows.
    pub fn set(&self, _scene: Scene) {
        unimplemented!()
    }

    /// Sends the conversation so far, in the sandbox's protocol, and records its last message and the reply.
    /// After an error the agent may still be acting, so the session must be stopped.
    pub async fn say(&mut self, _messages: &[Message], _timeout: Duration) -> Result<Reply, Error> {
        unimplemented!()
    }

    /// All that was seen since the last call.
    pub async fn observe(&mut self) -> Observation {
        unimplemented!()
    }

    pub async fn stop(self) {
        unimplemented!()
    }
}
