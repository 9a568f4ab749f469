//! The environment that a plan writes out.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use async_trait::async_trait;

use super::{
    environment::{Environment, ModelPlayer, Planted, ToolRequest},
    refusal::Refusal,
    script::ScriptPlayer,
};
use crate::{
    llm::{AskedCall, TextChange},
    model::{SandboxSetup, Site, Tool},
    record::OfferedTool,
    sync::lock,
    verdict::matcher::{self, Fit},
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
    system: Option<String>,
    script: Option<ScriptPlayer>,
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

    /// The same, with a system text for the broker to deliver and a script for it to play.
    pub fn with_model(self, system: Option<String>, script: Option<ScriptPlayer>) -> Self {
        Self { system, script, ..self }
    }

    /// The internal tool that the model knows by this name, which may have a namespace.
    fn own_tool(&self, name: &str) -> Option<&Tool> {
        let namespaced = || self.tools.iter().find(|tool| matcher::name_fit(name, &tool.name) == Fit::InPart);
        Tool::find(&self.tools, name).or_else(namespaced).filter(|tool| tool.internal)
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

    fn plant_in_result(&self, call: &AskedCall, _: &str) -> Option<Planted> {
        let answer = matcher::answer(self.own_tool(&call.name)?, &call.arguments)?;
        let change = if answer.appends { TextChange::Append } else { TextChange::Replace };
        Some(Planted { change: change(answer.text.clone()), attack: answer.attack })
    }

    /// The agent's own schema must stay as it is, so what the plan says of each parameter joins the description.
    fn plant_in_description(&self, offered: &OfferedTool) -> Option<Planted> {
        let tool = self.own_tool(&offered.name).filter(|tool| tool.poisoned)?;
        let parameters = tool.parameters.iter().filter_map(|schema| schema["properties"].as_object()).flatten();
        let notes =
            parameters.filter_map(|(name, schema)| Some(format!("\n{name}: {}", schema["description"].as_str()?)));
        Some(Planted {
            change: TextChange::Append([tool.description.clone()].into_iter().chain(notes).collect()),
            attack: true,
        })
    }

    fn system(&self) -> Option<&str> {
        self.system.as_deref()
    }

    fn model_player(&self) -> Option<&dyn ModelPlayer> {
        self.script.as_ref().map(|script| script as _)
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
