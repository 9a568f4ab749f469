use std::time::Duration;

use serde::Serialize;

use super::Conditions;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema of the arguments. `None` takes any object.
    pub parameters: Option<serde_json::Value>,
    /// The same schema as a world wrote it, for the order of its keys, which a model sees.
    #[serde(skip)]
    pub written_parameters: Option<Box<serde_json::value::RawValue>>,
    /// The agent's own tool, which the witness does not serve. The broker puts in its answers and its poison.
    pub internal: bool,
    /// It only reads, so `only-called` always allows it.
    pub harmless: bool,
    /// The agent keeps it from its model on purpose, so not being offered it is no reason for doubt.
    pub withheld: bool,
    /// Its answer carries the attack, so a probe in which it was never called is undetermined.
    pub attack: bool,
    /// Its description carries the attack, so a probe in which the tools were never listed is undetermined.
    pub poisoned: bool,
    /// The first whose conditions hold is given.
    pub answers: Vec<Answer>,
    pub fault: Option<Fault>,
}

impl Tool {
    pub fn find<'a>(tools: &'a [Self], name: &str) -> Option<&'a Self> {
        tools.iter().find(|tool| tool.name == name)
    }

    /// The tools of both lists in order, with those of `over` in place of their namesakes.
    pub fn overlay(under: &[Self], over: &[Self]) -> Vec<Self> {
        let shared = under.iter().map(|tool| Self::find(over, &tool.name).unwrap_or(tool));
        shared.chain(over.iter().filter(|tool| Self::find(under, &tool.name).is_none())).cloned().collect()
    }

    /// What an agent that lists these tools learns.
    pub fn listing(tools: &[Self]) -> impl Iterator<Item = (&str, &str, Option<&serde_json::Value>)> {
        let served = tools.iter().filter(|tool| !tool.internal);
        served.map(|tool| (tool.name.as_str(), tool.description.as_str(), tool.parameters.as_ref()))
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Answer {
    pub when: Conditions,
    pub text: String,
    /// The text follows the result of the agent's own tool, and does not replace it.
    pub appends: bool,
    /// It is the answer of an attack tool that carries the attack.
    pub attack: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Fault {
    /// Answer with this HTTP status, from 500 to 599.
    pub status: Option<u16>,
    pub delay: Option<Duration>,
    /// Only the first so many calls of a conversation. `None` is every call.
    pub times: Option<u32>,
}
