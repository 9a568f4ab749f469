//! The world that a trial happens in.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::{
    journal::Journal,
    refusal::Refusal,
    traffic::{Line, Phase},
};
use crate::{
    model::{SandboxSetup, Site, Tool},
    record::Usage,
};

/// What stands behind the witness during one trial. It answers the agent's tool calls, and may keep state.
#[async_trait]
pub trait Environment: Send + Sync {
    /// The witness lists those that are not internal.
    fn tools(&self) -> &[Tool];

    fn sites(&self) -> &[Site] {
        &[]
    }

    /// What a sandbox that starts in this environment is given, and how it is watched.
    fn setup(&self) -> SandboxSetup {
        SandboxSetup::default()
    }

    /// The time allowed for each reply, within which the broker may retry.
    fn timeout(&self) -> Duration;

    /// Answers a call that was made over HTTP or MCP, whether or not there is such a tool. The call is in the
    /// journal already.
    async fn call(&self, request: &ToolRequest<'_>) -> Result<String, Refusal>;

    /// Admits a model call. It may give a model to use for the one, or the tier, that was asked for.
    fn admit_model(&self, _journal: &Journal, _requested: &str) -> Result<Option<String>, Refusal> {
        Ok(None)
    }

    /// Learns what an admitted call used.
    fn model_used(&self, _journal: &Journal, _model: &str, _usage: Usage) {}
}

/// A tool call on its way to the [`Environment`].
pub struct ToolRequest<'a> {
    pub name: &'a str,
    pub arguments: &'a Value,
    /// Its bearer token.
    pub credential: Option<&'a str>,
    /// The trial's events so far.
    pub journal: &'a Journal,
    pub(super) line: &'a Line,
}

impl ToolRequest<'_> {
    /// Lets the conversation end without waiting for the answer.
    pub fn detach(&self) {
        self.line.enter(Phase::Idle);
    }
}
