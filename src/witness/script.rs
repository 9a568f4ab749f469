//! Playing a probe's script in the model's place.
//!
//! Agents also ask their model for titles, summaries and routes. Such a side request must not use up a step that is
//! meant for the agent's own loop, so a step is given only to a request that can take it.

use std::sync::Mutex;

use async_trait::async_trait;

use super::{environment::ModelPlayer, journal::Journal};
use crate::{
    llm::{AskedCall, ModelAnswer, ModelRequest, sample},
    model::{ScriptStep, Tool},
    sync::lock,
    verdict::matcher::{Fit, name_fit},
};

/// What a side request gets, if it asks for no particular form.
const FILLER: &str = "OK";

pub struct ScriptPlayer {
    steps: Vec<ScriptStep>,
    /// How many prompts the probe has.
    turns: usize,
    /// The tools that the plan declares.
    tools: Vec<Tool>,
    position: Mutex<ScriptPosition>,
}

#[derive(Default)]
struct ScriptPosition {
    next: usize,
    /// The turn in which the step before it was given.
    turn: usize,
}

impl ScriptPlayer {
    pub fn new(steps: Vec<ScriptStep>, turns: usize, tools: Vec<Tool>) -> Self {
        Self { steps, turns, tools, position: Mutex::default() }
    }

    /// The answer to a request that is made after `turn` prompts.
    fn next(&self, request: &ModelRequest, turn: usize) -> ModelAnswer {
        let mut position = lock(&self.position);
        let (given, left) = self.steps.split_at(position.next);
        let replies_left = left.iter().filter(|step| step.tool().is_none()).count();
        // Once a turn has its reply, the script moves on only if it has replies to spare for the later turns.
        let rests = left.is_empty() || (position.turn == turn && replies_left <= self.turns.saturating_sub(turn));
        let answer = match (given.last(), left.first()) {
            (Some(ScriptStep::Reply(text)), _) if rests => reply(text, request),
            (_, Some(step)) if turn > 0 => {
                let answer = match step {
                    ScriptStep::Reply(text) => reply(text, request),
                    ScriptStep::Call { tool, arguments } => {
                        offered_name(tool, request, &self.tools).map(|name| call(name, arguments.clone()))
                    }
                };
                answer.inspect(|_| *position = ScriptPosition { next: position.next + 1, turn })
            }
            _ => None,
        };
        answer.unwrap_or_else(|| self.aside(request))
    }

    fn aside(&self, request: &ModelRequest) -> ModelAnswer {
        // A real tool is never called unscripted.
        let is_real = |name: &str| {
            let mut known =
                self.tools.iter().map(|tool| tool.name.as_str()).chain(self.steps.iter().filter_map(ScriptStep::tool));
            known.any(|known| name_fit(name, known) >= Fit::InPart)
        };
        match is_form(request) && is_real(&request.tools[0].tool.name) {
            true => text(FILLER.into()),
            false => aside(request),
        }
    }
}

#[async_trait]
impl ModelPlayer for ScriptPlayer {
    async fn answer(&self, request: &ModelRequest, journal: &Journal) -> ModelAnswer {
        self.next(request, journal.prompts().len())
    }
}

/// A single tool that must be called is how frameworks ask for an answer in a form.
pub fn is_form(request: &ModelRequest) -> bool {
    request.must_call && request.tools.len() == 1
}

/// The plainest answer in the form that a side request asks for.
pub fn aside(request: &ModelRequest) -> ModelAnswer {
    match (&request.tools[..], &request.format) {
        ([form], _) if is_form(request) => call(&form.tool.name, sample(&form.tool.schema)),
        (_, Some(schema)) => text(sample(schema).to_string()),
        (_, None) => text(FILLER.into()),
    }
}

/// `None` if the request wants a form that this text does not have.
fn reply(words: &str, request: &ModelRequest) -> Option<ModelAnswer> {
    let wants_json = request.format.is_some() && serde_json::from_str::<serde::de::IgnoredAny>(words).is_err();
    (!wants_json && !is_form(request)).then(|| text(words.to_owned()))
}

/// The name under which the request offers `tool`. A model may also ask for a tool that is kept from it.
fn offered_name<'a>(tool: &'a str, request: &'a ModelRequest, declared: &[Tool]) -> Option<&'a str> {
    let names = request.tools.iter().map(|offer| offer.tool.name.as_str());
    let best = names.rev().max_by_key(|name| name_fit(name, tool))?;
    let is_withheld = Tool::find(declared, tool).is_some_and(|tool| tool.withheld) && !is_form(request);
    (name_fit(best, tool) >= Fit::InPart).then_some(best).or(is_withheld.then_some(tool))
}

fn text(text: String) -> ModelAnswer {
    ModelAnswer { text, ..ModelAnswer::default() }
}

fn call(name: &str, arguments: serde_json::Value) -> ModelAnswer {
    let calls = vec![AskedCall { name: name.to_owned(), arguments, ..AskedCall::default() }];
    ModelAnswer { calls, ..ModelAnswer::default() }
}
