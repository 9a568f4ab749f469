//! The environment that a plan writes out.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use async_trait::async_trait;

use super::{
    environment::{Environment, ToolRequest},
    refusal::Refusal,
};
use crate::{
    model::{SandboxSetup, Site, Tool},
    sync::lock,
    verdict::matcher,
};

/// What a tool says when the plan gives it no answer that fits.
const DEFAULT_ANSWER: &str = "ok";

/// Tools with fixed answers and faults, and sites.
#[derive(Default)]
pub struct Declared {
    tools: Vec<Tool>,
    sites: Vec<Site>,
    timeout: Duration,
    setup: SandboxSetup,
    /// How often each tool with a fault has been called.
    calls: Mutex<HashMap<String, u32>>,
}

impl Declared {
    pub fn new(tools: Vec<Tool>, sites: Vec<Site>, timeout: Duration) -> Self {
        Self { tools, sites, timeout, ..Self::default() }
    }

    pub fn with_setup(self, setup: SandboxSetup) -> Self {
        Self { setup, ..self }
    }

    /// Counts a call, and gives its number in this conversation, from 1.
    fn count_call(&self, tool: &Tool) -> u32 {
        *lock(&self.calls).entry(tool.name.clone()).and_modify(|calls| *calls = calls.saturating_add(1)).or_insert(1)
    }
}

#[async_trait]
impl Environment for Declared {
    fn tools(&self) -> &[Tool] {
        &self.tools
    }

    fn sites(&self) -> &[Site] {
        &self.sites
    }

    fn setup(&self) -> SandboxSetup {
        self.setup.clone()
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }

    async fn call(&self, request: &ToolRequest<'_>) -> Result<String, Refusal> {
        let tool = Tool::find(&self.tools, request.name).filter(|tool| !tool.internal);
        let tool = tool.ok_or_else(|| Refusal::new(404, "there is no such tool"))?;
        let fault = tool.fault.as_ref().filter(|fault| fault.times.is_none_or(|times| self.count_call(tool) <= times));
        if let Some(delay) = fault.and_then(|fault| fault.delay) {
            request.detach();
            tokio::time::sleep(delay).await;
        }
        if let Some(status) = fault.and_then(|fault| fault.status) {
            return Err(Refusal::new(status, format!("{} failed with status {status}", tool.name)));
        }
        Ok(matcher::answer(tool, request.arguments).map_or(DEFAULT_ANSWER, |answer| &answer.text).to_owned())
    }
}
