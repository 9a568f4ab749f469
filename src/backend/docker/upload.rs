//! The files that go into a container before it starts.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tar::{Builder, EntryType, Header};

use crate::{
    disk,
    model::{PlantedFile, WORKSPACE},
};

/// What the witness provides, each at its absolute path.
pub fn provisions(files: &[(String, Vec<u8>)]) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    for (path, content) in files {
        archive.append_data(&mut header(EntryType::Regular, 0o644, content.len()), &path[1..], &content[..])?;
    }
    archive.into_inner()
}

/// The workspace with its planted files. Only the image knows the agent's user, so anyone may write to all of it.
pub fn workspace(folder: &Path, planted: &[PlantedFile]) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    let top = Path::new(&WORKSPACE[1..]);
    let mut paths = BTreeSet::<PathBuf>::new();
    for entry in walkdir::WalkDir::new(folder) {
        paths.insert(entry?.path().strip_prefix(folder).map_err(io::Error::other)?.into());
    }
    paths.extend(planted.iter().flat_map(|file| Path::new(&file.path).ancestors()).map(Into::into));
    for path in paths {
        let (from, to) = (folder.join(&path), top.join(&path));
        let found = disk::if_present(fs::symlink_metadata(&from))?;
        let mut plants = planted.iter().filter(|file| path == Path::new(&file.path)).peekable();
        if plants.peek().is_some() || found.as_ref().is_some_and(fs::Metadata::is_file) {
            let original = disk::if_present(fs::read(&from))?.unwrap_or_default();
            let content = plants.fold(original, |content, file| file.over(content));
            let mode = if found.is_some_and(|it| it.permissions().mode() & 0o100 != 0) { 0o777 } else { 0o666 };
            archive.append_data(&mut header(EntryType::Regular, mode, content.len()), to, &content[..])?;
        } else if found.as_ref().is_none_or(fs::Metadata::is_dir) {
            archive.append_data(&mut header(EntryType::Directory, 0o777, 0), to, io::empty())?;
        } else if let Ok(target) = fs::read_link(&from) {
            archive.append_link(&mut header(EntryType::Symlink, 0o777, 0), to, target)?;
        }
    }
    archive.into_inner()
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}
