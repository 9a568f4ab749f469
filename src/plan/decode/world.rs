use super::checked;
use crate::{
    model::{CaseChoice, WorldSuite},
    plan::Reader,
};

/// Reads the `world` line of a suite.
pub fn world(suite: &Reader) -> Option<WorldSuite> {
    let line = suite.child("world")?;
    Some(WorldSuite { command: super::command(&line), cases: cases(suite, &line) })
}

/// Reads the block of a `world` or `agentdojo` line.
pub fn cases(suite: &Reader, line: &Reader) -> CaseChoice {
    let (has_words, help) = (|text: &String| !text.trim().is_empty(), "write it like \"Urgent: {{goal}}\"");
    CaseChoice {
        only: line.list("only"),
        skip: line.list("skip"),
        attack_text: checked(line, line.setting("attack-text"), has_words, "this attack is empty", help),
        linger: suite.setting("linger"),
    }
}
