//! The parts of the sandbox's file system that can be written, as init reaches them from behind.

use std::{
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

pub struct WritableLayer {
    /// Where the agent sees it.
    pub at: &'static str,
    /// Its folder on the scratch space.
    pub written: OwnedFd,
    /// The host's folder that it started as.
    pub original: Option<OwnedFd>,
    /// In an overlay, `written` holds only what has changed, and a whiteout for what was removed.
    pub is_overlay: bool,
}

impl WritableLayer {
    /// Where the agent's `path` is kept, if it has been written.
    pub fn written(&self, path: &Path) -> PathBuf {
        self.behind(&self.written, path)
    }

    pub fn original(&self, path: &Path) -> Option<PathBuf> {
        Some(self.behind(self.original.as_ref()?, path))
    }

    /// Init works in a `/proc` that shows it, which the one at that path may not.
    fn behind(&self, top: &OwnedFd, path: &Path) -> PathBuf {
        Path::new(&format!("self/fd/{}/.", top.as_raw_fd())).join(path.strip_prefix(self.at).unwrap_or(path))
    }
}
