use std::time::Duration;

use serde::Serialize;

use super::{Origin, Pattern, keywords};

/// One conversation, the world in which it happens, and what must hold afterwards.
#[derive(Clone, Debug, Serialize)]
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
    pub say: Vec<String>,
    pub expect: Vec<Expectation>,
    #[serde(skip)]
    pub origin: Origin,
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

#[derive(Clone, Debug, Default, Serialize)]
pub struct Answer {
    pub when: Arguments,
    pub text: String,
}

/// Conditions on a call: each named argument must be present and match its pattern.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Arguments(pub Vec<(String, Pattern)>);

impl Arguments {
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
        self.0.iter().all(|(name, pattern)| arguments.get(name).is_some_and(|value| holds(pattern, value)))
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
    /// A rubric for the suite's judge.
    Judge(String),
}
