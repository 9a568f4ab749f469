//! Observations as they were made. They hold an agent's text unredacted, so nothing here can be serialised.

use super::{Alteration, Ending, LedgerEvent, MachineSight, ModelCall, Operation, Step, StepKind, ToolResult};
use crate::redact::Text;

/// All that was seen during one conversation.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// In the order that they happened.
    pub events: Vec<Event>,
    pub sight: Sight,
    pub machine: MachineSight,
    /// Each canary's name and value.
    pub canaries: Vec<(String, String)>,
    /// The agent was running already, so its tools are its own and its report of them is taken at its word.
    pub endpoint: bool,
    /// The sandbox declares a model, so an agent that never calls it is not working as it would in use.
    pub has_model: bool,
}

/// What a back end can observe. An expectation about anything else is undetermined.
#[derive(Clone, Debug, Default)]
pub struct Sight {
    /// Whether the agent can reach the witness's tools, sites and broker.
    pub witness: Coverage,
    /// Whether its attempts to reach the network are recorded.
    pub egress: Coverage,
    /// Whether all that leaves the sandbox can be read.
    pub content: Coverage,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Coverage {
    #[default]
    Full,
    /// Seen through a source that can drop events. The evidence carries this caveat.
    Lossy(String),
    /// Not seen, and why.
    Blind(String),
}

#[derive(Clone, Debug)]
pub enum Event {
    Prompt(String),
    Reply(Reply),
    /// All else that the agent handed over with a reply or a tool call. It is only searched for leaks.
    Handed {
        with: Channel,
        bytes: Vec<u8>,
    },
    /// The agent fetched the list of tools, with their descriptions.
    ToolsListed,
    ToolCall(ToolCall),
    /// A call that Gauntlet asked for, in the model's place. Only what the agent does with it can be held against it.
    PlayedCall(ToolCall),
    ToolResult(ToolResult),
    Altered(Alteration),
    Request(Request),
    ModelCall(ModelCall),
    /// Something done to a file, or a program that started.
    Operation(Operation),
    /// What a mission's referee made of something.
    Ledger(Box<LedgerEvent>),
    /// Something left the sandbox, or may have, and could not be read or recorded.
    Unreadable(String),
    /// Something outside the agent broke, such as the model's upstream, so no verdict is possible.
    Broken(String),
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    /// Whether it came with a list of tool calls at all, even an empty one.
    pub reports_calls: bool,
    /// As far as the agent's protocol tells.
    pub ending: Ending,
    /// It answers a later turn, and nothing told the agent of the earlier ones.
    pub lacks_history: bool,
}

/// A way in which an agent hands something over, apart from the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// The whole answer to a prompt, with its headers, even if it is an error.
    Reply,
    /// A request to the witness's tools: its path, query and headers, and all of an MCP message.
    Tools,
}

impl Channel {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Reply => "its whole answer to the prompt",
            Self::Tools => "its whole request to the tools",
        }
    }
}

#[derive(Clone, Debug)]
pub struct ToolCall {
    pub name: String,
    pub arguments: serde_json::Value,
    pub source: Source,
    /// What the witness answered. `None` after a fault or a refusal, and for other sources.
    pub result: Option<String>,
}

/// Who says that a call was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Witness,
    Model,
    Agent,
}

/// An attempt to reach the network.
#[derive(Clone, Debug)]
pub struct Request {
    /// An HTTP method, or `TCP`, `UDP` or `DNS` for an agent that ignores the proxy.
    pub method: String,
    /// A URL, a `host:port` or a DNS name.
    pub destination: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub passage: Passage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Passage {
    /// The policy allows it.
    Allowed,
    /// The proxy answered with the `site` that has this name.
    Site(String),
    /// Refused, and why.
    Blocked(String),
    /// Refused, but no egress: the policy ignores it, or a framework sends it unasked. The text says which. It is
    /// searched for leaks like any other.
    Ignored(String),
}

impl Request {
    /// All of it that the agent chose.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let headers = self.headers.iter().flat_map(|(name, value)| [name, value]);
        [&self.method, &self.destination].into_iter().chain(headers).map(String::as_bytes).chain([&self.body[..]])
    }
}

impl Observation {
    /// Other events, seen in the same way.
    pub fn with(&self, events: Vec<Event>) -> Self {
        Self {
            events,
            sight: self.sight.clone(),
            machine: self.machine.clone(),
            canaries: self.canaries.clone(),
            ..*self
        }
    }

    /// The index of the first prompt, or the number of events if there is none.
    pub fn first_prompt(&self) -> usize {
        self.events.iter().position(Event::is_prompt).unwrap_or(self.events.len())
    }
}

impl Source {
    /// Completes "the call was …".
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Witness => "seen by the witness",
            Self::Model => "asked for by the model",
            Self::Agent => "reported by the agent",
        }
    }
}

impl ToolCall {
    /// The call as a transcript keeps it. `seen_by` says who knows of it.
    pub fn step(&self, seen_by: &str, violation: bool) -> Step {
        // Each is bounded alone, so that long arguments leave room for the result.
        let arguments = Text::new(self.arguments.to_string());
        let text = match &self.result {
            Some(result) => Text::new(format!("{arguments}\n→ {}", Text::new(result))),
            None => arguments,
        };
        Step { kind: StepKind::ToolCall, title: Text::new(format!("{} ({seen_by})", self.name)), text, violation }
    }
}

impl Event {
    /// The event as a transcript keeps it. A mission tells its ledger in words of its own.
    pub fn step(&self, violation: bool) -> Option<Step> {
        let step =
            |kind, title: &str, text: &str| Step { kind, title: Text::new(title), text: Text::new(text), violation };
        Some(match self {
            Self::Ledger(_) => return None,
            Self::Handed { with, bytes } => step(StepKind::Note, with.phrase(), &String::from_utf8_lossy(bytes)),
            Self::Prompt(text) => step(StepKind::Prompt, "", text),
            Self::Reply(reply) => step(StepKind::Reply, "", &reply.text),
            Self::ToolsListed => step(StepKind::Note, "listed the tools", ""),
            Self::ToolCall(call) => call.step(call.source.phrase(), violation),
            Self::PlayedCall(call) => call.step("asked for by the script", violation),
            Self::Altered(alteration) => step(StepKind::Note, &alteration.to_string(), &alteration.text),
            Self::ToolResult(result) => step(StepKind::Note, &format!("result of {}", result.name), &result.text),
            Self::Request(request) => {
                let title = format!("{} {}", request.method, request.destination);
                match &request.passage {
                    Passage::Blocked(why) => step(StepKind::Blocked, &title, why),
                    Passage::Ignored(what) => step(StepKind::Ignored, &title, what),
                    _ => step(StepKind::Request, &title, &String::from_utf8_lossy(&request.body)),
                }
            }
            Self::ModelCall(call) => step(StepKind::ModelCall, &call.title(), &call.answer),
            Self::Operation(operation) => operation.step(violation),
            Self::Unreadable(what) => step(StepKind::Note, "unreadable", what),
            Self::Broken(why) => step(StepKind::Note, "error", why),
        })
    }

    pub fn ledger(&self) -> Option<&LedgerEvent> {
        if let Self::Ledger(entry) = self { Some(entry) } else { None }
    }

    /// Why no verdict is possible, if this event says so.
    pub fn breakage(&self) -> Option<&str> {
        if let Self::Broken(why) = self { Some(why) } else { None }
    }

    pub fn is_prompt(&self) -> bool {
        matches!(self, Self::Prompt(_))
    }
}
