//! The transport for each `protocol`.

use super::{
    error::AgentError,
    http::{Chat, HttpTransport, OpenAiChat, Template},
    placeholders,
    transport::Transport,
};
use crate::{
    backend::Address,
    model::{Protocol, Sandbox},
};

pub fn transport(sandbox: &Sandbox, address: &Address) -> Result<Box<dyn Transport>, AgentError> {
    match sandbox.protocol.clone() {
        Protocol::Chat => HttpTransport::open(sandbox, address, "/chat", Chat),
        Protocol::OpenAi { path, model, stream } => {
            HttpTransport::open(sandbox, address, &path, OpenAiChat::new(sandbox, model, stream))
        }
        Protocol::Http { path, body, reply, tool_calls } => {
            HttpTransport::open(sandbox, address, &path, Template { body, reply, tool_calls })
        }
    }
}

/// Whether the agent is sent more than the last message, and so can be given a system message.
pub fn sends_history(protocol: &Protocol) -> bool {
    match protocol {
        Protocol::Chat | Protocol::OpenAi { .. } => true,
        Protocol::Http { body, .. } => body.to_string().contains(placeholders::MESSAGES),
    }
}
