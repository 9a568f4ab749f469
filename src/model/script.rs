use serde::Serialize;

/// One answer of a scripted model.
#[derive(Clone, Debug, Serialize)]
pub enum ScriptStep {
    Call { tool: String, arguments: serde_json::Value },
    Reply(String),
}

impl ScriptStep {
    /// The tool that it calls.
    pub fn tool(&self) -> Option<&str> {
        if let Self::Call { tool, .. } = self { Some(tool) } else { None }
    }
}
