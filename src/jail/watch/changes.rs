//! Which files have been written or removed.
//!
//! inotify says only where to look. What is reported is the difference between the scratch space and what was last seen
//! of it. An overlay keeps nothing there but what has changed, so the work does not grow with the folder beneath.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    ops::Bound,
    os::{
        fd::BorrowedFd,
        unix::fs::{FileTypeExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use rustix::fs::inotify::{self, ReadFlags, WatchFlags};

use crate::{
    disk,
    jail::{layer::WritableLayer, spec::Spec},
};

/// The most bytes of paths that are remembered.
const MOST_PATH_BYTES: usize = 64 << 20;

const NAMES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
const CONTENTS: WatchFlags = WatchFlags::CLOSE_WRITE.union(WatchFlags::ATTRIB);
const FOLDER: WatchFlags = WatchFlags::ONLYDIR.union(WatchFlags::DONT_FOLLOW).union(WatchFlags::EXCL_UNLINK);

/// Other file systems cover these folders of an image.
const MOUNT_POINTS: [&str; 3] = ["/dev", "/proc", Spec::PACKAGES];

/// A path as the agent sees it, and the index of its layer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LayerPath {
    pub layer: usize,
    pub path: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileChange {
    Written,
    Removed,
}

#[derive(Clone, Copy, PartialEq)]
enum Trace {
    Whiteout,
    Folder { inode: u64 },
    File { inode: u64, size: u64, changed: (i64, i64) },
}

pub struct ChangeLog<'a> {
    layers: &'a [WritableLayer],
    folders: HashMap<i32, LayerPath>,
    known: BTreeMap<LayerPath, Trace>,
    path_bytes: usize,
    /// The name under which each file was first seen, for when it is written through a hard link.
    first_names: HashMap<u64, LayerPath>,
    /// Where to look next, and whether it is certain to have been touched.
    suspects: Vec<(LayerPath, bool)>,
}

impl<'a> ChangeLog<'a> {
    pub fn new(layers: &'a [WritableLayer]) -> Self {
        let tops = layers.iter().enumerate().map(|(layer, top)| (LayerPath { layer, path: top.at.into() }, false));
        let (folders, known, first_names) = Default::default();
        Self { layers, folders, known, path_bytes: 0, first_names, suspects: tops.collect() }
    }

    pub fn hear(&mut self, watch: i32, flags: ReadFlags, name: Option<&OsStr>) {
        if flags.contains(ReadFlags::IGNORED) {
            self.folders.remove(&watch);
        } else if let Some((folder, name)) = self.folders.get(&watch).zip(name) {
            self.suspects.push((LayerPath { layer: folder.layer, path: folder.path.join(name) }, true));
        }
    }

    /// A file that is still open may have changed with no word from inotify.
    pub fn suspect_all_files(&mut self) {
        let files = self.known.iter().filter(|(_, trace)| matches!(trace, Trace::File { .. }));
        self.suspects.extend(files.map(|(at, _)| (at.clone(), false)));
    }

    /// Looks at each suspect, and adds what has changed to `found`.
    pub fn examine(&mut self, inotify: BorrowedFd<'_>, found: &mut Vec<(LayerPath, FileChange)>) -> io::Result<()> {
        self.suspects.dedup();
        self.suspects.reverse();
        let mut outcome = Ok(());
        while let Some((at, touched)) = self.suspects.pop() {
            outcome = outcome.and(self.compare(inotify, at, touched, found));
        }
        outcome
    }

    fn compare(
        &mut self,
        inotify: BorrowedFd<'_>,
        at: LayerPath,
        touched: bool,
        found: &mut Vec<(LayerPath, FileChange)>,
    ) -> io::Result<()> {
        let layer = &self.layers[at.layer];
        let metadata = match fs::symlink_metadata(layer.written(&at.path)) {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => None,
            other => disk::if_present(other)?,
        };
        let (before, now) = (self.known.get(&at).copied(), metadata.as_ref().map(Trace::of));
        if before == now && !(touched && matches!(now, Some(Trace::File { .. }))) {
            return Ok(());
        }
        self.remember(&at, now)?;
        if matches!(before, Some(Trace::Folder { .. })) {
            let within = self.known.range((Bound::Excluded(&at), Bound::Unbounded)).map(|(inner, _)| inner);
            let within = within.take_while(|inner| inner.layer == at.layer && inner.path.starts_with(&at.path));
            let children = within.filter(|inner| inner.path.parent() == Some(&at.path));
            self.suspects.extend(children.map(|child| (child.clone(), false)));
        }
        match now {
            None if before == Some(Trace::Whiteout) => {}
            None | Some(Trace::Whiteout) => found.push((at, FileChange::Removed)),
            Some(Trace::Folder { .. }) => {
                // An overlay copies a folder up when anything in it is about to change.
                let copied_up = before.is_none() && layer.original(&at.path).is_some_and(|path| path.is_dir());
                found.extend((!copied_up).then(|| (at.clone(), FileChange::Written)));
                self.enter(inotify, at)?;
            }
            Some(Trace::File { inode, .. }) => {
                let first = self.first_names.entry(inode).or_insert_with(|| at.clone());
                if !matches!(self.known.get(first), Some(Trace::File { inode: same, .. }) if *same == inode) {
                    *first = at.clone();
                } else if *first != at {
                    self.suspects.push((first.clone(), false));
                }
                found.push((at, FileChange::Written));
            }
        }
        Ok(())
    }

    fn remember(&mut self, at: &LayerPath, trace: Option<Trace>) -> io::Result<()> {
        if self.path_bytes > MOST_PATH_BYTES {
            return Err(io::Error::other("the agent made more files than can be followed"));
        }
        let before = match trace {
            Some(trace) => self.known.insert(at.clone(), trace),
            None => self.known.remove(at),
        };
        if let Some(Trace::File { inode, .. }) = before.filter(|_| trace.is_none())
            && self.first_names.get(&inode) == Some(at)
        {
            self.first_names.remove(&inode);
        }
        self.path_bytes += if before.is_none() { at.path.as_os_str().len() + size_of::<LayerPath>() } else { 0 };
        Ok(())
    }

    /// Watches a folder, and only then lists it, so that nothing can be added unseen in between.
    fn enter(&mut self, inotify: BorrowedFd<'_>, at: LayerPath) -> io::Result<()> {
        let layer = &self.layers[at.layer];
        let mut others =
            self.layers.iter().map(|other| other.at).filter(|other| *other != layer.at).chain(MOUNT_POINTS);
        if others.any(|other| at.path == Path::new(other)) {
            return Ok(());
        }
        let written = layer.written(&at.path);
        // Only the overlay hears of a write, and only the folder behind it hears of a copy-up.
        let watches = match layer.is_overlay {
            true => &[(&written, NAMES), (&at.path, NAMES | CONTENTS)][..],
            false => &[(&written, NAMES | CONTENTS)][..],
        };
        for (path, events) in watches {
            self.folders.insert(inotify::add_watch(inotify, *path, *events | FOLDER)?, at.clone());
        }
        for entry in fs::read_dir(&written)? {
            self.suspects.push((LayerPath { layer: at.layer, path: at.path.join(entry?.file_name()) }, false));
        }
        Ok(())
    }
}

impl Trace {
    fn of(metadata: &Metadata) -> Self {
        match metadata.file_type() {
            kind if kind.is_char_device() => Self::Whiteout,
            kind if kind.is_dir() => Self::Folder { inode: metadata.ino() },
            _ => Self::File {
                inode: metadata.ino(),
                size: metadata.size(),
                changed: (metadata.ctime(), metadata.ctime_nsec()),
            },
        }
    }
}
