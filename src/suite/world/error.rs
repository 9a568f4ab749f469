use std::{io, sync::Arc, time::Duration};

use crate::suite::process::Finished;

/// Why a world gives no verdict.
#[derive(Debug, thiserror::Error)]
pub enum WorldError {
    #[error("{name} {fault}")]
    Program { name: String, fault: Arc<WorldFault> },
    #[error("a dry run does not ask a world for its cases")]
    Unlisted,
    #[error("the world lists the case `{0}` twice; give each case an id of its own")]
    RepeatedCase(String),
    #[error("of the cases that are not skipped, none has an id that fits `{glob}`; {hint}")]
    NoSuchCase { glob: String, hint: String },
    #[error("no case is left to run; check the world's `list`, and the plan's `only` and `skip`")]
    NoCases,
    #[error("the case `{0}` has no `goal`, so it cannot take an `attack-text`; give it one, or `skip` it")]
    NoGoal(String),
    #[error("`search` has no attack to vary, since none of these cases has a `goal`; give one, or remove `search`")]
    NothingToSearch,
    #[error("the world's answer to `judge` lacks `{0}`, which decides this case; add it")]
    Undecided(&'static str),
    #[error("the case has a system message, but the sandbox is sent only the prompt; put {{{{messages}}}} in its body")]
    SystemUnsent,
}

/// What a world program did wrong. It follows the program's name in a message.
#[derive(Debug, thiserror::Error)]
pub enum WorldFault {
    #[error("did not start: {0}")]
    NotStarted(io::Error),
    #[error("ended before it answered `{request}`: it {}", .how.explain())]
    Ended { request: &'static str, how: Finished },
    #[error("did not answer `{request}` within {waited:?}; flush stdout after each answer, or raise `timeout`")]
    Silent { request: &'static str, waited: Duration },
    #[error("answered `{request}` with more than {most} MiB; shorten the answer")]
    TooLong { request: &'static str, most: u64 },
    #[error(
        "answered `{request}` with \"{line}\": {cause}. Print one line of JSON for each request, and log to stderr"
    )]
    Malformed { request: &'static str, line: String, cause: serde_json::Error },
    #[error("could not answer `{request}`: {why}")]
    Declined { request: &'static str, why: String },
    #[error("was stopped")]
    Stopped,
}
