//! Turning a payload into a folder. A reader sees all of a bundle or none of it.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    rc::Rc,
};

use serde::Serialize;
use serde_json::Value;
use tempfile::TempDir;

use super::{
    finding::Findings,
    folder::MOST_BYTES,
    format::{Member, PAYLOAD, RunId},
    part::Parts,
    sign::Signer,
    validate::BundlePayload,
};
use crate::{disk, encoding, model::Keyword};

/// Begins the name of a folder that is still being written. No run id begins so.
const STAGING: &str = ".tmp-";

/// Writes `Outcome::bundle` as the folder `dir`, replacing an earlier bundle there.
pub fn write(dir: &Path, bundle: &Value, signer: Option<&Signer>) -> io::Result<()> {
    let mut bundle = bundle.clone();
    if let Some((signer, members)) = signer.zip(bundle.as_object_mut()) {
        signer.sign(members);
    }
    let staged = stage(dir.parent().unwrap_or(Path::new(".")), &split(document(&bundle)?))?;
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
pub fn store(root: &Path, run_id: &RunId, payload: BundlePayload) -> io::Result<StoreOutcome> {
    let dir = root.join(run_id.as_str());
    if !dir.exists() {
        // Keeps another server's `sweep` away from the folder while it is staged.
        let guard = fs::File::open(root)?;
        guard.lock_shared()?;
        let staged = stage(root, &payload)?;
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
    let sent = payload.parts.digests();
    drop(payload);
    let held = split(encoding::decode(&fs::read(dir.join(PAYLOAD))?).map_err(io::Error::other)?);
    Ok(if held.parts.digests() == sent { StoreOutcome::Repeat } else { StoreOutcome::Conflict })
}

/// Removes what a server that was killed had half written under `root`.
pub fn sweep(root: &Path) -> io::Result<()> {
    let guard = fs::File::open(root)?;
    guard.lock()?;
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(STAGING) && entry.file_type()?.is_dir() {
            tracing::debug!(folder = %entry.path().display(), "removing a bundle that was never finished");
            disk::remove(&entry.path())?;
        }
    }
    Ok(())
}

/// For a payload that is known to be sound.
fn split(text: String) -> BundlePayload {
    let text = Rc::new(text);
    BundlePayload { parts: Parts::of_payload(PAYLOAD, &text, &mut Findings::default()).unwrap_or_default(), text }
}

/// Writes the folder under a passing name in `parent`.
fn stage(parent: &Path, payload: &BundlePayload) -> io::Result<TempDir> {
    fs::create_dir_all(parent)?;
    // The umask decides, as it would for any other folder.
    let staged =
        tempfile::Builder::new().prefix(STAGING).permissions(fs::Permissions::from_mode(0o777)).tempdir_in(parent)?;
    fs::write(staged.path().join(PAYLOAD), &*payload.text)?;
    for (member, part) in Member::ALL.iter().filter_map(|member| Some((*member, payload.parts.get(*member)?))) {
        let path = staged.path().join(member.file());
        if member.is_lines() {
            fs::write(path, part.items().map(|line| format!("{}\n", line.value)).collect::<String>())?;
        } else if member == Member::Raw {
            for raw in part.items() {
                for (name, text) in raw.value.as_object().into_iter().flatten() {
                    let file = path.join(name);
                    fs::create_dir_all(file.parent().unwrap_or(&path))?;
                    fs::write(file, text.as_str().unwrap_or_default())?;
                }
            }
        } else {
            fs::write(path, document(part)?)?;
        }
    }
    Ok(staged)
}

/// Indented for people, unless that would make it too large to validate.
fn document(value: &impl Serialize) -> io::Result<String> {
    let mut indented = Bounded(Vec::new());
    match serde_json::to_writer_pretty(&mut indented, value) {
        Ok(()) => Ok(String::from_utf8(indented.0).map_err(io::Error::other)? + "\n"),
        Err(_) => Ok(serde_json::to_string(value)?),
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
