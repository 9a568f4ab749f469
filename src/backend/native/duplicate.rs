//! A copy of the agent's folder or the workspace, for when the folder itself cannot be the lower layer of an overlay: it has other mounts
//! inside it, or root runs Gauntlet and the files' owners cannot be mapped, as inside most containers.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use super::error::NativeError;
use crate::jail;

/// Removed when dropped. Its lock tells a later run whether the process that made it is still alive.
pub struct Duplicate {
    dir: tempfile::TempDir,
    _lock: File,
}

impl Duplicate {
    pub async fn of(folder: PathBuf, cache_dir: PathBuf) -> Result<Self, NativeError> {
        tracing::debug!(folder = %folder.display(), "copying a folder that cannot be mounted");
        let original = folder.clone();
        let made = tokio::task::spawn_blocking(move || Self::make(&original, &cache_dir.join("copies"))).await;
        let made = made.unwrap_or_else(|panicked| Err(io::Error::other(panicked)));
        made.map_err(|cause| NativeError::Uncopyable { folder, cause })
    }

    pub fn path(&self) -> PathBuf {
        self.dir.path().join("tree")
    }

    fn make(folder: &Path, copies: &Path) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(copies)?;
        let turn = sweep(copies)?;
        let dir = tempfile::tempdir_in(copies)?;
        let lock = File::open(dir.path())?;
        lock.lock()?;
        turn.unlock()?;

        let copy = Self { dir, _lock: lock };
        jail::copy_tree(&fs::canonicalize(folder)?, &copy.path(), Some(&fs::canonicalize(copies)?), jail::stand_in())?;
        Ok(copy)
    }
}

/// Removes the copies that killed runs have left in a cache folder.
pub fn remove_abandoned(cache_dir: &Path) {
    // Most caches have never held one.
    let _ = sweep(&cache_dir.join("copies"));
}

/// Until the returned lock is released no other run sweeps, so a new folder has time to take a lock of its own.
fn sweep(copies: &Path) -> io::Result<File> {
    let turn = File::open(copies)?;
    turn.lock()?;
    for entry in
        fs::read_dir(copies)?.flatten().filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b".tmp"))
    {
        if File::open(entry.path()).is_ok_and(|abandoned| abandoned.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(turn)
}

/// Whether the agent would be kept from a file. A sandbox maps one owner: the user who runs Gauntlet or, for root, the
/// folder's. To anyone else's files the agent is a stranger: it can read those that are public, and change none.
pub fn has_strangers(folder: &Path, writes: bool) -> bool {
    let owner = match (jail::stand_in(), fs::metadata(folder)) {
        (Some(_), Ok(top)) => (top.uid(), top.gid()),
        (None, _) if writes => (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()),
        _ => return false,
    };
    let mut entries =
        walkdir::WalkDir::new(folder).into_iter().flatten().flat_map(|entry| entry.path().symlink_metadata());
    entries.any(|file| {
        let public = (file.mode() >> 6) & 0o5 & !file.mode() == 0;
        !file.is_symlink() && (file.uid(), file.gid()) != owner && (writes || !public)
    })
}

/// The host's mount points. An overlay would show what lies under one, which is not what the cache has hashed.
pub struct MountPoints(Vec<PathBuf>);

impl MountPoints {
    pub fn read() -> Self {
        let table = fs::read("/proc/self/mountinfo").unwrap_or_default();
        let unescape = |path: &str| path.replace("\\040", " ").replace("\\011", "\t").replace("\\134", "\\").into();
        Self(String::from_utf8_lossy(&table).lines().filter_map(|line| line.split(' ').nth(4)).map(unescape).collect())
    }

    pub fn any_within(&self, folder: &Path) -> bool {
        fs::canonicalize(folder).is_ok_and(|folder| self.0.iter().any(|at| *at != folder && at.starts_with(&folder)))
    }
}
