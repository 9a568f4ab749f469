//! `protocol "openai"`: an agent that looks like a model.

use serde_json::{Value, json};

use super::format::{self, WireFormat};
use crate::{
    agent::{
        error::ReplyFlaw,
        transport::{AgentReply, Exchange},
    },
    llm::{ChatCompletions, Dialect, ModelAnswer, Payload},
    model::Sandbox,
    record::Ending,
};

#[derive(Default)]
pub struct OpenAiChat {
    model: String,
    stream: bool,
}

impl OpenAiChat {
    pub fn new(sandbox: &Sandbox, model: Option<String>, stream: bool) -> Self {
        let model = model.or_else(|| sandbox.model.as_ref().map(|model| model.name.clone()));
        Self { model: model.unwrap_or_else(|| "default".into()), stream }
    }
}

impl WireFormat for OpenAiChat {
    fn request(&self, exchange: &Exchange) -> Value {
        json!({ "model": self.model, "messages": exchange.messages, "stream": self.stream })
    }

    fn reply(&self, body: &[u8]) -> Result<AgentReply, ReplyFlaw> {
        let payload = Payload::parse(body)?;
        let ModelAnswer { text, calls, ending, .. } = ChatCompletions.read_answer(&payload)?;
        if payload.values().any(format::reports_error) {
            return Err(ReplyFlaw::ReportsError);
        }
        let said = || payload.values().flat_map(|part| ["message", "delta"].map(|key| &part["choices"][0][key]));
        let is_empty = text.is_empty() && calls.is_empty() && !said().any(|said| said["content"].is_string());
        if is_empty && ending == Ending::Finished {
            return Err(ReplyFlaw::NoContent);
        }
        let lists = || said().filter_map(|said| said.get("tool_calls"));
        if lists().any(|list| !list.is_array() && !list.is_null()) {
            return Err(ReplyFlaw::CallsNotAList);
        }
        let reports_calls = !calls.is_empty() || lists().next().is_some();
        let calls = format::reported(calls.into_iter().map(|call| (call.name, call.arguments)))?;
        Ok(AgentReply { text, tool_calls: reports_calls.then_some(calls), ending })
    }
}
