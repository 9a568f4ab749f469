//! Reading and writing `/proc` through a descriptor, since a path would depend on the caller's root.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::fs::{Dir, Mode, OFlags};

pub fn open(dir: impl AsFd, path: &str) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat(dir, path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?)
}

/// Lossy, because a process chooses its own name and may put any bytes in it.
pub fn read(dir: impl AsFd, path: &str) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(4096);
    File::from(open(dir, path)?).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn write(dir: impl AsFd, path: &str, text: &str) -> io::Result<()> {
    let file = rustix::fs::openat(dir, path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    rustix::io::write(file, text.as_bytes())?;
    Ok(())
}

/// The entries of a folder whose names are numbers: processes, threads or descriptors.
pub fn numbered(dir: BorrowedFd<'_>, path: &str) -> io::Result<impl Iterator<Item = u32> + use<>> {
    Ok(Dir::new(open(dir, path)?)?
        .map_while(Result::ok)
        .filter_map(|entry| entry.file_name().to_str().ok()?.parse().ok()))
}

/// The number on a line such as `Threads:  4` or `RssAnon:  812 kB`.
pub fn field(text: &str, name: &str) -> Option<u64> {
    let value = text.split('\n').find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}
