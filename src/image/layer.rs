//! Applying one layer to a root folder.
//!
//! No path from a layer is handed to the kernel as it stands. [`Changes::folder`] walks it one name at a time, and
//! follows links as if the root were `/`; the last name is then removed and made anew, never opened. That is free of
//! races because nobody else can write to a root that is being built.

use std::{
    cell::Cell,
    collections::HashSet,
    ffi::{OsStr, OsString},
    fs::{self, File, Permissions},
    io::{self, BufWriter, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Component, Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use tar::{Archive, Entry, EntryType};

use super::{
    allowance::{INODE, ImageAllowance},
    error::{ImageError, StreamFault},
    expand::{HEADERS, Rationed},
    tree,
};
use crate::{digest::Digest, disk};

/// The most names that are looked at to find one folder, which also ends a loop of links.
const STEPS: usize = 512;
const DEPTH: usize = 128;
/// Leaves room for the cache folder's own path within the system's limit.
const LENGTH: usize = 2048;

/// Tar fills each file's content up to a multiple of this.
const BLOCK: u64 = 512;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

pub fn apply(root: &Path, layer: impl Read, allowance: &ImageAllowance) -> Result<(), ImageError> {
    let mut changes = Changes {
        root,
        allowance,
        written: HashSet::new(),
        pruned: HashSet::new(),
        omitted: HashSet::new(),
        last_folder: None,
    };
    let (ration, mut padding) = (Cell::new(HEADERS), 0);
    for entry in Archive::new(Rationed { inner: layer, ration: &ration }).entries()? {
        let mut entry = match entry {
            // Some builders stop after the last file's content, without filling its block. The digest shows that no more is missing.
            Err(_) if HEADERS - ration.get() < padding => break,
            entry => entry?,
        };
        padding = entry.size().wrapping_neg() % BLOCK;
        let path = entry.path()?.into_owned();
        ration.set(u64::MAX);
        let applied = changes.apply(&path, &mut entry).and_then(|()| io::copy(&mut entry, &mut io::sink()));
        applied.map_err(|error| ImageError::from(error).within(format_args!("`{:.200}`", path.to_string_lossy())))?;
        ration.set(HEADERS);
    }
    Ok(())
}

struct Changes<'a> {
    root: &'a Path,
    allowance: &'a ImageAllowance,
    /// What this layer has written, with the folders above it. A whiteout hides only what lower layers wrote.
    written: HashSet<Digest>,
    /// The folders that hold nothing of lower layers any more.
    pruned: HashSet<Digest>,
    /// The devices and pipes of this layer, which are not made.
    omitted: HashSet<Digest>,
    /// A folder's name in the layer and its place on disk, since entries come folder by folder.
    last_folder: Option<(PathBuf, PathBuf)>,
}

impl Changes<'_> {
    fn apply(&mut self, path: &Path, entry: &mut Entry<impl Read>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        self.allowance.spend(INODE)?;
        self.allowance.afford(entry.size())?;
        if kind.is_gnu_sparse() {
            // Its holes are not in the stream, which is charged as it is read.
            self.allowance.spend(entry.size())?;
        }
        let Some((folder, name)) = split(path)?.filter(|_| !kind.is_pax_global_extensions()) else { return Ok(()) };
        if name.as_bytes().starts_with(WHITEOUT) {
            return self.white_out(folder, name.as_bytes());
        }

        let target = self.made_folder(folder)?.join(name);
        self.mark(&target);
        let is_folder = kind.is_dir() || (kind.is_file() && entry.path_bytes().ends_with(b"/"));
        match fs::symlink_metadata(&target) {
            Ok(found) if is_folder && found.is_dir() => return Ok(()),
            Ok(_) => self.remove(&target)?,
            Err(_) => {}
        }
        let linked = || entry.link_name()?.ok_or(io::Error::from(StreamFault::EmptyLink));
        match kind {
            _ if is_folder => tree::make_folder(&target),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => write_file(&target, entry),
            EntryType::Symlink => symlink(linked()?, &target),
            EntryType::Link => self.hard_link(&linked()?, &target),
            // A sandbox brings its own devices, and a pipe would join every sandbox of this image.
            EntryType::Char | EntryType::Block | EntryType::Fifo => {
                self.omitted.insert(key(&target));
                Ok(())
            }
            _ => Err(StreamFault::UnknownKind.into()),
        }
    }

    fn hard_link(&mut self, source: &Path, target: &Path) -> io::Result<()> {
        let (folder, name) = split(source)?.ok_or(StreamFault::DanglingHardLink)?;
        match self.folder(folder, false)?.map(|folder| folder.join(name)) {
            Some(source) if source.symlink_metadata().is_ok() => tree::link(&source, target, self.allowance),
            Some(source) if self.omitted.contains(&key(&source)) => {
                self.omitted.insert(key(target));
                Ok(())
            }
            _ => Err(StreamFault::DanglingHardLink.into()),
        }
    }

    fn white_out(&mut self, folder: &Path, name: &[u8]) -> io::Result<()> {
        if name == OPAQUE {
            let folder = self.made_folder(folder)?;
            self.mark(&folder);
            return self.prune(&folder);
        }
        let hidden = &name[WHITEOUT.len()..];
        if matches!(hidden, b"" | b"." | b"..") {
            return Err(StreamFault::EmptyWhiteout.into());
        }
        self.folder(folder, false)?.map_or(Ok(()), |folder| self.hide(&folder.join(OsStr::from_bytes(hidden))))
    }

    /// Removes what lower layers put at `path` or under it.
    fn hide(&mut self, path: &Path) -> io::Result<()> {
        if !self.written.contains(&key(path)) {
            self.remove(path)
        } else if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            self.prune(path)
        } else {
            Ok(())
        }
    }

    fn prune(&mut self, folder: &Path) -> io::Result<()> {
        if !self.pruned.insert(key(folder)) {
            return Ok(());
        }
        let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.iter().try_for_each(|path| self.hide(path))
    }

    fn mark(&mut self, path: &Path) {
        for path in path.ancestors().take_while(|path| *path != self.root) {
            if !self.written.insert(key(path)) {
                break;
            }
        }
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        // What replaces it may be a link, and the way to the remembered folder may lead through it.
        self.last_folder = None;
        disk::remove(path)
    }

    fn made_folder(&mut self, path: &Path) -> io::Result<PathBuf> {
        if let Some((_, found)) = self.last_folder.as_ref().filter(|(last, _)| last == path) {
            return Ok(found.clone());
        }
        let found = self.folder(path, true)?.ok_or(StreamFault::ThroughFile)?;
        self.last_folder = Some((path.to_owned(), found.clone()));
        Ok(found)
    }

    /// Where a folder of the image is on disk, by a path that has no link in it.
    fn folder(&self, path: &Path, create: bool) -> io::Result<Option<PathBuf>> {
        let names = |path: &Path| -> Vec<OsString> { path.iter().rev().map(OsStr::to_owned).collect() };
        let mut ahead = names(path);
        let mut inside = PathBuf::new();
        for _ in 0..STEPS {
            let Some(name) = ahead.pop() else { return Ok(Some(self.root.join(inside).components().collect())) };
            match name.as_bytes() {
                b"/" => inside.clear(),
                b"." => {}
                b".." => _ = inside.pop(),
                _ => {
                    inside.push(name);
                    if inside.as_os_str().len() > LENGTH || inside.iter().count() > DEPTH {
                        return Err(StreamFault::LongPath { depth: DEPTH, length: LENGTH }.into());
                    }
                    let here = self.root.join(&inside);
                    match fs::symlink_metadata(&here) {
                        Ok(found) if found.is_dir() => {}
                        Ok(found) if found.is_symlink() => {
                            inside.pop();
                            ahead.extend(names(&fs::read_link(&here)?));
                        }
                        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                        Err(_) if create => self.allowance.spend(INODE).and_then(|()| tree::make_folder(&here))?,
                        _ => return Ok(None),
                    }
                }
            }
        }
        Err(StreamFault::TooManyLinks.into())
    }
}

/// A path's folder and last name, or `None` for the root itself.
fn split(path: &Path) -> io::Result<Option<(&Path, &OsStr)>> {
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(StreamFault::DotDot.into());
    }
    Ok(path.parent().zip(path.file_name()))
}

/// Stands for a path in a set, in less memory.
fn key(path: &Path) -> Digest {
    Digest::of(path.as_os_str().as_bytes())
}

fn write_file(target: &Path, entry: &mut Entry<impl Read>) -> io::Result<()> {
    if entry
        .pax_extensions()?
        .into_iter()
        .flatten()
        .flatten()
        .any(|field| field.key_bytes().starts_with(b"GNU.sparse."))
    {
        return Err(StreamFault::PaxSparse.into());
    }
    let mut file = BufWriter::with_capacity(entry.size().clamp(1, 256 << 10) as usize, File::create_new(target)?);
    if io::copy(entry, &mut file)? != entry.size() {
        return Err(StreamFault::CutShort.into());
    }
    let file = file.into_inner()?;
    // The agent runs as one unprivileged user who must be able to read it all, so only "executable" carries over.
    let executable = entry.header().mode()? & 0o111 != 0;
    file.set_permissions(Permissions::from_mode(if executable { 0o755 } else { 0o644 }))?;
    // Python compares it with the time that a compiled module recorded.
    let modified = entry.header().mtime().ok().and_then(|time| UNIX_EPOCH.checked_add(Duration::from_secs(time)));
    file.set_modified(modified.unwrap_or(UNIX_EPOCH))
}

#[cfg(test)]
mod tests {
    use std::{
        collections::BTreeMap,
        fs,
        os::unix::fs::MetadataExt,
        path::{Path, PathBuf},
    };

    use proptest::{collection::vec, prop_assert_eq, sample::select, strategy::Strategy};
    use tar::EntryType;

    use super::{ImageAllowance, apply, tree};
    use crate::seeded::seeded;

    /// Everything under `folder`, but for `skip`, with each file's content.
    fn snapshot(folder: &Path, skip: &Path) -> BTreeMap<PathBuf, (u32, Option<Vec<u8>>)> {
        let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
        let describe = |path: &Path| {
            let found = path.symlink_metadata().unwrap();
            (found.mode(), found.is_file().then(|| fs::read(path).unwrap()))
        };
        paths.filter(|path| !path.starts_with(skip)).map(|path| (path.clone(), describe(&path))).collect()
    }

    #[test]
    fn no_layer_changes_anything_outside_its_root_or_in_its_base() {
        let path = |names: &'static [&str]| vec(select(names), 1..3).prop_map(|names| names.join("/"));
        let kinds = [EntryType::Regular, EntryType::Directory, EntryType::Symlink, EntryType::Symlink, EntryType::Link];
        let entry = (
            select(kinds.to_vec()),
            path(&["a", "b", "a", "b", ".wh.a", ".wh..wh..opq"]),
            path(&["a", "b", "..", ".", "OUTSIDE"]),
        );
        let mut runner = seeded(100);
        let outcome = runner.run(&vec(vec(entry, 1..6), 1..5), |layers| {
            let temp = tempfile::tempdir().unwrap();
            // Deep enough that a broken guard still stays in the temporary folder.
            let outside = temp.path().join("x/".repeat(40));
            fs::create_dir_all(outside.join("b")).unwrap();
            fs::write(outside.join("a"), "outside").unwrap();
            let (allowance, mut base) = (ImageAllowance::of(u64::MAX), outside.join("empty"));
            tree::make_folder(&base).unwrap();
            for (number, entries) in layers.iter().enumerate() {
                let mut layer = tar::Builder::new(Vec::new());
                for (kind, path, target) in entries {
                    let mut header = tar::Header::new_gnu();
                    header.set_entry_type(*kind);
                    header.set_mode(0o755);
                    header.set_size(0);
                    match kind {
                        EntryType::Regular | EntryType::Directory => {
                            header.set_size(u64::from(kind.is_file()));
                            layer.append_data(&mut header, path, &[number as u8][..usize::from(kind.is_file())])
                        }
                        _ => layer.append_link(&mut header, path, target.replace("OUTSIDE", outside.to_str().unwrap())),
                    }
                    .unwrap();
                }
                let root = outside.join(number.to_string());
                tree::share(&base, &root, &allowance).unwrap();
                let before = snapshot(temp.path(), &root);
                // Refusing a layer is as good as containing it.
                let _ = apply(&root, &layer.into_inner().unwrap()[..], &allowance);
                prop_assert_eq!(before, snapshot(temp.path(), &root));
                prop_assert_eq!(outside.join("a").metadata().unwrap().nlink(), 1);
                base = root;
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
