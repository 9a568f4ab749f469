//! Reading and writing `/proc` through a descriptor, since a path would depend on the caller's root.

use std::{
    fs::File,
    io::{self, Read},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use rustix::fs::{Dir, Mode, OFlags};

/// In a [mirror](super::mirror), the folder that leads from the numbers in a process's files to its own.
pub const OUTER: &str = ".outer";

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

/// Changes a setting of the sandbox's namespaces. False where `/proc/sys` is read-only, as in a container.
pub fn set(proc: impl AsFd, setting: &str, value: &str) -> io::Result<bool> {
    match write(proc, &format!("sys/{setting}"), value) {
        Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(false),
        written => written.map(|()| true),
    }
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

/// The parent of a process. Init may be given as `None`.
pub fn parent(proc: BorrowedFd<'_>, process: u32) -> Option<u32> {
    let number = field(&read(proc, &format!("{process}/status")).ok()?, "PPid")?;
    match open(proc, OUTER) {
        Ok(outer) => {
            let link = rustix::fs::readlinkat(outer, number.to_string(), Vec::new()).ok()?;
            link.to_str().ok()?.strip_prefix("../")?.parse().ok()
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => number.try_into().ok(),
        Err(_) => None,
    }
}

/// The `status` of a process or a thread. A mirror has a thread only within its process, and under another number.
pub fn task_status(proc: BorrowedFd<'_>, task: u32) -> Option<String> {
    let is_it = |status: &String| {
        let numbers = status.split('\n').find_map(|line| line.strip_prefix("NSpid:"));
        numbers.and_then(|numbers| numbers.split_whitespace().last()?.parse().ok()) == Some(task)
    };
    read(proc, &format!("{task}/status")).ok().or_else(|| {
        numbered(proc, ".").ok()?.find_map(|process| {
            let threads = numbered(proc, &format!("{process}/task")).ok()?;
            threads.flat_map(|thread| read(proc, &format!("{process}/task/{thread}/status"))).find(is_it)
        })
    })
}
