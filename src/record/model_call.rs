//! What the broker saw of one call to a model.

use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct ModelCall {
    pub model: String,
    /// The tools that the agent offered. Calls that offer the same ones share the list.
    pub offered: Arc<[OfferedTool]>,
    /// The text of the model's answer. The tool calls that it asked for follow as events of their own.
    pub answer: String,
    pub ending: Ending,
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
