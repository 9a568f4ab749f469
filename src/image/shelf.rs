//! The store's folder, which any number of runs share, and any of which may be killed.
//!
//! An entry is made in `partial/` under an exclusive lock and moves to `ready/` in one step, so what is in `ready/` is
//! whole. Its users hold a shared lock, which keeps the garbage collector away. The kernel drops the locks of a dead
//! process, so a partial entry that can be locked is debris.

use std::{
    collections::HashSet,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::fs::{FlockOperation, flock};

use super::{document, error::ImageError, tree};
use crate::{
    digest::Digest,
    disk::{self, touch, write_atomically},
};

const AREAS: [&str; 3] = ["ready", "partial", "locks"];

/// The kinds of entry. Each is named by a digest.
#[derive(Clone, Copy)]
pub enum ShelfEntry {
    /// A manifest, a configuration or a layer, as a registry serves it.
    Blob(Digest),
    /// An unpacked stack of layers.
    Root(Digest),
    /// The plain form of a compressed archive.
    Archive(Digest),
    /// What a tag last stood for.
    Tag(Digest),
    /// An image on its way into the Docker daemon. It never becomes ready.
    Load(Digest),
}

impl ShelfEntry {
    fn name(self) -> String {
        match self {
            Self::Blob(digest) => format!("blob-{digest}"),
            Self::Root(digest) => format!("root-{digest}"),
            Self::Archive(digest) => format!("archive-{digest}"),
            Self::Tag(digest) => format!("tag-{digest}"),
            Self::Load(digest) => format!("load-{digest}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Shelf {
    dir: PathBuf,
}

pub enum Found {
    Ready(Held),
    Missing(ShelfClaim),
}

/// A whole entry, which stays while this lives.
#[derive(Debug)]
pub struct Held {
    pub path: PathBuf,
    _lock: File,
}

/// The sole right to make an entry. Dropping it removes what was made so far.
pub struct ShelfClaim {
    /// Where to make it.
    pub path: PathBuf,
    ready: PathBuf,
    lock_path: PathBuf,
    lock: Option<File>,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Footprint {
    /// Unpacked images, and the bases that they share.
    pub images: u64,
    pub bytes: u64,
}

impl Shelf {
    pub fn new(cache_dir: &Path) -> Self {
        Self { dir: cache_dir.join("images/v1") }
    }

    /// The entry, or the right to make it. Waits while someone else is making it.
    pub async fn find(&self, entry: ShelfEntry) -> Result<Found, ImageError> {
        self.create()?;
        // It polls because a maker keeps a shared lock afterwards, behind which an exclusive wait would never end.
        loop {
            if let Some(held) = self.hold(entry)? {
                return Ok(Found::Ready(held));
            }
            if let Some(claim) = self.claim(&entry.name())?.filter(|claim| !claim.ready.exists()) {
                return Ok(Found::Missing(claim));
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// The entry, if it is ready.
    pub fn hold(&self, entry: ShelfEntry) -> io::Result<Option<Held>> {
        let path = self.path("ready", &entry.name());
        if !path.exists() {
            return Ok(None);
        }
        let lock = self.lock(&entry.name(), FlockOperation::NonBlockingLockShared)?;
        Ok(lock.filter(|_| touch(&path)).map(|lock| Held { path, _lock: lock }))
    }

    /// Drops a file that has turned out to be damaged.
    pub fn evict(&self, entry: ShelfEntry) -> io::Result<()> {
        disk::remove(&self.path("ready", &entry.name()))
    }

    /// Reads a small entry, which needs no lock.
    pub fn read(&self, entry: ShelfEntry) -> Option<Vec<u8>> {
        let path = self.path("ready", &entry.name());
        let small = path.metadata().is_ok_and(|found| found.len() <= document::SIZE);
        (small && touch(&path)).then(|| fs::read(path).ok()).flatten()
    }

    /// Keeps a small entry if it can: one that is missing is fetched again.
    pub fn write(&self, entry: ShelfEntry, bytes: &[u8]) {
        if self.create().is_ok() {
            let _ = write_atomically(&self.path("ready", &entry.name()), bytes);
        }
    }

    /// A file without a name, which goes when it is closed.
    pub fn scratch(&self) -> Result<File, ImageError> {
        self.create()?;
        Ok(tempfile::tempfile_in(self.dir.join("partial"))?)
    }

    /// Removes what killed runs left. What cannot be removed now is for the next run.
    pub fn sweep(&self) {
        for name in self.names("partial").unwrap_or_default() {
            drop(self.claim(&name));
        }
    }

    pub fn collect_garbage(&self, unused_for: Duration) -> io::Result<u64> {
        let before = self.usage()?.bytes;
        let names: HashSet<_> =
            AREAS.iter().map(|area| self.names(area)).collect::<io::Result<Vec<_>>>()?.concat().into_iter().collect();
        for name in names {
            let Some(claim) = self.claim(&name)? else { continue };
            let used = fs::symlink_metadata(&claim.ready).and_then(|found| found.modified());
            if used.is_ok_and(|used| used.elapsed().unwrap_or_default() >= unused_for) {
                // Out of `ready/` first, in case this is killed halfway.
                disk::if_present(fs::rename(&claim.ready, &claim.path))?;
                disk::remove(&claim.path)?;
            }
        }
        Ok(before.saturating_sub(self.usage()?.bytes))
    }

    pub fn usage(&self) -> io::Result<Footprint> {
        let images = self.names("ready")?.iter().filter(|name| name.starts_with("root-")).count() as u64;
        let mut seen = HashSet::new();
        Ok(Footprint { images, bytes: AREAS.iter().map(|area| tree::size(&self.dir.join(area), &mut seen)).sum() })
    }

    fn create(&self) -> Result<(), ImageError> {
        // Unpacked files are readable by anyone, so it is these folders that keep a private image private.
        let create = |area| DirBuilder::new().recursive(true).mode(0o700).create(self.dir.join(area));
        let made = self.dir.ancestors().nth(2).map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| AREAS.into_iter().try_for_each(create))
            .map_err(|error| ImageError::Unwritable { dir: self.dir.clone(), error: error.into() })
    }

    fn path(&self, area: &str, name: &str) -> PathBuf {
        self.dir.join(area).join(name)
    }

    fn names(&self, area: &str) -> io::Result<Vec<String>> {
        let entries = disk::if_present(fs::read_dir(self.dir.join(area)))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn claim(&self, name: &str) -> io::Result<Option<ShelfClaim>> {
        let Some(lock) = self.lock(name, FlockOperation::NonBlockingLockExclusive)? else { return Ok(None) };
        let [ready, path, lock_path] = AREAS.map(|area| self.path(area, name));
        disk::remove(&path)?;
        Ok(Some(ShelfClaim { path, ready, lock_path, lock: Some(lock) }))
    }

    fn lock(&self, name: &str, how: FlockOperation) -> io::Result<Option<File>> {
        let file = File::options().read(true).append(true).create(true).open(self.path("locks", name))?;
        match flock(&file, how) {
            Err(rustix::io::Errno::WOULDBLOCK) => Ok(None),
            Err(error) => Err(error.into()),
            // Its last holder may have removed the file since it was opened, and a lock on that guards nothing.
            Ok(()) => Ok((file.metadata()?.nlink() > 0).then_some(file)),
        }
    }
}

impl ShelfClaim {
    pub fn publish(mut self) -> io::Result<Held> {
        fs::rename(&self.path, &self.ready)?;
        let lock = self.lock.take().expect("a claim has its lock until it is published");
        flock(&lock, FlockOperation::LockShared)?;
        Ok(Held { path: self.ready.clone(), _lock: lock })
    }
}

impl Drop for ShelfClaim {
    fn drop(&mut self) {
        if self.lock.is_some() {
            // What cannot be removed now is swept by a later run.
            let _ = disk::remove(&self.path);
            let _ = fs::remove_file(&self.lock_path);
        }
    }
}
