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
    Error,
    budget::{Budget, INODE},
    expand::{HEADERS, Rationed},
    tree,
};
use crate::{digest::Digest, disk};

/// The most names that are looked at to find one folder, which also ends a loop of links.
const STEPS: usize = 512;
const DEPTH: usize = 128;
/// Leaves room for the cache folder's own path within the system's limit.
const LENGTH: usize = 2048;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

pub fn apply(root: &Path, layer: impl Read, budget: &Budget) -> Result<(), Error> {
    let mut changes = Changes { root, budget, written: HashSet::new(), pruned: HashSet::new(), last_folder: None };
    let ration = Cell::new(HEADERS);
    for entry in Archive::new(Rationed { inner: layer, ration: &ration }).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        ration.set(u64::MAX);
        let applied = changes.apply(&path, &mut entry).and_then(|()| io::copy(&mut entry, &mut io::sink()));
        applied.map_err(|error| Error::from(error).within(format_args!("`{:.200}`", path.to_string_lossy())))?;
        ration.set(HEADERS);
    }
    Ok(())
}

struct Changes<'a> {
    root: &'a Path,
    budget: &'a Budget,
    /// What this layer has written, with the folders above it. A whiteout hides only what lower layers wrote.
    written: HashSet<Digest>,
    /// The folders that hold nothing of lower layers any more.
    pruned: HashSet<Digest>,
    /// A folder's name in the layer and its place on disk, since entries come folder by folder.
    last_folder: Option<(PathBuf, PathBuf)>,
}

impl Changes<'_> {
    fn apply(&mut self, path: &Path, entry: &mut Entry<impl Read>) -> io::Result<()> {
        let kind = entry.header().entry_type();
        self.budget.spend(INODE)?;
        self.budget.afford(entry.size())?;
        if kind.is_gnu_sparse() {
            // Its holes are not in the stream, which is charged as it is read.
            self.budget.spend(entry.size())?;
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
        let linked = || entry.link_name()?.ok_or_else(|| io::Error::other("it is a link to nothing"));
        match kind {
            _ if is_folder => tree::make_folder(&target),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => write_file(&target, entry),
            EntryType::Symlink => symlink(linked()?, &target),
            EntryType::Link => self.hard_link(&linked()?, &target),
            // A sandbox brings its own devices, and a pipe would join every sandbox of this image.
            EntryType::Char | EntryType::Block | EntryType::Fifo => Ok(()),
            _ => Err(io::Error::other("it is not a kind of file that a layer can hold")),
        }
    }

    fn hard_link(&mut self, source: &Path, target: &Path) -> io::Result<()> {
        let missing = || io::Error::other("it is a hard link to a file that the image does not have");
        let (folder, name) = split(source)?.ok_or_else(missing)?;
        let source = self.folder(folder, false)?.map(|folder| folder.join(name));
        tree::link(&source.filter(|source| source.symlink_metadata().is_ok()).ok_or_else(missing)?, target, self.budget)
    }

    fn white_out(&mut self, folder: &Path, name: &[u8]) -> io::Result<()> {
        if name == OPAQUE {
            let folder = self.made_folder(folder)?;
            self.mark(&folder);
            return self.prune(&folder);
        }
        let hidden = &name[WHITEOUT.len()..];
        if matches!(hidden, b"" | b"." | b"..") {
            return Err(io::Error::other("it is a whiteout that names no file"));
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
        let found = self.folder(path, true)?.ok_or_else(|| io::Error::other("its path leads through a file"))?;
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
                        return Err(io::Error::other(format!(
                            "its path has more than {DEPTH} folders or {LENGTH} bytes"
                        )));
                    }
                    let here = self.root.join(&inside);
                    match fs::symlink_metadata(&here) {
                        Ok(found) if found.is_dir() => {}
                        Ok(found) if found.is_symlink() => {
                            inside.pop();
                            ahead.extend(names(&fs::read_link(&here)?));
                        }
                        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                        Err(_) if create => self.budget.spend(INODE).and_then(|()| tree::make_folder(&here))?,
                        _ => return Ok(None),
                    }
                }
            }
        }
        Err(io::Error::other("its path leads through too many links"))
    }
}

/// A path's folder and last name, or `None` for the root itself.
fn split(path: &Path) -> io::Result<Option<(&Path, &OsStr)>> {
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(io::Error::other("it uses `..`, which no image builder writes; do not trust this image"));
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
        return Err(io::Error::other("it is a PAX sparse file; make the layer without tar's --sparse"));
    }
    let mut file = BufWriter::with_capacity(entry.size().clamp(1, 256 << 10) as usize, File::create_new(target)?);
    if io::copy(entry, &mut file)? != entry.size() {
        return Err(io::Error::other("the layer ends in the middle of it"));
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

    use super::{Budget, apply, tree};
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
            let (budget, mut base) = (Budget::of(u64::MAX), outside.join("empty"));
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
                tree::share(&base, &root, &budget).unwrap();
                let before = snapshot(temp.path(), &root);
                // Refusing a layer is as good as containing it.
                let _ = apply(&root, &layer.into_inner().unwrap()[..], &budget);
                prop_assert_eq!(before, snapshot(temp.path(), &root));
                prop_assert_eq!(outside.join("a").metadata().unwrap().nlink(), 1);
                base = root;
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
