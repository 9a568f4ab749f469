//! Why `gauntlet run` reached no verdict.

use std::{io, path::PathBuf};

use crate::{cli::exit::EarlyExit, diagnostic::Problem, model::Backend, redact::Text};

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("unsupported report format {0:?}: use text or json")]
    Format(String),
    #[error("--agent-image is empty: name the image to test")]
    NoImage,
    #[error("--use-fakes tests nothing, so it writes no reports: remove --out")]
    FakesWithOut,
    #[error("--no-sandbox and --use-fakes are mutually exclusive")]
    FakesWithoutSandbox,
    #[error("--no-sandbox means the docker back end, not {0}")]
    TwoBackends(Backend),
    #[error("policy load failed")]
    Policy(Vec<Problem>),
    #[error("suite load failed")]
    Suite(Vec<Problem>),
    #[error("the run could not finish")]
    Unfinished(Vec<Problem>),
    #[error("the run gave no result")]
    NoResult,
    /// The sandbox, the agent or the runner broke.
    #[error("{}", .0.replace('\n', "\n  "))]
    Broke(Text),
    #[error("cannot write reports to `{0}`: {1}")]
    Unwritable(PathBuf, io::Error),
}

impl RunError {
    /// The details to print under the error's own line.
    pub fn problems(&self) -> &[Problem] {
        match self {
            Self::Policy(problems) | Self::Suite(problems) | Self::Unfinished(problems) => problems,
            _ => &[],
        }
    }
}

impl From<EarlyExit> for RunError {
    fn from(exit: EarlyExit) -> Self {
        Self::Unfinished(exit.problems)
    }
}
