//! Whole folders. Nothing here follows a link.

use std::{
    collections::HashSet,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
};

use super::{allowance::ImageAllowance, error::StreamFault};

/// Makes a folder that anyone may read, whatever the umask.
pub fn make_folder(path: &Path) -> io::Result<()> {
    fs::create_dir(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// Gives the file or link at `from` a second name, or a copy where the file system will not.
pub fn link(from: &Path, to: &Path, allowance: &ImageAllowance) -> io::Result<()> {
    let found = fs::symlink_metadata(from)?;
    if found.is_symlink() {
        symlink(fs::read_link(from)?, to)
    } else if !found.is_file() {
        Err(StreamFault::HardLinkToFolder.into())
    } else if fs::hard_link(from, to).is_ok() {
        Ok(())
    } else {
        allowance.spend(found.len())?;
        let mut copy = File::create_new(to)?;
        io::copy(&mut File::open(from)?, &mut copy)?;
        copy.set_permissions(found.permissions())?;
        copy.set_modified(found.modified()?)
    }
}

/// Makes `to` a folder like `from` that shares its files. A layer replaces files and never changes one, so what is then
/// done to `to` leaves `from` as it was.
pub fn share(from: &Path, to: &Path, allowance: &ImageAllowance) -> io::Result<()> {
    allowance.afford(0)?;
    make_folder(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() { share(&from, &to, allowance) } else { link(&from, &to, allowance) }?;
    }
    Ok(())
}

/// The disk space under a folder, counting a shared file once. What vanishes meanwhile counts for nothing.
pub fn size(folder: &Path, seen: &mut HashSet<u64>) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let sizes = entries.map(|entry| match entry.metadata() {
        Ok(found) if found.is_dir() => found.blocks() * 512 + size(&entry.path(), seen),
        Ok(found) if found.nlink() == 1 || seen.insert(found.ino()) => found.blocks() * 512,
        _ => 0,
    });
    sizes.sum()
}
