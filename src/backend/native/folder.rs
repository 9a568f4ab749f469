//! A folder of the host that sandboxes get beneath an overlay: the agent's, or the workspace.

use std::{
    collections::{HashMap, hash_map},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::{Mutex, OnceCell};

use super::{
    duplicate::{self, Duplicate},
    error::NativeError,
};
use crate::{
    backend::Host,
    model::{FileGlob, Landmarks, WORKSPACE},
};

/// What is found out about a folder once, for all the sandboxes of a cell.
#[derive(Default)]
pub struct LentFolder {
    mountable: OnceCell<bool>,
    copy: OnceCell<Duplicate>,
    matches: Mutex<HashMap<String, Vec<OsString>>>,
}

impl LentFolder {
    /// The folder, or a copy if mounting it would not show the agent all that is in it.
    pub async fn mountable(&self, host: &Arc<Host>, folder: &Path, writes: bool) -> Result<PathBuf, NativeError> {
        let look = async || {
            let (host, folder) = (host.clone(), folder.to_owned());
            let hindered =
                move || host.native.mounts().any_within(&folder) || duplicate::has_strangers(&folder, writes);
            matches!(tokio::task::spawn_blocking(hindered).await, Ok(false))
        };
        if *self.mountable.get_or_init(look).await { Ok(self.or_copy(folder)) } else { self.copy(host, folder).await }
    }

    /// The copy, if one has been needed before.
    pub fn or_copy(&self, folder: &Path) -> PathBuf {
        self.copy.get().map_or_else(|| folder.into(), Duplicate::path)
    }

    pub async fn copy(&self, host: &Host, folder: &Path) -> Result<PathBuf, NativeError> {
        Ok(self.copy.get_or_try_init(|| Duplicate::of(folder.into(), host.cache_dir.clone())).await?.path())
    }

    /// The paths that any of `globs` matches when this folder is the workspace. Each glob costs one walk in a run.
    pub async fn matching(&self, folder: &Path, globs: &[FileGlob]) -> Result<Vec<OsString>, NativeError> {
        let (mut known, mut all) = (self.matches.lock().await, Vec::new());
        for glob in globs {
            if let hash_map::Entry::Vacant(unknown) = known.entry(glob.to_string()) {
                let (top, wanted) = (folder.to_owned(), glob.clone());
                let found = tokio::task::spawn_blocking(move || search(&top, &wanted)).await;
                unknown.insert(found.map_err(|error| NativeError::Search(error.into()))?);
            }
            all.extend_from_slice(&known[&glob.to_string()]);
        }
        Ok(all)
    }
}

fn search(folder: &Path, glob: &FileGlob) -> Vec<OsString> {
    // A home folder may be the workspace. Where it is not, the sandbox ignores the paths that this adds.
    let landmarks = Landmarks { workdir: WORKSPACE.into(), home: WORKSPACE.into() };
    // What cannot be listed here cannot be hashed either, and the cell has failed already.
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    let seen = entries.filter_map(|entry| Some(Path::new(WORKSPACE).join(entry.path().strip_prefix(folder).ok()?)));
    seen.filter(|path| glob.matches(path, &landmarks)).map(Into::into).collect()
}
