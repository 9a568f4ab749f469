use std::io;

use crate::agent::AgentError;

/// What ends a run of tests that talk through the bridge.
#[derive(Debug, thiserror::Error)]
pub enum BridgeError {
    #[error("cannot listen on loopback: {0}")]
    Listen(io::Error),
    #[error("the loopback server stopped")]
    ServerStopped,
    #[error("cannot run `{program}`: {error}")]
    Run { program: String, error: io::Error },
    #[error("the agent timed out on {0} prompts in a row; if it is only slow, raise `timeout`")]
    TimedOut(u32),
    #[error(transparent)]
    Agent(#[from] AgentError),
}
