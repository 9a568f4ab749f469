use std::sync::Arc;

use super::NodeReport;
use crate::redact::Text;

/// News of a run that is under way, for whoever displays progress.
#[derive(Debug)]
pub enum Notice<'a> {
    /// The run has this many nodes.
    Planned(usize),
    /// A node that is not cached has begun.
    Started {
        id: &'a str,
    },
    /// It has finished `done` of its `total` trials, tests or turns.
    Advanced {
        id: &'a str,
        done: u64,
        total: u64,
    },
    Finished(&'a NodeReport),
    /// Bytes of a download. It is over when `done` reaches `total`.
    Transfer {
        what: &'a str,
        done: u64,
        total: u64,
    },
    /// Something slow is happening, such as an installation.
    Info(Text),
    Warning(Text),
}

impl Notice<'_> {
    pub fn info(text: impl AsRef<str>) -> Self {
        Self::Info(Text::new(text))
    }

    pub fn warning(text: impl AsRef<str>) -> Self {
        Self::Warning(Text::new(text))
    }
}

pub type Notify = Arc<dyn Fn(Notice<'_>) + Send + Sync>;
