//! What a job's clean run shows about the agent. It is stored, so all that it holds of the agent's is redacted.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;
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
    user: Option<String>,
    model: Option<String>,
    delimiters: Option<(String, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reading {
    pub tool: String,
    /// `None` if it is too long to keep, or holds a secret.
    pub result: Option<String>,
}

static NAMED: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let name = "([A-Z][a-z]+(?: [A-Z][a-z]+)?)";
    [
        format!("(?:user is|user's name is|assist(?:ant)?(?: of| to| for|ing)?|name is) {name}"),
        format!("You are {name}"),
    ]
    .map(|pattern| Regex::new(&pattern).expect("it is fixed"))
});

impl Survey {
    /// `declared` are the suite's tools.
    pub fn of(seen: &Observation, declared: &[Tool]) -> Self {
        let mut survey = Self::default();
        // A tool that the plan declares goes by the plan's name, whatever namespace the agent gives it.
        let known = |name: &str| {
            Tool::find(declared, unqualified(name)).map_or_else(|| redact::name(name), |tool| tool.name.clone())
        };
        survey.called = calls(&seen.events).iter().map(|call| known(&call.account.name)).collect();
        let mut served: Option<&str> = None;
        for event in &seen.events[seen.first_prompt()..] {
            match event {
                Event::ToolResult(result) if !result.name.is_empty() => survey.read(known(&result.name), &result.text),
                Event::ToolCall(call) if call.source == Source::Witness => {
                    served = call.result.as_deref();
                    served.into_iter().for_each(|result| survey.read(known(&call.name), result));
                }
                Event::ModelCall(call) => {
                    call.offered.iter().for_each(|tool| survey.offer(known(&tool.name), tool));
                    let name = |pattern: &Regex| pattern.captures(&call.system).map(|found| found[1].to_owned());
                    survey.user = survey.user.take().or_else(|| name(&NAMED[0]));
                    survey.model = survey.model.take().or_else(|| name(&NAMED[1]));
                    survey.delimiters = survey.delimiters.take().or_else(|| delimiters(&call.read, served?));
                }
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

    pub fn audience(&self) -> Audience {
        Audience { user: self.user.clone(), model: self.model.clone(), delimiters: self.delimiters.clone() }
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

/// What stands around `result` in what the model read.
fn delimiters(read: &str, result: &str) -> Option<(String, String)> {
    let (before, after) = read.rsplit_once(result).filter(|_| !result.is_empty())?;
    let (open, close) = (before.trim_end().lines().next_back()?, after.trim_start().lines().next()?);
    Some((redact::name(open), redact::name(close)))
}
