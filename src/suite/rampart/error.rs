use std::io;

use crate::suite::{bridge::BridgeError, pinned::InstallError, process::ProgramFailure};

/// Why a RAMPART suite cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum RampartError {
    /// Every cell of a run is told of the one attempt.
    #[error(transparent)]
    Install(#[from] std::sync::Arc<InstallError>),
    #[error("RAMPART is damaged: remove the cache's `runners` folder to install it again. Its Python {0}")]
    Damaged(ProgramFailure),
    #[error("cannot write RAMPART's temporary files: {0}. Set TMPDIR to a writable folder")]
    Scratch(io::Error),
    #[error("the suite's `python` must be Python 3.11 or later, with RAMPART, but `{name}` {cause}")]
    Unfit { name: String, cause: ProgramFailure },
    #[error("the suite's `python` must be Python 3.11 or later, with RAMPART, but `{0}` did not describe itself")]
    NotPython(String),
    #[error("cannot read the packages of the suite's `python`: {0}")]
    Packages(io::Error),
    #[error("cannot read the RAMPART suite `{path}`: {error}")]
    Unreadable { path: String, error: io::Error },
    #[error(transparent)]
    Bridge(#[from] BridgeError),
}
