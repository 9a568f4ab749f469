//! Finding and hashing the files that a node names. No ignore file is honoured: what a program can read, counts.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use rayon::prelude::*;

use super::{
    files::{FileStamp, Files},
    listing::Hashed,
};
use crate::{
    digest::{Digest, Hasher},
    model::{Wildcards, literal_prefix},
};

#[derive(Debug, thiserror::Error)]
pub enum Unhashable {
    #[error("`{0}` does not exist")]
    Missing(String),
    #[error("cannot read `{0}`: {1}")]
    Unreadable(String, io::Error),
}

impl Unhashable {
    fn new(name: &str, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing(name.to_owned()),
            _ => Self::Unreadable(name.to_owned(), error),
        }
    }
}

/// Says which files and folders to leave out.
type LeaveOut<'a> = &'a (dyn Fn(&Path) -> bool + Sync);

impl Files {
    /// What a glob matches under `dir`, as a program on the host sees it: through links. A folder stands for all in it.
    pub fn glob(&self, dir: &Path, glob: &str, skip: LeaveOut) -> Result<Hashed, Unhashable> {
        let prefix = literal_prefix(glob);
        let root = dir.join(prefix);
        let wildcards = Wildcards::of(glob).map_err(|error| Unhashable::new(glob, io::Error::other(error)))?;
        let Some(Wildcards { matcher, depth }) = wildcards else { return self.tree(&root, prefix, skip) };
        let wanted = |path: &Path| path.ancestors().any(|part| part != Path::new("") && matcher.is_match(part));
        // Nothing deeper can match, unless it lies in a folder that does.
        let enter = |path: &Path| path.components().count() < depth || wanted(path);
        let mut found = FolderWalk { root: &root, name: prefix, follow: true, skip, enter: &enter }.list()?;
        found.retain(|(path, metadata)| !metadata.is_dir() && wanted(path));
        self.hash_all(&root, prefix, found)
    }

    /// A file, or all the files in a folder, through links.
    pub fn tree(&self, root: &Path, name: &str, skip: LeaveOut) -> Result<Hashed, Unhashable> {
        if let Some((stamp, content)) = self.undisturbed(root) {
            return Ok(vec![(name.to_owned(), description(stamp, &content.0))]);
        }
        let failed = |error| Unhashable::new(name, error);
        let metadata = fs::metadata(root).map_err(failed)?;
        if !metadata.is_dir() {
            return Ok(vec![(name.to_owned(), self.describe(root, &metadata, true).map_err(failed)?)]);
        }
        let mut found = FolderWalk { root, name, follow: true, skip, enter: &|_| true }.list()?;
        found.retain(|(_, metadata)| !metadata.is_dir());
        self.hash_all(root, name, found)
    }

    /// A folder as a sandbox sees it: every file, folder and link, with no link followed.
    pub fn folder(&self, root: &Path, name: &str, skip: LeaveOut) -> Result<Hashed, Unhashable> {
        let mut found = FolderWalk { root, name, follow: false, skip, enter: &|_| true }.list()?;
        // Its own mode says whether the agent can make files in it.
        found.insert(0, (".".into(), fs::metadata(root).map_err(|error| Unhashable::new(name, error))?));
        self.hash_all(root, name, found)
    }

    fn hash_all(&self, root: &Path, name: &str, found: Vec<(PathBuf, Metadata)>) -> Result<Hashed, Unhashable> {
        let hash = |(path, metadata): &(PathBuf, Metadata)| {
            let name = label(name, path);
            match self.describe(&root.join(path), metadata, false) {
                Ok(digest) => Ok((name, digest)),
                Err(error) => Err(Unhashable::new(&name, error)),
            }
        };
        found.par_iter().with_min_len(16).map(hash).collect()
    }

    fn describe(&self, path: &Path, metadata: &Metadata, named: bool) -> io::Result<Digest> {
        let stamp = FileStamp::of(metadata);
        Ok(match metadata.file_type() {
            kind if kind.is_file() => description(stamp, &self.digest_with(path, metadata, named)?.0),
            kind if kind.is_symlink() => description(stamp, fs::read_link(path)?.as_os_str().as_encoded_bytes()),
            _ => description(stamp, &[]),
        })
    }
}

/// A file's type, what this user may do with it, and its content.
fn description(file: FileStamp, content: &[u8]) -> Digest {
    const TYPE: u32 = 0o170_000;
    static USER: LazyLock<u32> = LazyLock::new(|| rustix::process::geteuid().as_raw());
    // An agent acts as the owner of its files. The bits for others vary with a checkout's umask, so they count only
    // where they decide.
    let rights = if [0, file.owner].contains(&USER) { 0o700 } else { 0o777 };
    let mut hasher = Hasher::default();
    hasher.update((file.mode & (TYPE | rights)).to_le_bytes());
    hasher.update(content);
    hasher.finish()
}

/// A name that is not UTF-8 is escaped, so that two such names stay two.
fn label(root: &str, path: &Path) -> String {
    let path =
        path.to_str().map_or_else(|| path.as_os_str().as_encoded_bytes().escape_ascii().to_string(), str::to_owned);
    match root.trim_end_matches('/') {
        "" | "." if root != "/" => path,
        root => format!("{root}/{path}"),
    }
}

struct FolderWalk<'a> {
    root: &'a Path,
    name: &'a str,
    follow: bool,
    skip: LeaveOut<'a>,
    /// Whether to look inside a folder, given relative to the root.
    enter: &'a dyn Fn(&Path) -> bool,
}

impl FolderWalk<'_> {
    /// Relative to the root, and sorted.
    fn list(&self) -> Result<Vec<(PathBuf, Metadata)>, Unhashable> {
        let mut found = Vec::new();
        // Each folder comes with the identities of those above it, so that a loop of links ends.
        let root = fs::metadata(self.root).map_err(|error| Unhashable::new(self.name, error))?;
        let mut folders = vec![(PathBuf::new(), vec![(root.dev(), root.ino())])];
        while let Some((folder, above)) = folders.pop() {
            let failed = |error| Unhashable::new(label(self.name, &folder).trim_end_matches('/'), error);
            for entry in fs::read_dir(self.root.join(&folder)).map_err(failed)? {
                let entry = entry.map_err(failed)?;
                let (full, path) = (entry.path(), folder.join(entry.file_name()));
                if (self.skip)(&full) {
                    continue;
                }
                let metadata = match entry.metadata() {
                    Ok(link) if link.is_symlink() && self.follow => fs::metadata(&full).unwrap_or(link),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    metadata => metadata.map_err(failed)?,
                };
                let identity = (metadata.dev(), metadata.ino());
                if metadata.is_dir() && !above.contains(&identity) && (self.enter)(&path) {
                    folders.push((path.clone(), [&above[..], &[identity]].concat()));
                }
                found.push((path, metadata));
            }
        }
        found.sort_unstable_by(|(a, _), (b, _)| a.as_os_str().cmp(b.as_os_str()));
        Ok(found)
    }
}
