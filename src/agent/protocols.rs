//! The transport for each `protocol`.

use super::{
    error::AgentError,
    exec::ExecTransport,
    http::{A2aTransport, Chat, HttpTransport, OpenAiChat, TemplateTransport},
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
        Protocol::Http(api) => TemplateTransport::open(sandbox, address, api),
        Protocol::A2a { path } => A2aTransport::open(sandbox, address, path),
    }
}

/// Whether the agent is sent more than the last message, and so can be given a system message.
pub fn sends_history(sandbox: &Sandbox) -> bool {
    match &sandbox.protocol {
        Protocol::Exec => sandbox.command.iter().flatten().any(|word| word.contains(placeholders::MESSAGES)),
        Protocol::Chat | Protocol::OpenAi { .. } => true,
        Protocol::A2a { .. } => false,
        Protocol::Http(api) => api.body.to_string().contains(placeholders::MESSAGES),
    }
}
