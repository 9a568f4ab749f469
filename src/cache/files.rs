use std::{
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::{
        LazyLock, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{SystemTime, UNIX_EPOCH},
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::store::{CacheShelf, Store};
use crate::{digest::Digest, sync::lock};

/// Hashes files, and reads one again only when the kernel says that it has changed.
///
/// A digest is remembered with the file's inode, size, modification time and *change* time. A program can put back the
/// others, but not the last. Two writes within one tick of that clock would look alike, so a file that has just changed
/// is not remembered.
#[derive(Debug, Default)]
pub struct Files {
    /// Where earlier runs left what they had learnt.
    memo: Option<(Store, Digest)>,
    earlier: OnceLock<HashMap<Box<[u8]>, Remembered>>,
    learnt: Mutex<HashMap<Box<[u8]>, KnownFile>>,
    /// Whether anything has run. Until then, a file that was found unchanged once is not looked at again.
    disturbed: AtomicBool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct KnownFile {
    stamp: FileStamp,
    content: Digest,
    /// Whether the plan names it by itself, and not through a folder or a glob.
    named: bool,
}

#[derive(Debug)]
struct Remembered {
    file: KnownFile,
    /// Whether this run has found it as it was.
    confirmed: AtomicBool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FileStamp {
    pub mode: u32,
    pub owner: u32,
    identity: (u64, u64),
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl FileStamp {
    pub fn of(file: &Metadata) -> Self {
        let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self {
            mode: file.mode(),
            owner: file.uid(),
            identity: (file.dev(), file.ino()),
            size: file.size(),
            modified,
            changed,
        }
    }
}

impl Files {
    /// With what earlier runs of `plan` have learnt, which is read when it is first needed.
    pub(super) fn of_plan(store: &Store, plan: &Path) -> Self {
        let name = Digest::of([b"files/2 ", plan.as_os_str().as_bytes()].concat());
        Self { memo: Some((store.clone(), name)), ..Self::default() }
    }

    fn earlier(&self) -> &HashMap<Box<[u8]>, Remembered> {
        self.earlier.get_or_init(|| {
            let bytes =
                self.memo.as_ref().and_then(|(store, name)| store.read(CacheShelf::Memos, *name)).unwrap_or_default();
            let files: Vec<(&[u8], KnownFile)> = postcard::from_bytes(&bytes).unwrap_or_default();
            files.into_iter().map(|(path, file)| (path.into(), Remembered { file, confirmed: false.into() })).collect()
        })
    }

    pub(super) fn save(&self) {
        /// Digests that this run did not use are kept for runs of other targets, until there are this many.
        const SPARE: usize = 100_000;
        let (Some((store, name)), learnt) = (&self.memo, lock(&self.learnt)) else { return };
        if learnt.is_empty() {
            return store.touch(CacheShelf::Memos, *name);
        }
        let roomy = self.earlier().values().filter(|old| !old.confirmed.load(Relaxed)).count() < SPARE;
        let kept = self
            .earlier()
            .iter()
            .filter(|(path, old)| (roomy || old.confirmed.load(Relaxed)) && !learnt.contains_key(*path));
        let files: Vec<_> = kept.map(|(path, old)| (path, &old.file)).chain(learnt.iter()).collect();
        // Without it the next run is only slower.
        let _ = postcard::to_stdvec(&files).map(|bytes| store.write(CacheShelf::Memos, *name, &bytes));
    }

    /// Looks at the files that the plan named last time, for as long as `wanted`, so that nobody has to wait for that.
    pub(super) fn look_ahead(&self, wanted: impl Fn() -> bool) {
        for (path, old) in self.earlier().iter().filter(|(_, old)| old.file.named).take_while(|_| wanted()) {
            old.confirm(Path::new(OsStr::from_bytes(path)));
        }
    }

    /// Call it before running anything that may write files.
    pub fn disturb(&self) {
        self.disturbed.store(true, Relaxed);
    }

    /// What is known of a regular file, if it is unchanged and nothing has run.
    pub(super) fn undisturbed(&self, path: &Path) -> Option<(FileStamp, Digest)> {
        let path = short(path);
        let old = self.earlier().get(path.as_os_str().as_bytes()).filter(|_| !self.disturbed.load(Relaxed))?;
        old.confirm(path).then_some((old.file.stamp, old.file.content))
    }

    pub fn digest(&self, path: &Path) -> io::Result<Digest> {
        self.digest_with(path, &fs::metadata(path)?, true)
    }

    pub(super) fn digest_with(&self, path: &Path, metadata: &Metadata, named: bool) -> io::Result<Digest> {
        let (stamp, name) = (FileStamp::of(metadata), short(path).as_os_str().as_bytes());
        if let Some(old) = self.earlier().get(name).filter(|old| old.file.stamp == stamp) {
            old.confirmed.store(true, Relaxed);
            return Ok(old.file.content);
        }
        if let Some(known) = lock(&self.learnt).get(name).filter(|known| known.stamp == stamp) {
            return Ok(known.content);
        }
        let settled = has_settled(metadata);
        let file = fs::File::open(path)?;
        let content =
            Digest::of_reader(io::BufReader::with_capacity(metadata.len().clamp(512, 1 << 18) as usize, &file))?;
        // A file of /proc or /sys says that it is empty, and changes without its times doing so.
        if settled && metadata.blocks() > 0 && FileStamp::of(&file.metadata()?) == stamp {
            lock(&self.learnt).insert(name.into(), KnownFile { stamp, content, named });
        }
        Ok(content)
    }
}

impl Remembered {
    fn confirm(&self, path: &Path) -> bool {
        if !self.confirmed.load(Relaxed) && fs::metadata(path).is_ok_and(|now| FileStamp::of(&now) == self.file.stamp) {
            self.confirmed.store(true, Relaxed);
        }
        self.confirmed.load(Relaxed)
    }
}

/// Relative to the working folder, if it lies there: the kernel looks up each name of a path.
fn short(path: &Path) -> &Path {
    static HERE: LazyLock<Option<PathBuf>> = LazyLock::new(|| Some(std::env::current_dir().ok()?.join("")));
    let rest = HERE.as_ref().and_then(|here| path.as_os_str().as_bytes().strip_prefix(here.as_os_str().as_bytes()));
    rest.filter(|rest| !matches!(rest, [] | [b'/', ..])).map_or(path, |rest| Path::new(OsStr::from_bytes(rest)))
}

/// Whether the file's clock has ticked since it changed. One that shows no fraction may tick every two seconds.
fn has_settled(file: &Metadata) -> bool {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let tick = if file.ctime_nsec() == 0 { 3.0 } else { 0.1 };
    now - (file.ctime() as f64 + file.ctime_nsec() as f64 / 1e9) > tick
}
