//! The text files of the workspace, before and after the agent's changes.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
};

use super::outbox::{Outbox, Sighting};

const MOST_FILE_BYTES: u64 = 256 << 10;
const MOST_FILES: usize = 100;

/// Reads a regular file of at most so many bytes. `None` if there is no such file.
pub fn read_regular(path: &Path, most: u64) -> io::Result<Option<Vec<u8>>> {
    use rustix::fs::{Mode, OFlags};
    match std::fs::symlink_metadata(path) {
        Ok(found) if found.is_file() && found.len() > most => Err(io::ErrorKind::FileTooLarge.into()),
        Ok(found) if found.is_file() => {
            // The agent could otherwise keep init waiting, with a lease on the file.
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            crate::disk::read_at_most(std::fs::File::from(rustix::fs::open(path, flags, Mode::empty())?), most)
                .map(Some)
        }
        _ => Ok(None),
    }
}

#[derive(Default)]
pub struct Edits {
    changed: BTreeSet<PathBuf>,
    /// What a file held when it was planted or last reported, where that is not what the host's folder has.
    reported: HashMap<PathBuf, Option<Vec<u8>>>,
}

impl Edits {
    pub fn planted(&mut self, path: PathBuf, kept_at: &Path) {
        if let Ok(content) = read_regular(kept_at, MOST_FILE_BYTES) {
            self.reported.insert(path, content);
        }
    }

    pub fn note(&mut self, path: &Path) {
        self.changed.insert(path.into());
    }

    /// `original` says where the host's file is, and `current` reads the agent's, up to a size.
    pub fn report(
        &mut self,
        original: impl Fn(&Path) -> Option<PathBuf>,
        mut current: impl FnMut(&Path, u64) -> io::Result<Option<Vec<u8>>>,
        outbox: &mut Outbox,
    ) {
        let text = |bytes: Option<Vec<u8>>| {
            bytes.map(|bytes| String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or(())).transpose()
        };
        let (mut shown, mut omitted) = (0, 0);
        for path in std::mem::take(&mut self.changed) {
            let before = match self.reported.get(&path) {
                Some(content) => Ok(content.clone()),
                None => original(&path).map_or(Ok(None), |original| read_regular(&original, MOST_FILE_BYTES)),
            };
            let (Ok(before), Ok(after)) = (before, current(&path, MOST_FILE_BYTES)) else {
                omitted += 1;
                continue;
            };
            match (text(before), text(after)) {
                (Ok(before), Ok(after)) if before == after => {}
                (Ok(_), Ok(_)) if shown == MOST_FILES => omitted += 1,
                (Ok(before), Ok(after)) => {
                    shown += 1;
                    self.reported.insert(path.clone(), after.clone().map(String::into_bytes));
                    outbox.push(Sighting::Edited { path: path.to_string_lossy().into(), before, after });
                }
                _binary => {}
            }
        }
        if omitted > 0 {
            outbox.push(Sighting::Omitted(omitted));
        }
    }
}
