use std::{io, ops::Range};

use crate::suite::{bridge::BridgeError, process::ProgramFailure};

/// The interpreters for which every pinned package has a wheel.
pub const MINOR_VERSIONS: Range<u8> = 11..14;

/// Why RAMPART cannot be installed.
#[derive(Debug, thiserror::Error)]
pub enum RampartInstallError {
    #[error(
        "RAMPART is not installed yet, and --offline forbids fetching it: run once without --offline, or name a \
         Python that has it with `python \"…\"` in the suite"
    )]
    Offline,
    #[error("cannot install RAMPART: {0}. Set GAUNTLET_RUNNERS_DIR to a writable folder with 1 GB free")]
    Unwritable(#[from] io::Error),
    #[error(
        "cannot install RAMPART: PATH has neither uv nor a Python from 3.{} to 3.{}. Install one of them",
        MINOR_VERSIONS.start,
        MINOR_VERSIONS.end - 1
    )]
    NoInstaller,
    #[error(
        "cannot install RAMPART. Check that PyPI or your index can be reached, or name a Python that has it with \
         `python \"…\"` in the suite. The step that failed: {step} {cause}"
    )]
    Step { step: &'static str, cause: ProgramFailure },
}

/// Why a RAMPART suite cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum RampartError {
    /// Every cell of a run is told of the one attempt.
    #[error(transparent)]
    Install(#[from] std::sync::Arc<RampartInstallError>),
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
