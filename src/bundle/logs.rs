//! Whether a bundle's logs and raw files agree with the rest of it.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{
    finding::{Code, Findings, Spot},
    folder::MOST_RAW_FILES,
    format::{IssueManifest, JudgeLogEntry, Member, RedactionLog},
    part::{JsonItem, Parts},
};
use crate::digest::Digest;

pub fn check(parts: &Parts, findings: &mut Findings) {
    check_redactions(parts, findings);
    // Digests, since an id can be megabytes long and would be copied for each of its dimensions.
    let judged = |item: &JsonItem| {
        Some((Digest::of(item.value["mission_id"].as_str()?), Digest::of(item.value["dimension"].as_str()?)))
    };
    let mut unscored: BTreeSet<_> = parts.items(Member::JudgeLog).filter_map(|item| judged(&item)).collect();
    for score in parts.items(Member::Scores) {
        let Some(id) = score.value["mission_id"].as_str().map(Digest::of) else { continue };
        for dimension in score.value["dimensions"].as_object().into_iter().flat_map(Map::keys) {
            unscored.remove(&(id, Digest::of(dimension)));
        }
    }
    for item in parts.items(Member::JudgeLog) {
        let Some(JudgeLogEntry { mission_id, dimension, .. }) = item.read(findings) else { continue };
        if judged(&item).is_some_and(|key| unscored.contains(&key)) {
            let message = format!("`{dimension}` of {mission_id} was judged, and is not in the scores");
            findings.error(Code::FilesDisagree, item.spot(), message);
        }
    }
    parts.single(Member::Issues).and_then(|item| item.read::<IssueManifest>(findings));
}

fn check_redactions(parts: &Parts, findings: &mut Findings) {
    let top = format!("{}/", Member::Raw.file());
    let log = parts.items(Member::RedactionLog).filter_map(|item| item.read::<RedactionLog>(findings));
    let (mut files, mut entries) = (BTreeSet::new(), BTreeSet::new());
    for line in log {
        files.extend(line.file.map(|file| file.strip_prefix(&top).unwrap_or(&file).to_owned()));
        entries.extend(line.seq);
    }
    let raw = parts.single(Member::Raw).map(|item| raw_names(item, findings)).unwrap_or_default();
    for name in raw.difference(&files) {
        let message = "the redaction log has no entry for this file";
        findings.error(Code::RedactionLogMissing, Spot::whole(&format!("{top}{name:.255}")), message);
    }
    for entry in parts.items(Member::Ledger).filter(|entry| entry.value["kind"] == "redaction") {
        if let Some(seq) = entry.value["data"]["seq"].as_u64().filter(|seq| !entries.contains(seq)) {
            let message = format!("entry {seq} was redacted, and the redaction log does not say so");
            findings.error(Code::RedactionLogMissing, entry.spot(), message);
        }
    }
}

/// `serve` writes these files, so a name must stay inside the folder and be one that a file can have.
fn raw_names(item: JsonItem, findings: &mut Findings) -> BTreeSet<String> {
    let spot = item.spot();
    let files = match item.value {
        Value::Object(files) if files.values().all(Value::is_string) => files,
        _ => {
            findings.error(Code::SchemaInvalid, spot, "expected a JSON object that gives each file's text");
            return BTreeSet::new();
        }
    };
    let mut paths = BTreeSet::new();
    for name in files.keys().take(MOST_RAW_FILES + 1) {
        let folders = || name.match_indices('/').map(|(at, _)| &name[..at]);
        let is_step = |step: &str| !matches!(step, "" | "." | "..") && !step.contains(['\\', '\0']);
        if name.len() > 255 || !name.split('/').all(is_step) || folders().any(|folder| files.contains_key(folder)) {
            findings.error(Code::FileRefused, spot, format!("`{name:.255}` cannot be a file in raw-redacted/"));
        } else {
            paths.extend(folders().chain([name.as_str()]));
        }
    }
    if paths.len() > MOST_RAW_FILES {
        findings.error(Code::FileRefused, spot, format!("more than {MOST_RAW_FILES} files"));
    }
    files.into_iter().map(|(name, _)| name).collect()
}
