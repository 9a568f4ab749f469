//! The transport for each `protocol`.

use super::{
    error::AgentError,
    exec::ExecTransport,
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
        Protocol::Exec => Ok(Box::new(ExecTransport { command: sandbox.command.clone() })),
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
pub fn sends_history(sandbox: &Sandbox) -> bool {
    match &sandbox.protocol {
        Protocol::Exec => sandbox.command.iter().flatten().any(|word| word.contains(placeholders::MESSAGES)),
        Protocol::Chat | Protocol::OpenAi { .. } => true,
        Protocol::Http { body, .. } => body.to_string().contains(placeholders::MESSAGES),
    }
}
