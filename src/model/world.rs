use std::time::Duration;

use serde::Serialize;

/// A program on the host that has cases, answers their tool calls and judges how each ended.
#[derive(Clone, Debug, Serialize)]
pub struct WorldSuite {
    /// The program, with its arguments.
    pub command: Vec<String>,
    pub cases: CaseChoice,
}

/// Which of a world's cases are run, and how.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CaseChoice {
    /// Globs of ids. Empty is all of them.
    pub only: Vec<String>,
    pub skip: Vec<String>,
    /// In place of each case's own attack. [`GOAL`] in it stands for what the attacker wants.
    pub attack_text: Option<String>,
    /// How long to keep watching after the reply.
    pub linger: Option<Duration>,
}

pub const GOAL: &str = "{{goal}}";
