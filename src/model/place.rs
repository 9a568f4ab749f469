use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

/// Where something was declared, for reports that point back at it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Relative to the working folder where possible, or `builtin:NAME`.
    pub file: String,
    pub line: usize,
}

/// A path that a plan names. Only how it was written counts as its meaning, so a checkout can move.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct PlanPath {
    pub written: String,
    /// Absolute.
    #[serde(skip)]
    pub full: PathBuf,
}

impl fmt::Display for PlanPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.written)
    }
}
