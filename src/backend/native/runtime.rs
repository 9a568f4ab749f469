//! A fingerprint of the host's programs and libraries, which a `source` sandbox runs on.
//!
//! `/usr` holds a hundred thousand files, and a cached run has a few milliseconds for it. So this reads no content, and
//! looks where a change must show: the package managers' databases, the programs, and the tops of the library trees,
//! since installers replace a file by renaming and that touches its folder. It takes sizes and modification times, and
//! no inode numbers, so that machines started from one image share their results.

use std::{
    collections::VecDeque,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use rayon::prelude::{IntoParallelIterator, ParallelIterator};

use crate::digest::{Digest, Hasher};

const DATABASES: &[&str] = &[
    "/etc/ld.so.cache",
    "/lib/apk/db/installed",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
    "/var/lib/dpkg/status",
    "/var/lib/pacman/local",
    "/var/lib/rpm/Packages",
    "/var/lib/rpm/rpmdb.sqlite",
];

/// Folders whose own entries are looked at.
const SHALLOW: &[&str] = &["/etc/alternatives", "/usr/bin", "/usr/lib", "/usr/lib/jvm", "/usr/sbin"];

/// The most entries that are looked at, level by level, in a tree that no system package manager keeps.
const BUDGET: usize = 1500;

pub fn fingerprint() -> Digest {
    let mut trees: Vec<(PathBuf, usize)> = SHALLOW.iter().map(|dir| (dir.into(), 0)).collect();
    let unmanaged = ["/usr/local/bin", "/usr/local/sbin", "/usr/local/lib", "/usr/lib/node_modules"];
    trees.extend(unmanaged.map(|dir| (dir.into(), BUDGET / 5)));
    trees.push(("/usr/local".into(), 0));
    for lib in ["/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64"] {
        for python in entries(Path::new(lib)).iter().filter(|entry| entry.file_name().as_bytes().starts_with(b"python"))
        {
            trees.push((python.path(), 0));
            trees.extend(["site-packages", "dist-packages"].map(|packages| (python.path().join(packages), BUDGET)));
        }
    }

    let mut hasher = Hasher::default();
    for database in DATABASES {
        describe(&mut hasher, Path::new(database), fs::metadata(database).ok());
    }
    let digests: Vec<_> = trees.into_par_iter().map(|(dir, budget)| survey(dir, budget)).collect();
    digests.iter().for_each(|digest| hasher.update(digest.0));
    hasher.finish()
}

/// Describes every entry of `top`, and then those of the folders below while the budget lasts.
fn survey(top: PathBuf, budget: usize) -> Digest {
    let (mut hasher, mut waiting, mut seen) = (Hasher::default(), VecDeque::from([top]), 0);
    while let Some(dir) = waiting.pop_front() {
        for entry in entries(&dir) {
            let (path, metadata) = (entry.path(), entry.metadata().ok());
            waiting.extend(metadata.as_ref().is_some_and(fs::Metadata::is_dir).then(|| path.clone()));
            describe(&mut hasher, &path, metadata);
            seen += 1;
        }
        if seen >= budget {
            break;
        }
    }
    hasher.finish()
}

fn entries(dir: &Path) -> Vec<fs::DirEntry> {
    let mut entries: Vec<_> = fs::read_dir(dir).into_iter().flatten().flatten().collect();
    // Python writes these as it runs.
    entries.retain(|entry| entry.file_name() != "__pycache__");
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    entries
}

fn describe(hasher: &mut Hasher, path: &Path, metadata: Option<fs::Metadata>) {
    let Some(metadata) = metadata else { return };
    hasher.update(path.as_os_str().as_bytes());
    // A folder's size depends on the file system.
    let size = if metadata.is_dir() { 0 } else { metadata.size() as i64 };
    for number in [0, size, metadata.mtime(), metadata.mtime_nsec(), metadata.mode().into()] {
        hasher.update(number.to_le_bytes());
    }
}
