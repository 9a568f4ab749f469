//! Which of the files that a trial asks about have been read.
//!
//! Each is watched itself, and not by its name, so it makes no difference whether the agent goes through a link or moves
//! the file first. Opening a file counts as reading it, since what is read through a mapping makes no event.

use std::{
    collections::{BTreeSet, HashMap},
    fs::Metadata,
    io,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

use rustix::fs::inotify::{self, ReadFlags, WatchFlags};

use super::outbox::{Outbox, Sighting};
use crate::{
    jail::{paths, spec::Spec},
    model::{FileGlob, Landmarks},
};

/// The most entries that are looked at in search of the files that one glob matches.
const MOST_SEARCHED: usize = 200_000;

struct WatchedFile {
    names: BTreeSet<PathBuf>,
    /// An overlay would otherwise be free to forget its inode, and to make another that nobody watches.
    pin: Option<(OwnedFd, u64)>,
    /// How often it is open now.
    open: u32,
    /// Init's own readings of it that inotify has yet to report.
    own: u32,
}

pub struct ReadLog<'a> {
    globs: &'a [FileGlob],
    landmarks: &'a Landmarks,
    files: HashMap<i32, WatchedFile>,
    /// The watch on each device and inode.
    watches: HashMap<(u64, u64), i32>,
}

impl<'a> ReadLog<'a> {
    pub fn new(globs: &'a [FileGlob], landmarks: &'a Landmarks) -> Self {
        Self { globs, landmarks, files: HashMap::new(), watches: HashMap::new() }
    }

    /// Watches the files that match at the start.
    pub fn search(&mut self, inotify: BorrowedFd<'_>, spec: &Spec) -> io::Result<()> {
        let mut skipped = vec!["/proc", "/dev"];
        if let Some(workspace) = &spec.workspace {
            // Gauntlet has searched it once, for all trials.
            skipped.push(Spec::WORKSPACE);
            let planted = workspace.planted.iter().map(|file| Path::new(Spec::WORKSPACE).join(&file.path));
            for path in workspace.watched.iter().map(PathBuf::from).chain(planted) {
                self.consider(inotify, &path, true)?;
            }
        }
        let landmarks = self.landmarks;
        for glob in self.globs {
            let walk = walkdir::WalkDir::new(glob.top(landmarks)).into_iter().filter_entry(|entry| {
                let (path, is_folder) = (entry.path(), entry.path().is_dir());
                !is_folder || (!skipped.iter().any(|top| path == Path::new(top)) && glob.reaches_into(path, landmarks))
            });
            // What init cannot list, the agent cannot either.
            for (searched, entry) in walk.flatten().enumerate() {
                if searched == MOST_SEARCHED {
                    return Err(io::Error::other(format!("`{glob}` covers more than {MOST_SEARCHED} files")));
                }
                self.consider(inotify, entry.path(), true)?;
            }
        }
        Ok(())
    }

    /// Watches `path` if it is a file that the trial asks about.
    pub fn consider(&mut self, inotify: BorrowedFd<'_>, path: &Path, pin: bool) -> io::Result<()> {
        if !self.globs.iter().any(|glob| glob.matches(path, self.landmarks)) {
            return Ok(());
        }
        let Some(found) = path.metadata().ok().filter(Metadata::is_file) else { return Ok(()) };
        let watch = match inotify::add_watch(inotify, path, WatchFlags::OPEN | WatchFlags::CLOSE | WatchFlags::ATTRIB) {
            Err(rustix::io::Errno::ACCESS) => return Ok(()),
            watch => watch?,
        };
        let file =
            self.files.entry(watch).or_insert(WatchedFile { names: BTreeSet::new(), pin: None, open: 0, own: 0 });
        if pin && file.pin.is_none() {
            let handle = paths::handle(path)?;
            file.pin = Some((handle, found.nlink()));
        }
        file.names.insert(path.into());
        self.watches.insert((found.dev(), found.ino()), watch);
        Ok(())
    }

    /// Init has just read this file, and not through an overlay.
    pub fn discount(&mut self, path: &Path) {
        let watch = path.metadata().ok().and_then(|found| self.watches.get(&(found.dev(), found.ino())));
        if let Some(file) = watch.and_then(|watch| self.files.get_mut(watch)) {
            file.own += 1;
        }
    }

    /// `could_read` is whether a call that opens a file for both reading and writing is under way.
    pub fn hear(&mut self, watch: i32, flags: ReadFlags, could_read: bool, outbox: &mut Outbox) {
        let Some(file) = self.files.get_mut(&watch) else { return };
        let was_read = if flags.contains(ReadFlags::OPEN) {
            file.open += 1;
            could_read && file.own == 0
        } else if flags.intersects(ReadFlags::CLOSE_WRITE | ReadFlags::CLOSE_NOWRITE) {
            file.open = file.open.saturating_sub(1);
            let only_read = flags.contains(ReadFlags::CLOSE_NOWRITE);
            let by_init = only_read && file.own > 0;
            file.own -= u32::from(by_init);
            only_read && !by_init
        } else {
            // A new hard link is a name that the pin does not hold.
            file.pin.as_ref().is_some_and(|(handle, before)| links(handle) > *before)
        };
        if was_read {
            file.report(outbox);
        }
        if flags.contains(ReadFlags::IGNORED) {
            self.files.remove(&watch);
        }
    }

    /// Nothing tells how a file that is still open was opened, so it counts as read.
    pub fn settle(&self, outbox: &mut Outbox) {
        self.files.values().filter(|file| file.open > 0).for_each(|file| file.report(outbox));
    }
}

impl WatchedFile {
    fn report(&self, outbox: &mut Outbox) {
        self.names.iter().for_each(|name| outbox.file(Sighting::Read(name.to_string_lossy().into())));
    }
}

fn links(file: &OwnedFd) -> u64 {
    #[allow(clippy::useless_conversion, reason = "the field is narrower on aarch64")]
    rustix::fs::fstat(file).map_or(0, |status| status.st_nlink.into())
}
