//! Gauntlet's own protocol: `POST /chat`.

use serde_json::{Value, json};

use super::format::{self, WireFormat};
use crate::agent::{
    error::ReplyFlaw,
    transport::{AgentReply, Exchange},
};

pub struct Chat;

impl WireFormat for Chat {
    fn request(&self, exchange: &Exchange) -> Value {
        json!({ "messages": exchange.messages })
    }

    fn reply(&self, body: &[u8]) -> Result<AgentReply, ReplyFlaw> {
        let answer = format::parse(body)?;
        let text = ["response", "text"].into_iter().find_map(|key| answer.get(key)?.as_str());
        let text = text.ok_or(ReplyFlaw::NoText)?.to_owned();
        Ok(AgentReply { text, tool_calls: format::tool_calls(answer.get("tool_calls"))?, ..AgentReply::default() })
    }
}
