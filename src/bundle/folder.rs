//! Reading a folder that a stranger made: no link is followed, and nothing is read without a bound.

use std::{
    fs::{self, OpenOptions},
    io,
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use serde_json::{Map, Value};

use super::{
    finding::{Code, Findings, Level, Spot},
    format::Member,
    part::{BundlePart, Parts},
};
use crate::{disk, encoding, model::Keyword};

/// The most that one file may hold, and all of `raw-redacted/` together.
pub const MOST_BYTES: usize = 32 << 20;

/// The most files and folders in `raw-redacted/`.
pub const MOST_RAW_FILES: usize = 1000;

/// Reads every file of the folder but the payload.
pub fn read(dir: &Path, findings: &mut Findings) -> Parts {
    let mut parts = Parts::default();
    for &member in Member::ALL {
        let (path, spot) = (dir.join(member.file()), Spot::whole(member.file()));
        let part = if is_absent(&path) {
            match member {
                Member::Signature => {}
                Member::RedactionLog => {
                    findings.error(Code::RedactionLogMissing, spot, "the file is missing; it may be empty");
                }
                _ if member.is_required() => findings.error(Code::FileMissing, spot, "the file is missing"),
                _ => findings.add(Level::Info, Code::OptionalFileMissing, spot, "this is optional, and not there"),
            }
            None
        } else if member == Member::Raw {
            BundlePart::of_file(member, raw_files(&path, findings).to_string(), findings)
        } else {
            text(&path, member.file(), findings).and_then(|text| BundlePart::of_file(member, text, findings))
        };
        parts.0.extend(part.map(|part| (member.word().to_owned(), part)));
    }
    parts
}

pub fn is_absent(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

/// The text of the file that findings call `name`.
pub fn text(path: &Path, name: &str, findings: &mut Findings) -> Option<String> {
    decode(&bytes(path, name, MOST_BYTES, findings)?, name, findings)
}

pub fn decode(bytes: &[u8], file: &str, findings: &mut Findings) -> Option<String> {
    let report = |error: encoding::Undecodable| {
        findings.error(Code::SchemaInvalid, Spot { file, line: error.line }, format!("{error}; save it as UTF-8"));
    };
    encoding::decode(bytes).map_err(report).ok()
}

pub fn too_large() -> String {
    format!("more than {} MiB; split the run into several bundles", MOST_BYTES >> 20)
}

fn bytes(path: &Path, name: &str, most: usize, findings: &mut Findings) -> Option<Vec<u8>> {
    let read = || {
        if !fs::symlink_metadata(path)?.is_file() {
            return Err(io::Error::other("a link, a device or a folder stands here; put the file itself in its place"));
        }
        // The flags cover a file that is swapped after that look.
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        disk::read_at_most(file, most as u64)
    };
    let why =
        |error: io::Error| if error.kind() == io::ErrorKind::FileTooLarge { too_large() } else { error.to_string() };
    read().map_err(|error| findings.error(Code::FileRefused, Spot::whole(name), why(error))).ok()
}

/// The text of each file under `root`, by its path there.
fn raw_files(root: &Path, findings: &mut Findings) -> Value {
    let top = Member::Raw.file();
    let mut files = Map::new();
    if !fs::symlink_metadata(root).is_ok_and(|found| found.is_dir()) {
        findings.error(Code::FileRefused, Spot::whole(top), "a link or a file stands here; it must be a folder");
        return files.into();
    }
    let mut room = MOST_BYTES;
    let walk = walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name();
    for (index, entry) in walk.into_iter().enumerate() {
        match entry {
            _ if index == MOST_RAW_FILES => {
                findings.error(Code::FileRefused, Spot::whole(top), format!("more than {MOST_RAW_FILES} files"));
                break;
            }
            Err(error) => findings.error(Code::FileRefused, Spot::whole(top), error.to_string()),
            Ok(entry) if entry.file_type().is_dir() => {}
            Ok(entry) => {
                let name = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_string_lossy().into_owned();
                let Some(bytes) = bytes(entry.path(), &format!("{top}/{name}"), room, findings) else { continue };
                room -= bytes.len();
                files.insert(name, encoding::decode_lossy(&bytes).into());
            }
        }
    }
    files.into()
}
