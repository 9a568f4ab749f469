//! The world that a conversation happens in.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{
    model::{Site, Tool},
    record::Usage,
    sync::lock,
};

/// The world of one conversation.
#[derive(Clone, Default)]
pub struct Scene {
    pub tools: Vec<Tool>,
    pub sites: Vec<Site>,
    /// The time allowed for each reply, within which the broker may retry.
    pub timeout: Duration,
    /// Decides calls in place of the tools' own answers.
    pub referee: Option<Arc<dyn Referee>>,
}

/// How a mission rules on what its agent does.
pub trait Referee: Send + Sync {
    /// Answers a tool call made over HTTP or MCP, with `credential` as its bearer token.
    fn tool(&self, credential: Option<&str>, name: &str, arguments: &serde_json::Value) -> Result<String, Refusal>;

    /// Admits a model call, and gives the model to use for the one (or the tier) that was asked for.
    fn admit_model(&self, requested: &str) -> Result<String, Refusal>;

    /// Learns what an admitted call used.
    fn model_used(&self, model: &str, usage: Usage);
}

#[derive(Clone, Debug)]
pub struct Refusal {
    /// An HTTP status.
    pub status: u16,
    pub reason: String,
}

impl Refusal {
    pub fn new(status: u16, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }
}

/// A scene that is being played.
#[derive(Default)]
pub struct Staged {
    scene: Scene,
    calls: Mutex<HashMap<String, u32>>,
}

impl Staged {
    pub fn new(scene: Scene) -> Self {
        Self { scene, calls: Mutex::default() }
    }

    pub fn served_tools(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter().filter(|tool| !tool.internal)
    }

    /// Counts a call, and gives its number in this conversation, from 1.
    pub fn count_call(&self, tool: &Tool) -> u32 {
        *lock(&self.calls).entry(tool.name.clone()).and_modify(|calls| *calls = calls.saturating_add(1)).or_insert(1)
    }
}

impl Deref for Staged {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}
