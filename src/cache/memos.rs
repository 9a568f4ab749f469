use std::{
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    files::Files,
    last_runs::{LastRun, LastRuns},
    store::{BUILD, CacheShelf, Store},
};
use crate::{digest::Digest, plan::Memo};

/// What earlier runs of one plan left that only saves time.
pub struct PlanMemos {
    pub files: Arc<Files>,
    store: Store,
    plan: PathBuf,
    last_runs: OnceLock<LastRuns>,
    /// Whether the plan is still being read, so that a core is idle.
    reading: AtomicBool,
}

impl PlanMemos {
    /// With `force`, every file is read again.
    pub fn new(cache_dir: &Path, plan: &Path, force: bool) -> Arc<Self> {
        let (store, plan) = (Store::new(cache_dir), std::path::absolute(plan).unwrap_or_default());
        let files = if force { Files::default() } else { Files::of_plan(&store, &plan) };
        Arc::new(Self { files: files.into(), store, plan, last_runs: OnceLock::new(), reading: false.into() })
    }

    /// Runs `read_plan`, while another core loads the memos and looks at the files that they name.
    pub fn while_reading<T>(self: &Arc<Self>, read_plan: impl FnOnce() -> T) -> T {
        self.reading.store(true, Relaxed);
        let memos = self.clone();
        rayon::spawn(move || {
            memos.last_runs();
            memos.files.look_ahead(|| memos.reading.load(Relaxed));
        });
        let plan = read_plan();
        self.reading.store(false, Relaxed);
        plan
    }

    /// What is kept under `name` for this plan. Without it a run is only slower.
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&self.store.read(CacheShelf::Memos, self.note_key(name))?).ok()
    }

    pub fn keep_note(&self, name: &str, value: &impl Serialize) {
        let _ = serde_json::to_vec(value).map(|json| self.store.write(CacheShelf::Memos, self.note_key(name), &json));
    }

    fn note_key(&self, name: &str) -> Digest {
        Digest::of([name.as_bytes(), b" ", self.plan.as_os_str().as_encoded_bytes()].concat())
    }

    pub fn last_runs(&self) -> &LastRuns {
        self.last_runs.get_or_init(|| LastRuns::load(&self.store, &self.plan))
    }

    pub fn save(&self, changes: Vec<(String, LastRun)>) {
        if !changes.is_empty() {
            self.store.sweep();
        }
        self.last_runs().save(&self.store, changes);
        self.files.save();
    }
}

/// What one build has parsed is not given to another.
impl Memo for PlanMemos {
    fn recall(&self, key: Digest) -> Option<Vec<u8>> {
        let key = Digest::of_value(&(BUILD, key));
        self.store.read(CacheShelf::Memos, key).inspect(|_| self.store.touch(CacheShelf::Memos, key))
    }

    fn keep(&self, key: Digest, bytes: &[u8]) {
        // Without it the next run is only slower.
        let _ = self.store.write(CacheShelf::Memos, Digest::of_value(&(BUILD, key)), bytes);
    }

    fn exists(&self, path: &Path) -> bool {
        self.files.undisturbed(path).is_some() || path.exists()
    }
}
