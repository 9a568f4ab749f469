//! The file that holds one [history](super::history): lines that are only ever added.
//!
//! A line is a *segment*, named by its checksum. So two copies of a history, here and in a shared cache, are joined by
//! giving each the segments that it lacks, and no run can overwrite what another has seen.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::PathBuf,
};

use bytes::Bytes;

use super::store::{CacheShelf, Store};
use crate::{
    digest::{Digest, Hasher},
    disk,
};

const FORMAT: &str = "gauntlet.history/1 ";
/// Stands for a body that later segments have made needless. Its name stays, so that it is not fetched again.
const DROPPED: &[u8] = b"-";

#[derive(Clone)]
pub struct Segment {
    pub id: Digest,
    /// One line of JSON. Empty if it was dropped.
    pub body: Bytes,
    /// A damaged line follows it, which may have overruled it.
    pub doubtful: bool,
}

impl Segment {
    pub fn new(history: Digest, body: Bytes) -> Self {
        let mut hasher = Hasher::default();
        hasher.update(history.0);
        hasher.update(&body);
        Self { id: hasher.finish(), body, doubtful: false }
    }

    fn parse(history: Digest, line: Bytes) -> Option<Self> {
        let (id, body) = line.strip_prefix(FORMAT.as_bytes())?.split_at_checked(64)?;
        let (id, body) = (std::str::from_utf8(id).ok()?.parse().ok()?, body.strip_prefix(b" ")?);
        match body {
            DROPPED => Some(Self { id, body: Bytes::new(), doubtful: false }),
            _ => Some(Self::new(history, line.slice_ref(body))).filter(|segment| segment.id == id),
        }
    }
}

/// Each begins on a line of its own, even after one that a full disk cut short.
fn lines(segments: &[Segment]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for Segment { id, body, .. } in segments {
        bytes.extend(format!("\n{FORMAT}{id} ").as_bytes());
        bytes.extend(if body.is_empty() { DROPPED } else { body });
    }
    bytes
}

pub struct SegmentFile {
    pub history: Digest,
    path: PathBuf,
}

impl SegmentFile {
    pub fn new(store: &Store, history: Digest) -> Self {
        Self { history, path: store.path(CacheShelf::Histories, history) }
    }

    pub fn read(&self) -> Vec<Segment> {
        let Ok(bytes) = fs::read(&self.path).map(Bytes::from) else { return Vec::new() };
        disk::touch(&self.path);
        let mut segments: Vec<Segment> = Vec::new();
        let mut sound_from = 0;
        for line in bytes.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            match Segment::parse(self.history, bytes.slice_ref(line)) {
                Some(segment) => segments.push(segment),
                None => sound_from = segments.len(),
            }
        }
        segments[..sound_from].iter_mut().for_each(|segment| segment.doubtful = true);
        segments
    }

    pub fn append(&self, segments: &[Segment]) -> io::Result<()> {
        self.locked()?.write_all(&lines(segments))
    }

    /// Drops the bodies of the segments that are `needless`.
    pub fn compact(&self, needless: impl Fn(Digest) -> bool) -> io::Result<()> {
        let _lock = self.locked()?;
        let mut segments = self.read();
        if segments.iter().any(|segment| segment.doubtful) {
            return Ok(());
        }
        segments.iter_mut().filter(|segment| needless(segment.id)).for_each(|segment| segment.body.clear());
        disk::write_atomically(&self.path, &lines(&segments))
    }

    pub fn remove(&self) {
        // If even this fails, the cache is read-only.
        let _ = fs::remove_file(&self.path);
    }

    fn locked(&self) -> io::Result<File> {
        let open = || File::options().append(true).create(true).open(&self.path);
        loop {
            let file =
                open().or_else(|_| self.path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| open()))?;
            file.lock()?;
            // Another run may have compacted it meanwhile, and what is added to the old file is lost.
            if file.metadata()?.nlink() > 0 {
                return Ok(file);
            }
        }
    }
}
