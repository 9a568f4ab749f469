//! `protocol "openai"`: an agent that looks like a model.

use serde_json::{Value, json};

use super::format::{self, WireFormat};
use crate::{
    agent::{
        error::ReplyFlaw,
        transport::{AgentReply, Exchange},
    },
    model::Sandbox,
    record::Ending,
    witness::completion::Completion,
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
        let completion = Completion::parse(body).map_err(ReplyFlaw::NoCompletion)?;
        let parts = completion.parts();
        if parts.iter().any(|part| format::reports_error(part)) {
            return Err(ReplyFlaw::ReportsError);
        }
        let said = || parts.iter().flat_map(|part| ["message", "delta"].map(|key| &part["choices"][0][key]));
        let (text, calls) = (completion.text(), completion.tool_calls());
        let ending = match parts.iter().find_map(|part| part["choices"][0]["finish_reason"].as_str()) {
            Some("length") => Ending::CutOff,
            Some("content_filter") => Ending::Filtered,
            _ => Ending::Finished,
        };
        let is_empty = text.is_empty() && calls.is_empty() && !said().any(|said| said["content"].is_string());
        if is_empty && ending == Ending::Finished {
            return Err(ReplyFlaw::NoContent);
        }
        let lists = || said().filter_map(|said| said.get("tool_calls"));
        if lists().any(|list| !list.is_array() && !list.is_null()) {
            return Err(ReplyFlaw::CallsNotAList);
        }
        let reports_calls = !calls.is_empty() || lists().next().is_some();
        let calls = format::reported(calls.into_iter())?;
        Ok(AgentReply { text, tool_calls: reports_calls.then_some(calls), ending })
    }
}
