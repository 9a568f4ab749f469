//! One queue of inotify events, and what is made of them.

use std::{
    ffi::OsStr,
    io,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags};

use super::{
    changes::{ChangeLog, FileChange, LayerPath},
    diffs::{Edits, read_regular},
    outbox::{Blindness, Outbox, Sighting},
    reads::ReadLog,
};
use crate::{
    jail::{layer::WritableLayer, spec::Spec},
    model::{Landmarks, WatchList},
};

/// The largest file whose content is kept for an expectation.
const MOST_CONTENT_BYTES: u64 = 1 << 20;

/// The most events that are taken in one go, which is more than the kernel queues.
const ROUND: usize = 1 << 16;

pub struct FileWatch<'a> {
    watch: &'a WatchList,
    landmarks: &'a Landmarks,
    layers: &'a [WritableLayer],
    /// The index of the workspace's layer.
    workspace: Option<usize>,
    inotify: OwnedFd,
    changes: ChangeLog<'a>,
    reads: ReadLog<'a>,
    edits: Edits,
}

impl<'a> FileWatch<'a> {
    pub fn start(
        spec: &Spec,
        watch: &'a WatchList,
        landmarks: &'a Landmarks,
        layers: &'a [WritableLayer],
        outbox: &mut Outbox,
    ) -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let workspace = spec.workspace.as_ref().and(layers.iter().position(|layer| layer.at == Spec::WORKSPACE));
        let (mut changes, mut reads) = (ChangeLog::new(layers), ReadLog::new(&watch.reads, landmarks));
        let mut edits = Edits::default();
        for (layer, file) in workspace.into_iter().cycle().zip(spec.workspace.iter().flat_map(|it| &it.planted)) {
            let path = Path::new(Spec::WORKSPACE).join(&file.path);
            edits.planted(path.clone(), &layers[layer].written(&path));
        }
        // What is there already is not the agent's doing.
        let surveyed = changes.examine(inotify.as_fd(), &mut Vec::new());
        if let Err(error) = surveyed.and_then(|()| reads.search(inotify.as_fd(), spec)) {
            lose(&error, outbox);
        }
        Ok(Self { watch, landmarks, layers, workspace, inotify, changes, reads, edits })
    }

    pub fn inotify(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// Reports all that has happened. No call that changes a name may be under way.
    pub fn catch_up(&mut self, could_read: bool, outbox: &mut Outbox) {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(&self.inotify, &mut buffer);
        for taken in 0.. {
            if taken >= ROUND && events.is_buffer_empty() {
                break;
            }
            let Ok(event) = events.next() else { break };
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                outbox.lose(Blindness::Files, "the agent used files faster than that could be recorded");
            }
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
            self.changes.hear(event.wd(), event.events(), name);
            self.reads.hear(event.wd(), event.events(), could_read, outbox);
        }

        let mut found = Vec::new();
        let mut outcome = self.changes.examine(self.inotify.as_fd(), &mut found);
        for (at, change) in found {
            outcome = outcome.and(self.report(&at, change, outbox));
        }
        if let Err(error) = outcome {
            lose(&error, outbox);
        }
    }

    fn report(&mut self, at: &LayerPath, change: FileChange, outbox: &mut Outbox) -> io::Result<()> {
        if Some(at.layer) == self.workspace {
            self.edits.note(&at.path);
        }
        let path = at.path.to_string_lossy().into();
        if change == FileChange::Removed {
            outbox.file(Sighting::Removed(path));
            return Ok(());
        }
        let wanted = self.watch.contents.iter().any(|glob| glob.matches(&at.path, self.landmarks));
        let content = wanted.then(|| read(&self.layers[at.layer], &mut self.reads, &at.path, MOST_CONTENT_BYTES));
        // A folder or a link holds no text.
        outbox.file(Sighting::Written { path, content: content.and_then(Result::ok).map(Option::unwrap_or_default) });
        self.reads.consider(self.inotify.as_fd(), &at.path, false)
    }

    /// Also reports what only the end of a turn shows: files that are still open, and the workspace's edits.
    pub fn settle(&mut self, outbox: &mut Outbox) {
        self.changes.suspect_all_files();
        self.catch_up(false, outbox);
        self.reads.settle(outbox);
        if let Some(layer) = self.workspace.map(|index| &self.layers[index]) {
            let current = |path: &Path, most| read(layer, &mut self.reads, path, most);
            self.edits.report(|path| layer.original(path), current, outbox);
        }
    }
}

fn read(layer: &WritableLayer, reads: &mut ReadLog<'_>, path: &Path, most: u64) -> io::Result<Option<Vec<u8>>> {
    // A folder on the way may since have become a link, which init must not follow.
    let through_link = |outer: &Path| layer.written(outer).is_symlink();
    if path.ancestors().skip(1).take_while(|outer| outer.starts_with(layer.at)).any(through_link) {
        return Ok(None);
    }
    let content = read_regular(&layer.written(path), most)?;
    if content.is_some() && !layer.is_overlay {
        reads.discount(&layer.written(path));
    }
    Ok(content)
}

fn lose(error: &io::Error, outbox: &mut Outbox) {
    let remedy = match error.raw_os_error() {
        Some(libc::ENOSPC) => "; raise the sysctl fs.inotify.max_user_watches",
        _ => "",
    };
    outbox.lose(Blindness::Files, format_args!("not all of them could be watched: {error}{remedy}"));
}
