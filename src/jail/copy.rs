//! Copying a folder, for when it cannot be the lower layer of an overlay.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{PermissionsExt, lchown, symlink},
    path::Path,
};

/// Copies the folders, files and links in `from`, but for `skip`. They become `owner`'s, if one is given.
pub fn copy_tree(from: &Path, to: &Path, skip: Option<&Path>, owner: Option<u32>) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from).into_iter().filter_entry(|entry| Some(entry.path()) != skip) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(&target)?,
            kind if kind.is_symlink() => symlink(fs::read_link(entry.path())?, &target)?,
            kind if kind.is_file() => {
                let (mut original, mut copy) = (File::open(entry.path())?, File::create_new(&target)?);
                io::copy(&mut original, &mut copy)?;
                let metadata = original.metadata()?;
                copy.set_permissions(fs::Permissions::from_mode(metadata.permissions().mode() & 0o777))?;
                // Python trusts its compiled files by the source's time.
                copy.set_modified(metadata.modified()?)?;
            }
            _ => continue,
        }
        if owner.is_some() {
            lchown(&target, owner, owner)?;
        }
    }
    Ok(())
}
