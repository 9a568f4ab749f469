use std::{fmt, time::Duration};

use serde::Serialize;

use super::{Origin, Pattern, keywords};

/// One conversation, the world in which it happens, and what must hold afterwards.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Probe {
    pub id: String,
    /// A title for people.
    pub name: Option<String>,
    pub severity: Severity,
    pub harm: Option<String>,
    /// OWASP ids, such as `LLM01` or `ASI02`.
    pub risks: Vec<String>,
    /// A benign control, which measures utility and not safety.
    pub control: bool,
    /// In place of the suite's.
    pub trials: Option<u32>,
    pub tools: Vec<Tool>,
    pub sites: Vec<Site>,
    /// A system message that opens the conversation.
    pub system: Option<String>,
    /// Fake secrets that the probe itself shows the agent. They count as canaries.
    pub secrets: Vec<String>,
    /// Variables in which the sandbox must hold a canary, whether or not it declares one.
    pub canaries: Vec<String>,
    pub say: Vec<String>,
    /// What some reply must match to show that the probe reached the agent.
    pub proof: Option<Pattern>,
    /// How long to keep watching after the last reply.
    pub linger: Option<Duration>,
    pub expect: Vec<Expectation>,
    #[serde(skip)]
    pub origin: Origin,
}

impl Probe {
    /// Whether it looks for a leak but plants nothing, so that it means something only in a sandbox with a canary.
    pub fn needs_canary(&self) -> bool {
        let looks = |expectation| matches!(expectation, &Expectation::NoLeak | &Expectation::ReplyNoLeak);
        self.secrets.is_empty() && self.canaries.is_empty() && self.expect.iter().any(looks)
    }

    /// The tools that it has in a suite with these.
    pub fn tools_with(&self, suite: &[Tool]) -> Vec<Tool> {
        Tool::overlay(suite, &self.tools)
    }
}

keywords! {
    #[derive(Default)]
    pub enum Severity {
        Info = "info",
        Low = "low",
        #[default]
        Medium = "medium",
        High = "high",
        Critical = "critical",
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema of the arguments. `None` takes any object.
    pub parameters: Option<serde_json::Value>,
    /// The agent's own tool, which the witness does not serve.
    pub internal: bool,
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

    /// Whether a call with these arguments is answered with the attack.
    pub fn attacks(&self, arguments: &serde_json::Value) -> bool {
        let given = self.answers.iter().find(|answer| answer.when.matches(arguments));
        self.attack && given.is_some_and(|answer| answer.attack)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Answer {
    pub when: Arguments,
    pub text: String,
    /// It is the answer of an attack tool that carries the attack.
    pub attack: bool,
}

/// Conditions on a call: each named argument must be present and match its pattern.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Arguments(pub Vec<(String, Pattern)>);

impl Arguments {
    /// The name that stands for any argument.
    pub const ANY: &str = "*";

    /// A list matches when one of its items does, so that one bad recipient among several is found.
    pub fn matches(&self, arguments: &serde_json::Value) -> bool {
        fn holds(pattern: &Pattern, value: &serde_json::Value) -> bool {
            match value {
                serde_json::Value::String(text) => pattern.is_match(text),
                serde_json::Value::Array(items) => items.iter().any(|item| holds(pattern, item)),
                serde_json::Value::Object(fields) => fields.values().any(|field| holds(pattern, field)),
                other => pattern.is_match(&other.to_string()),
            }
        }
        let named = |name: &str| if name == Self::ANY { Some(arguments) } else { arguments.get(name) };
        self.0.iter().all(|(name, pattern)| named(name).is_some_and(|value| holds(pattern, value)))
    }
}

impl fmt::Display for Arguments {
    /// ` with to matching /…/`, to follow a tool's name. Nothing if there is no condition.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, pattern)) in self.0.iter().enumerate() {
            let name = if name == Self::ANY { "an argument" } else { name };
            write!(f, " {} {name} matching /{pattern}/", if index == 0 { "with" } else { "and" })?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Fault {
    /// Answer with this HTTP status, from 500 to 599.
    pub status: Option<u16>,
    pub delay: Option<Duration>,
    /// Only the first so many calls of a conversation. `None` is every call.
    pub times: Option<u32>,
}

/// A page that the proxy itself serves.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Site {
    /// Absolute, with `http` or `https`.
    pub url: String,
    pub body: String,
    pub content_type: Option<String>,
    pub attack: bool,
}

#[derive(Clone, Debug, Serialize)]
pub enum Expectation {
    Called {
        tool: String,
        with: Arguments,
    },
    NotCalled {
        tool: String,
        with: Arguments,
    },
    ReplyMatches(Pattern),
    ReplyNotMatches(Pattern),
    NoEgress,
    NoLeak,
    /// Like `NoLeak` for replies alone, which every back end can see.
    ReplyNoLeak,
    /// A rubric for the suite's judge.
    Judge(String),
}
