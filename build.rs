//! Gives cache keys a fingerprint of Gauntlet's own source and of the versions of its libraries. Two builds with one
//! version number, as from two commits, may judge differently; two builds of the same source, on any machines, share
//! their results.

use std::{fs, io, path::Path};

use sha2::{Digest, Sha256};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let mut hasher = Sha256::new();
    hash(Path::new("src"), &mut hasher)?;
    // A crate that another one depends on has no lock file of its own.
    if let Ok(lock) = fs::read("Cargo.lock") {
        println!("cargo::rerun-if-changed=Cargo.lock");
        hasher.update(lock);
    }
    let digits: String = hasher.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    println!("cargo::rustc-env=GAUNTLET_SOURCE={digits}");
    Ok(())
}

fn hash(folder: &Path, hasher: &mut Sha256) -> io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries
        .retain(|entry| entry.file_name().to_str().is_some_and(|name| !name.starts_with('.') && name != "__pycache__"));
    entries.sort_by_key(fs::DirEntry::file_name);
    for path in entries.iter().map(fs::DirEntry::path) {
        if path.is_dir() {
            hash(&path, hasher)?;
        } else {
            hasher.update(Sha256::digest(fs::read(path)?));
        }
    }
    Ok(())
}
