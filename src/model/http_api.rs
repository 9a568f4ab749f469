use serde::Serialize;

/// Stands for the id that the agent gave the conversation.
pub const SESSION_PLACEHOLDER: &str = "{{session}}";

/// How to talk to an agent that has an API of its own. `path`, `headers` and the strings of `body` may hold placeholders.
#[derive(Clone, Debug, Serialize)]
pub struct HttpApi {
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: serde_json::Value,
    /// A JSON pointer, as `tool_calls` is. In a stream, it points into each event.
    pub reply: String,
    pub tool_calls: Option<String>,
    /// What a whole answer ends with. Empty means that the connection just closes.
    pub done: Option<String>,
    pub session: Option<SessionSource>,
}

impl HttpApi {
    /// All the text in which a placeholder may stand.
    pub fn templates(&self) -> String {
        serde_json::json!([self.path, self.headers, self.body]).to_string()
    }
}

/// Where in its answer an agent gives the id by which it will know the conversation again.
#[derive(Clone, Debug, Serialize)]
pub enum SessionSource {
    Cookie(String),
    Header(String),
    /// A JSON pointer.
    Field(String),
}
