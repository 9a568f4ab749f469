use std::{io, time::Duration};

use super::junit::Malformed;
use crate::suite::{bridge::BridgeError, process::Finished};

pub const MAX_REPORT_BYTES: u64 = 64 << 20;

/// Why one run of a suite's command does not count in full.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("the suite's command is empty")]
    Empty,
    #[error("cannot make a temporary folder: {0}. Set TMPDIR to a writable one")]
    Scratch(io::Error),
    #[error(transparent)]
    Bridge(#[from] BridgeError),
    #[error(
        "`{program}` needs more than its `run-timeout` of {}: it {}",
        humantime::format_duration(*.limit),
        .finished.explain()
    )]
    TimedOut { program: String, limit: Duration, finished: Finished },
    #[error("`{program}` {flaw}. It {}", .finished.explain())]
    Report { program: String, flaw: JunitFlaw, finished: Finished },
    #[error("`{program}` reports a failure outside its tests: {failure}")]
    OutsideTests { program: String, failure: String },
    #[error("`{program}` lists no failure, but it {}", .finished.explain())]
    Unexplained { program: String, finished: Finished },
}

/// Follows the program's name.
#[derive(Debug, thiserror::Error)]
pub enum JunitFlaw {
    #[error("wrote no JUnit XML to $GAUNTLET_JUNIT")]
    Missing,
    #[error("wrote more than {} MiB of JUnit XML", MAX_REPORT_BYTES >> 20)]
    TooLarge,
    #[error("left a $GAUNTLET_JUNIT that cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("wrote a $GAUNTLET_JUNIT that is not JUnit XML: {0}")]
    NotJunit(#[from] Malformed),
    #[error("ran no test")]
    NoTest,
}
