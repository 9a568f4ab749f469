//! What a sandbox tells Gauntlet over its lifeline.

use serde::{Deserialize, Serialize};

use super::{error::JailError, spec::Started};

#[derive(Debug, Serialize, Deserialize)]
pub enum JailReport {
    Started(Started),
    Failed(JailError),
    /// How the agent ended, as in "exited with code 1".
    Ended(String),
}
