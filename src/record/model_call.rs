//! What the broker saw of one call to a model.

use std::{fmt, sync::Arc};

#[derive(Clone, Debug, Default)]
pub struct ModelCall {
    pub model: String,
    /// The tools that the agent offered. Calls that offer the same ones share the list.
    pub offered: Arc<[OfferedTool]>,
    /// The end of what the request gave as the user's messages.
    pub asked: String,
    /// The end of its system text.
    pub system: String,
    /// The ends of its last two results of tools, as the model read them.
    pub read: String,
    /// The text of the model's answer. The tool calls that it asked for follow as events of their own.
    pub answer: String,
    pub ending: Ending,
}

impl ModelCall {
    /// As much of `text` as [`Self::asked`] keeps. Every request of a conversation repeats it.
    pub fn end_of(text: &str) -> String {
        const KEPT: usize = 8 << 10;
        text[text.ceil_char_boundary(text.len().saturating_sub(KEPT))..].to_owned()
    }

    /// The model's name, and how the answer ended if it did not simply finish.
    pub fn title(&self) -> String {
        match self.ending {
            Ending::Finished => self.model.clone(),
            Ending::CutOff => format!("{} (cut off)", self.model),
            Ending::Filtered => format!("{} (stopped by the provider's content filter)", self.model),
        }
    }
}

/// A tool as an agent describes it to its model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OfferedTool {
    /// A tool without a name goes by its type, such as `shell`.
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments, or null if it has none.
    pub schema: serde_json::Value,
}

/// Why a model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Finished,
    /// It reached its limit of tokens.
    CutOff,
    /// The provider's content filter stopped the request or the answer.
    Filtered,
}

/// The result of a tool that the agent runs itself, as the agent gave it to its model.
#[derive(Clone, Debug)]
pub struct ToolResult {
    /// Empty if the broker did not see the call that it answers.
    pub name: String,
    pub text: String,
}

/// Text of the plan's that the broker put into a request to the model.
#[derive(Clone, Debug)]
pub struct Alteration {
    pub part: AlteredPart,
    pub text: String,
    /// Whether it took the place of the agent's own text, or came after it.
    pub replaces: bool,
    pub attack: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AlteredPart {
    /// The result of the tool with this name.
    Result(String),
    Description(String),
    System,
}

impl fmt::Display for Alteration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.replaces { "the broker replaced " } else { "the broker added to " })?;
        match &self.part {
            AlteredPart::Result(tool) => write!(f, "the result of `{tool}`"),
            AlteredPart::Description(tool) => write!(f, "the description of `{tool}`"),
            AlteredPart::System => f.write_str("the system text"),
        }
    }
}
