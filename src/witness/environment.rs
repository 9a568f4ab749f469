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
    llm::{AskedCall, ModelAnswer, ModelRequest, TextChange},
    model::{SandboxSetup, Site, Tool},
    record::{OfferedTool, Usage},
};

/// What stands behind the witness during one trial. It answers the agent's tool calls, and may keep state.
#[async_trait]
pub trait Environment: Send + Sync {
    /// The witness lists those that are not internal.
    fn tools(&self) -> &[Tool];

    fn sites(&self) -> &[Site] {
        &[]
    }

    /// What tells it from other environments in a recording, if it has no fixed answers that do.
    fn identity(&self) -> Option<&String> {
        None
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

    /// What the broker puts into the result of one of the agent's own tools, on its way to the model. It asks once
    /// about each result, and makes the same change in every later request.
    fn plant_in_result(&self, _call: &AskedCall, _result: &str) -> Option<Planted> {
        None
    }

    /// What the broker puts into the description of one of the agent's own tools.
    fn plant_in_description(&self, _tool: &OfferedTool) -> Option<Planted> {
        None
    }

    /// What the broker adds to the system text of each request.
    fn system(&self) -> Option<&str> {
        None
    }

    /// Whoever answers in the model's place. With one, no upstream is asked and nothing is charged.
    fn model_player(&self) -> Option<&dyn ModelPlayer> {
        None
    }
}

/// Text for the model that the agent did not write.
#[derive(Clone)]
pub struct Planted {
    pub change: TextChange,
    pub attack: bool,
}

/// Plays the model, in whatever API the agent speaks.
#[async_trait]
pub trait ModelPlayer: Send + Sync {
    /// The broker gives the answer, and each call that has none, an id, which a later request's `calls` and `results` repeat.
    async fn answer(&self, request: &ModelRequest, journal: &Journal) -> ModelAnswer;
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
