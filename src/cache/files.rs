use std::{
    collections::HashMap,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Mutex,
    time::{SystemTime, UNIX_EPOCH},
};

use super::store::{Shelf, Store};
use crate::{
    digest::{Digest, Hasher},
    sync::lock,
};

/// Hashes files, and reads one again only when the kernel says that it has changed.
///
/// A digest is remembered under the file's path, inode, size, modification time and *change* time. A program can put
/// back the others, but not the last. Two writes within one tick of that clock would look alike, so a file that has
/// just changed is not remembered.
#[derive(Debug, Default)]
pub struct Files {
    memory: Mutex<KnownFiles>,
}

#[derive(Debug, Default)]
struct KnownFiles {
    /// From a stamp to the content's digest, and whether this run has used it.
    known: HashMap<Digest, (Digest, bool)>,
    grown: bool,
}

impl Files {
    /// With what earlier runs of `plan` have learnt.
    pub fn load(store: &Store, plan: &Path) -> Self {
        let bytes = store.read(Shelf::Memos, name(plan)).unwrap_or_default();
        let (digests, _) = bytes.as_chunks();
        let (pairs, _) = digests.as_chunks();
        let known = pairs.iter().map(|[stamp, content]| (Digest(*stamp), (Digest(*content), false))).collect();
        Self { memory: Mutex::new(KnownFiles { known, grown: false }) }
    }

    pub fn save(&self, store: &Store, plan: &Path) {
        /// Digests that this run did not use are kept for runs of other targets, until there are this many.
        const SPARE: usize = 100_000;
        let memory = lock(&self.memory);
        if !memory.grown {
            return store.touch(Shelf::Memos, name(plan));
        }
        let roomy = memory.known.values().filter(|(_, used)| !used).count() < SPARE;
        let kept = memory.known.iter().filter(|(_, (_, used))| *used || roomy);
        let digests: Vec<_> = kept.flat_map(|(stamp, (content, _))| [stamp.0, content.0]).collect();
        // Without it the next run is only slower.
        let _ = store.write(Shelf::Memos, name(plan), digests.as_flattened());
    }

    pub fn digest(&self, path: &Path) -> io::Result<Digest> {
        self.digest_with(path, &fs::metadata(path)?)
    }

    pub(super) fn digest_with(&self, path: &Path, metadata: &Metadata) -> io::Result<Digest> {
        let stamp = stamp(path, metadata);
        if let Some((content, used)) = lock(&self.memory).known.get_mut(&stamp) {
            *used = true;
            return Ok(*content);
        }
        let settled = has_settled(metadata);
        let file = fs::File::open(path)?;
        let content =
            Digest::of_reader(io::BufReader::with_capacity(metadata.len().clamp(512, 1 << 18) as usize, &file))?;
        // A file of /proc or /sys says that it is empty, and changes without its times doing so.
        if settled && metadata.blocks() > 0 && self::stamp(path, &file.metadata()?) == stamp {
            let mut memory = lock(&self.memory);
            memory.known.insert(stamp, (content, true));
            memory.grown = true;
        }
        Ok(content)
    }
}

fn name(plan: &Path) -> Digest {
    Digest::of([b"files/1 ", plan.as_os_str().as_encoded_bytes()].concat())
}

fn stamp(path: &Path, file: &Metadata) -> Digest {
    let mut hasher = Hasher::default();
    hasher.update([file.dev(), file.ino(), file.size()].map(u64::to_le_bytes).as_flattened());
    hasher.update(
        [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()].map(i64::to_le_bytes).as_flattened(),
    );
    hasher.update(path.as_os_str().as_encoded_bytes());
    hasher.finish()
}

/// Whether the file's clock has ticked since it changed. One that shows no fraction may tick every two seconds.
fn has_settled(file: &Metadata) -> bool {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let tick = if file.ctime_nsec() == 0 { 3.0 } else { 0.1 };
    now - (file.ctime() as f64 + file.ctime_nsec() as f64 / 1e9) > tick
}
