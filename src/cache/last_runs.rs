use std::path::Path;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::store::{CacheShelf, Store};
use crate::digest::Digest;

/// How each node of one plan last ran, by id.
///
/// It finds the ingredients to compare with when a key changes, and lets thousands of tasks be checked with one read.
pub struct LastRuns {
    name: Digest,
    nodes: HashMap<String, LastRun>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastRun {
    pub key: Digest,
    /// For a task that may be reused: the digest of its outputs, and when it made them, in seconds since 1970.
    made: Option<(Digest, i64)>,
}

impl LastRun {
    pub fn new(key: Digest, made: Option<(Digest, Timestamp)>) -> Self {
        Self { key, made: made.map(|(outputs, at)| (outputs, at.as_second())) }
    }

    pub fn made(&self) -> Option<(Digest, Timestamp)> {
        self.made.and_then(|(outputs, at)| Some((outputs, Timestamp::from_second(at).ok()?)))
    }
}

impl LastRuns {
    pub fn load(store: &Store, plan: &Path) -> Self {
        let name = Digest::of([b"journal/1 ", plan.as_os_str().as_encoded_bytes()].concat());
        let nodes = store.read(CacheShelf::Memos, name).and_then(|bytes| postcard::from_bytes(&bytes).ok());
        Self { name, nodes: nodes.unwrap_or_default() }
    }

    pub fn get(&self, id: &str) -> Option<LastRun> {
        self.nodes.get(id).copied()
    }

    /// Of two runs at once the later one's journal stays, which costs the other's nodes a look in the store.
    pub fn save(&self, store: &Store, changes: Vec<(String, LastRun)>) {
        if changes.is_empty() {
            return store.touch(CacheShelf::Memos, self.name);
        }
        let mut nodes = self.nodes.clone();
        nodes.extend(changes);
        if postcard::to_stdvec(&nodes).is_ok_and(|bytes| store.write(CacheShelf::Memos, self.name, &bytes).is_err()) {
            // An old journal could vouch for a task that has failed since.
            let _ = std::fs::remove_file(store.path(CacheShelf::Memos, self.name));
        }
    }
}
