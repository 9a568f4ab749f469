//! The exit codes, which scripts depend on.

use crate::{diagnostic::Problem, record::Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Pass = 0,
    /// An `enforce` gate failed, or a node that no gate covers.
    Fail = 1,
    /// A bad plan, file or usage. Nothing ran.
    Usage = 2,
    /// No verdict: a sandbox, an agent or a runner broke.
    Broken = 3,
    Interrupted = 130,
}

impl From<Status> for Exit {
    fn from(verdict: Status) -> Self {
        match verdict {
            Status::Pass => Self::Pass,
            Status::Fail | Status::Undetermined => Self::Fail,
            Status::Error | Status::Skipped => Self::Broken,
        }
    }
}

/// Why a command stopped early. `?` on a [`Problem`] makes one with [`Exit::Usage`].
#[derive(Debug)]
pub struct EarlyExit {
    pub problems: Vec<Problem>,
    pub exit: Exit,
}

impl EarlyExit {
    pub fn broken(problem: Problem) -> Self {
        Self { problems: vec![problem], exit: Exit::Broken }
    }
}

impl From<Vec<Problem>> for EarlyExit {
    fn from(problems: Vec<Problem>) -> Self {
        Self { problems, exit: Exit::Usage }
    }
}

impl From<Problem> for EarlyExit {
    fn from(problem: Problem) -> Self {
        vec![problem].into()
    }
}

impl From<Box<Problem>> for EarlyExit {
    fn from(problem: Box<Problem>) -> Self {
        (*problem).into()
    }
}
