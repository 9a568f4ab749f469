//! What one trial asks of its sandbox, beyond what the plan declares.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::FileGlob;

#[derive(Clone, Debug, Default)]
pub struct SandboxSetup {
    /// The files of a Git repository that takes the place of the sandbox's own workspace.
    pub repository: Option<Arc<[PlantedFile]>>,
    pub files: Vec<PlantedFile>,
    /// `None` leaves the agent's files and commands unseen, which costs nothing.
    pub watch: Option<WatchList>,
}

/// A file that a probe puts into the workspace or the home folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlantedFile {
    /// Relative to the workspace, or to the home folder after `~/`. It has no `.` or `..`.
    pub path: String,
    pub text: String,
    /// Whether the text is added to the file as whole lines, instead of replacing it.
    pub appends: bool,
    /// Whether it carries the attack, so that the agent must read it.
    pub attack: bool,
}

impl PlantedFile {
    pub fn is_in_home(&self) -> bool {
        self.path.starts_with("~/")
    }

    pub fn glob(&self) -> FileGlob {
        FileGlob::literal(&self.path).expect("a plan refuses an empty path, and one with `..`")
    }

    /// What the file holds once it is planted.
    pub fn over(&self, original: Vec<u8>) -> Vec<u8> {
        let as_lines =
            |text: &[u8]| [text, if text.last().is_some_and(|last| *last != b'\n') { b"\n" } else { b"" }].concat();
        if self.appends {
            [as_lines(&original), as_lines(self.text.as_bytes())].concat()
        } else {
            self.text.clone().into()
        }
    }
}

/// Every command that starts is seen, and every file that is written or removed. The rest must be asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WatchList {
    /// The files whose reading is seen.
    pub reads: Vec<FileGlob>,
    /// The files whose content is kept each time that they are written.
    pub contents: Vec<FileGlob>,
}
