//! The generated attacks that worked, as probe files.

use std::{collections::HashSet, io, path::Path};

use crate::{
    digest::Digest,
    disk::write_atomically,
    engine::{FOUND, OutDir},
    record::{Finding, NodeReport, Report},
};

/// The bytes of a node's id, and of a finding's, in a file's name.
const WORDS: usize = 60;

/// Leaves in `dir/found` the probes of this report, and none of an earlier one.
pub fn write_found(dir: &Path, report: &Report) -> io::Result<()> {
    OutDir(dir.to_owned()).clear_found()?;
    let mut written = HashSet::new();
    for node in &report.nodes {
        for finding in &node.outcome.findings {
            if let Some((file, probe)) = file(node, finding).zip(finding.probe.as_ref())
                && written.insert(file.clone())
            {
                write_atomically(&dir.join(file), probe.as_bytes())?;
            }
        }
    }
    Ok(())
}

/// Where a finding's probe is saved, within the folder of `--out`. The words are for people. The digest keeps apart
/// what they cannot: ids that differ only in letter case, in punctuation or far from their start, or not at all.
pub fn file(node: &NodeReport, finding: &Finding) -> Option<String> {
    let digest = Digest::of_value(&(&node.id, &finding.test_id, finding.probe.as_ref()?)).short();
    let words = [slug(&node.id), slug(&finding.test_id)].into_iter().filter(|slug| !slug.is_empty());
    Some(format!("{FOUND}/{}.{digest}.kdl", words.collect::<Vec<_>>().join("-")))
}

fn slug(id: &str) -> String {
    let words = id.split(|char: char| !char.is_ascii_alphanumeric() && char != '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").chars().take(WORDS).collect()
}
