//! Chores on files.

use std::{
    fs,
    io::{self, Read, Write},
    path::Path,
    time::SystemTime,
};

/// Replaces `path` in one step, making its folder if need be, so that no reader ever sees half a file.
///
/// It does not wait for the disk. What the cache stores carries a checksum, so a power cut costs a miss.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let create = || {
        let mut builder = tempfile::Builder::new();
        // The umask decides, as it would for any other file.
        builder.prefix(".tmp-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666)).tempfile_in(dir)
    };
    let mut file = create().or_else(|_| fs::create_dir_all(dir).and_then(|()| create()))?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|failed| failed.error)
}

/// All of `file`. One of more than `most` bytes fails with [`io::ErrorKind::FileTooLarge`].
pub fn read_at_most(file: impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(most + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > most { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// `None` in place of the error of a path that does not exist.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Removes whatever is at `path`, if anything is. It follows no link.
pub fn remove(path: &Path) -> io::Result<()> {
    let remove = |found: fs::Metadata| if found.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    if_present(fs::symlink_metadata(path).and_then(remove)).map(drop)
}

/// Records a use, for `cache gc`, and says whether `path` is there. What is read-only just ages.
pub fn touch(path: &Path) -> bool {
    fs::File::open(path).map(|file| file.set_modified(SystemTime::now())).is_ok()
}
