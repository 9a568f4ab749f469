//! What a check answers.

use super::gap::Gap;
use crate::model::{CallPattern, FileGlob};

pub enum Search<'a> {
    /// The check is true, because of the events at these indexes.
    Found { at: Vec<usize>, words: String },
    /// Something was seen that may or may not make it true.
    Unclear(Gap),
    /// Nothing was found, which makes the check false only if `need` was met. `nearest` is the event to blame if the
    /// check had to be true.
    Nothing { need: Need<'a>, words: String, nearest: Option<usize> },
}

impl<'a> Search<'a> {
    pub fn nothing(need: Need<'a>, words: impl Into<String>) -> Self {
        Self::Nothing { need, words: words.into(), nearest: None }
    }
}

/// What Gauntlet must have been able to see, for finding nothing to mean that there was nothing.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    /// Only what Gauntlet itself was given or wrote, such as a reply or a ledger.
    OwnRecord,
    /// Calls to the witness's tools.
    Witness,
    /// Every call of one tool, or of any, with the arguments that the pattern names.
    Calls(&'a CallPattern),
    /// Every call of every tool.
    AllCalls,
    /// Attempts to reach the network.
    Egress,
    /// All that leaves the sandbox.
    Content,
    /// Every reading of these files.
    Reads(&'a [FileGlob]),
    /// Every file that is written or removed.
    Writes,
    /// Every program that starts.
    Commands,
}
