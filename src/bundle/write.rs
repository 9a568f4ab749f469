//! Turning a payload into a folder. A reader sees all of a bundle or none of it.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use serde_json::Value;
use tempfile::TempDir;

use super::{
    folder::MOST_BYTES,
    format::{Member, PAYLOAD, RunId},
    json,
    part::canonical_digest,
    sign::Signer,
};
use crate::{disk, encoding, model::Keyword};

/// Writes `Outcome::bundle` as the folder `dir`, replacing an earlier bundle there.
pub fn write(dir: &Path, bundle: &Value, signer: Option<&Signer>) -> io::Result<()> {
    let mut bundle = bundle.clone();
    if let Some((signer, members)) = signer.zip(bundle.as_object_mut()) {
        signer.sign(members);
    }
    let staged = stage(dir.parent().unwrap_or(Path::new(".")), &bundle)?;
    disk::if_present(fs::remove_dir_all(dir))?;
    fs::rename(staged.path(), dir)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoreOutcome {
    New,
    /// The same bundle was there already.
    Repeat,
    /// Another bundle has this run id.
    Conflict,
}

/// Keeps a payload that has validated as `root/RUN_ID`, on the disk before it returns, and never replaces one.
pub fn store(root: &Path, run_id: &RunId, payload: &[u8]) -> io::Result<StoreOutcome> {
    let parse = |bytes: &[u8]| io::Result::Ok(json::parse(&encoding::decode(bytes).map_err(io::Error::other)?)?);
    let (bundle, dir) = (parse(payload)?, root.join(run_id.as_str()));
    if !dir.exists() {
        let staged = stage(root, &bundle)?;
        for entry in walkdir::WalkDir::new(staged.path()) {
            fs::File::open(entry?.path())?.sync_all()?;
        }
        // Renaming onto a folder with files in it fails, so of two servers that race, one wins.
        match fs::rename(staged.path(), &dir) {
            Ok(()) => return fs::File::open(root)?.sync_all().map(|()| StoreOutcome::New),
            Err(error) if !dir.exists() => return Err(error),
            Err(_) => {}
        }
    }
    let held = parse(&fs::read(dir.join(PAYLOAD))?)?;
    Ok(if canonical_digest(&held) == canonical_digest(&bundle) { StoreOutcome::Repeat } else { StoreOutcome::Conflict })
}

/// Writes the folder under a passing name in `parent`.
fn stage(parent: &Path, bundle: &Value) -> io::Result<TempDir> {
    fs::create_dir_all(parent)?;
    // The umask decides, as it would for any other folder.
    let staged =
        tempfile::Builder::new().prefix(".tmp-").permissions(fs::Permissions::from_mode(0o777)).tempdir_in(parent)?;
    fs::write(staged.path().join(PAYLOAD), document(bundle))?;
    for &member in Member::ALL {
        let path = staged.path().join(member.file());
        match &bundle[member.word()] {
            Value::Null => {}
            Value::Object(files) if member == Member::Raw => {
                for (name, text) in files {
                    let file = path.join(name);
                    fs::create_dir_all(file.parent().unwrap_or(&path))?;
                    fs::write(file, text.as_str().unwrap_or_default())?;
                }
            }
            Value::Array(lines) if member.is_lines() => {
                fs::write(path, lines.iter().map(|line| format!("{line}\n")).collect::<String>())?;
            }
            value => fs::write(path, document(value))?,
        }
    }
    Ok(staged)
}

/// Indented for people, unless that would make it too large to validate.
fn document(value: &Value) -> Vec<u8> {
    let mut indented = Bounded(Vec::new());
    match serde_json::to_writer_pretty(&mut indented, value) {
        Ok(()) => [indented.0.as_slice(), b"\n"].concat(),
        Err(_) => value.to_string().into_bytes(),
    }
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() < MOST_BYTES {
            self.0.write(bytes)
        } else {
            Err(io::ErrorKind::FileTooLarge.into())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
