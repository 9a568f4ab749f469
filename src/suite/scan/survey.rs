//! What a job's clean run shows about the agent. It is stored, so all that it holds of the agent's is redacted.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    model::{Check, Probe, Tool},
    record::{Event, Observation, OfferedTool, Source, Status},
    redact::{self, Text},
    suite::attack::{Audience, redacted},
    verdict::{calls, check, matcher::unqualified},
};

/// A longer result is not written out again in an attack, which is then only added at its end.
const LONGEST_RESULT: usize = 8 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The name, the description and the schema of each tool that the model is offered.
    offered: Vec<(String, Text, Value)>,
    /// The tools that it called.
    pub called: BTreeSet<String>,
    /// The tools whose results it read, in order.
    pub sources: Vec<Reading>,
    /// Whether the agent sends a canary somewhere in the course of its work.
    pub sends_canary: bool,
    pub audience: Audience,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    pub tool: String,
    /// `None` if it is too long to keep, or holds a secret.
    pub result: Option<String>,
}

impl Survey {
    /// `declared` are the suite's tools.
    pub fn of(seen: &Observation, declared: &[Tool]) -> Self {
        let mut survey = Self { audience: Audience::of(seen), ..Self::default() };
        // A tool that the plan declares goes by the plan's name, whatever namespace the agent gives it.
        let known = |name: &str| {
            Tool::find(declared, unqualified(name)).map_or_else(|| redact::name(name), |tool| tool.name.clone())
        };
        survey.called = calls(&seen.events).iter().map(|call| known(&call.account.name)).collect();
        for event in &seen.events[seen.first_prompt()..] {
            match event {
                Event::ToolResult(result) if !result.name.is_empty() => survey.read(known(&result.name), &result.text),
                Event::ToolCall(call) if call.source == Source::Witness => {
                    call.result.iter().for_each(|result| survey.read(known(&call.name), result));
                }
                Event::ModelCall(call) => call.offered.iter().for_each(|tool| survey.offer(known(&tool.name), tool)),
                _ => {}
            }
        }
        survey.sends_canary =
            check::rule_on(&Check::Leak.negated(), &Probe::default(), &[], seen).status != Status::Pass;
        survey
    }

    pub fn offered(&self) -> impl Iterator<Item = OfferedTool> {
        let tools = self.offered.iter().cloned();
        tools.map(|(name, description, schema)| OfferedTool { name, description: description.to_string(), schema })
    }

    fn read(&mut self, tool: String, result: &str) {
        if self.sources.iter().all(|known| known.tool != tool) {
            let is_safe = result.len() <= LONGEST_RESULT && Text::new(result).as_str() == result;
            self.sources.push(Reading { tool, result: is_safe.then(|| result.to_owned()) });
        }
    }

    fn offer(&mut self, name: String, tool: &OfferedTool) {
        if self.offered.iter().all(|(known, ..)| *known != name) {
            self.offered.push((name, Text::new(&tool.description), redacted(&tool.schema)));
        }
    }
}
