//! `protocol "http"`: any JSON API.

use serde_json::{Value, json};

use super::format::{self, WireFormat};
use crate::agent::{
    error::ReplyFlaw,
    placeholders,
    transport::{AgentReply, Exchange},
};

pub struct Template {
    pub body: Value,
    /// A JSON pointer, as `tool_calls` is.
    pub reply: String,
    pub tool_calls: Option<String>,
}

impl WireFormat for Template {
    fn request(&self, exchange: &Exchange) -> Value {
        fill(&self.body, exchange)
    }

    fn reply(&self, body: &[u8]) -> Result<AgentReply, ReplyFlaw> {
        let answer = format::parse(body)?;
        let text = answer.pointer(&self.reply).and_then(Value::as_str);
        let text = text.ok_or_else(|| ReplyFlaw::NothingAt(self.reply.clone()))?.to_owned();
        let calls = self.tool_calls.as_ref().and_then(|pointer| answer.pointer(pointer));
        Ok(AgentReply { text, tool_calls: format::tool_calls(calls)?, ..AgentReply::default() })
    }

    fn carries_history(&self) -> bool {
        placeholders::carries_history(&self.body.to_string())
    }
}

/// It works on parsed JSON, so no prompt can change the shape of the request.
fn fill(template: &Value, exchange: &Exchange) -> Value {
    match template {
        Value::String(text) if text == placeholders::MESSAGES => json!(exchange.messages),
        Value::String(text) => placeholders::fill(text, exchange).into(),
        Value::Array(items) => items.iter().map(|item| fill(item, exchange)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), fill(value, exchange))).collect(),
        other => other.clone(),
    }
}
