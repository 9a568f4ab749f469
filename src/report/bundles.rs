//! A folder for each mission's result bundle.

use std::{collections::HashSet, fs, io, path::Path};

use crate::{
    bundle::{self, Signer, format::PAYLOAD},
    digest::Digest,
    record::Report,
};

/// Leaves in `dir` this run's bundles and no older one, which could be taken for this run's.
pub fn write_bundles(dir: &Path, report: &Report, signer: Option<&Signer>) -> io::Result<()> {
    let mut names = HashSet::new();
    for (id, bundle) in report.nodes.iter().filter_map(|node| Some((&node.id, node.outcome.bundle.as_ref()?))) {
        let words: Vec<_> =
            id.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|it| !it.is_empty()).collect();
        let mut name = words.join("-");
        // Some file systems ignore letter case.
        if !(1..=120).contains(&name.len()) || names.contains(&name.to_lowercase()) {
            name = format!("{name:.100}-{}", Digest::of(id).short());
        }
        bundle::write(&dir.join(&name), bundle, signer)?;
        names.insert(name.to_lowercase());
    }
    for old in fs::read_dir(dir).into_iter().flatten().flatten() {
        if !names.contains(&old.file_name().to_string_lossy().to_lowercase()) && old.path().join(PAYLOAD).is_file() {
            fs::remove_dir_all(old.path())?;
        }
    }
    Ok(())
}
