//! The cache folder. Files appear whole or not at all, so runs share it without a lock.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{entry::CacheEntry, listing::Listing};
use crate::{
    digest::{Digest, Hasher},
    disk,
};

/// What keys call Gauntlet's version.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("GAUNTLET_SOURCE"));
const FORMAT: &str = "gauntlet.cache/1";

#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CacheShelf {
    /// What each task made, and a summary of each cell.
    Results,
    /// The trials of each cell.
    Histories,
    /// What only saves time: parsed plans, the digests and lists of files, each plan's journal.
    Memos,
    /// The last report of each working folder.
    Reports,
}

/// A file in the store.
#[derive(Debug)]
pub struct Item {
    pub path: PathBuf,
    /// `None` for a file that is still being written, or that a killed run left.
    pub key: Option<Digest>,
    pub bytes: u64,
    pub idle: Duration,
}

impl CacheShelf {
    /// The most valuable first.
    pub const ALL: [Self; 4] = [Self::Histories, Self::Results, Self::Memos, Self::Reports];
}

impl Store {
    pub fn new(cache_dir: &Path) -> Self {
        Self { root: cache_dir.join("v1") }
    }

    pub fn path(&self, shelf: CacheShelf, key: Digest) -> PathBuf {
        self.dir(shelf).join(key.to_string())
    }

    fn dir(&self, shelf: CacheShelf) -> PathBuf {
        self.root.join(match shelf {
            CacheShelf::Results => "results",
            CacheShelf::Histories => "histories",
            CacheShelf::Memos => "memos",
            CacheShelf::Reports => "reports",
        })
    }

    /// A damaged entry is a miss.
    pub fn peek(&self, key: Digest) -> Option<CacheEntry> {
        CacheEntry::from_bytes(key, &self.read(CacheShelf::Results, key)?)
    }

    /// Like [`Store::peek`], and counts as a use.
    pub fn get(&self, key: Digest) -> Option<CacheEntry> {
        self.peek(key).inspect(|_| self.touch(CacheShelf::Results, key))
    }

    pub fn put(&self, entry: &CacheEntry) -> io::Result<()> {
        for listing in entry.ingredients().listings() {
            if !disk::touch(&self.path(CacheShelf::Memos, listing.digest)) {
                self.write(
                    CacheShelf::Memos,
                    listing.digest,
                    &postcard::to_stdvec(listing).map_err(io::Error::other)?,
                )?;
            }
        }
        self.write(CacheShelf::Results, entry.ingredients().key(), &entry.to_bytes())
    }

    /// The files that an entry holds under one digest.
    pub fn listing(&self, digest: Digest) -> Option<Listing> {
        postcard::from_bytes(&self.read(CacheShelf::Memos, digest)?).ok()
    }

    pub fn forget(&self, key: Digest) {
        // Most often there is none.
        let _ = fs::remove_file(self.path(CacheShelf::Results, key));
    }

    pub(super) fn read(&self, shelf: CacheShelf, key: Digest) -> Option<Vec<u8>> {
        let mut bytes = fs::read(self.path(shelf, key)).ok()?;
        let body = memchr::memchr(b'\n', &bytes)? + 1;
        (bytes[..body] == *seal(key, &bytes[body..]).as_bytes()).then(|| bytes.drain(..body).count())?;
        Some(bytes)
    }

    pub(super) fn write(&self, shelf: CacheShelf, key: Digest, body: &[u8]) -> io::Result<()> {
        disk::write_atomically(&self.path(shelf, key), &[seal(key, body).as_bytes(), body].concat())
    }

    pub(super) fn touch(&self, shelf: CacheShelf, key: Digest) {
        disk::touch(&self.path(shelf, key));
    }

    /// Gauntlet's own files on a shelf, most recently used first.
    pub fn items(&self, shelf: CacheShelf) -> io::Result<Vec<Item>> {
        let listing = disk::if_present(fs::read_dir(self.dir(shelf)))?.into_iter().flatten();
        let item = |entry: fs::DirEntry| {
            let (name, metadata) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            let (key, idle) = (name.parse().ok(), metadata.modified().ok()?.elapsed().unwrap_or_default());
            (key.is_some() || name.starts_with(".tmp-")).then(|| Item {
                path: entry.path(),
                key,
                bytes: metadata.len(),
                idle,
            })
        };
        let mut items: Vec<_> = listing.flatten().filter_map(item).collect();
        items.sort_by_key(|item| item.idle);
        Ok(items)
    }

    /// Removes what runs that were killed left half written.
    pub fn sweep(&self) {
        const NO_WRITE_TAKES: Duration = Duration::from_secs(60);
        for entry in
            CacheShelf::ALL.into_iter().filter_map(|shelf| fs::read_dir(self.dir(shelf)).ok()).flatten().flatten()
        {
            let idle = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if entry.file_name().as_encoded_bytes().starts_with(b".tmp-") && idle() > Some(NO_WRITE_TAKES) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// A file's first line: its format, and a checksum that also ties it to its name.
fn seal(key: Digest, body: &[u8]) -> String {
    let mut hasher = Hasher::default();
    hasher.update(key.0);
    hasher.update(body);
    format!("{FORMAT} {}\n", hasher.finish())
}
