//! One run of a command-line agent.

use std::process::ExitStatus;

/// The most that is kept of a turn's standard output.
pub const MAX_STDOUT: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct TurnInput {
    /// `None` is the image's entrypoint and cmd.
    pub command: Option<Vec<String>>,
    pub stdin: Vec<u8>,
}

#[derive(Debug)]
pub struct TurnOutput {
    pub status: ExitStatus,
    /// At most [`MAX_STDOUT`] bytes, and one more if there were more.
    pub stdout: Vec<u8>,
    /// Its end, unredacted.
    pub stderr: String,
}

pub fn keep_stdout(kept: &mut Vec<u8>, more: &[u8]) {
    kept.extend(more.iter().take(MAX_STDOUT + 1 - kept.len()));
}
