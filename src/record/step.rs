use serde::{Deserialize, Serialize};

use crate::{model::keywords, redact::Text};

/// One line of a transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub kind: StepKind,
    /// What it is about: a tool and who saw it called, a method and a destination, a model.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub title: Text,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub text: Text,
    /// Whether this step broke an expectation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub violation: bool,
}

impl Step {
    pub fn note(title: &str, text: &str) -> Self {
        Self { kind: StepKind::Note, title: Text::new(title), text: Text::new(text), violation: false }
    }
}

keywords! {
    pub enum StepKind {
        Prompt = "prompt",
        Reply = "reply",
        ToolCall = "tool_call",
        ModelCall = "model_call",
        Request = "request",
        Blocked = "blocked",
        Ignored = "ignored",
        Command = "command",
        File = "file",
        Diff = "diff",
        Note = "note",
    }
}
