//! Whether a bundle's logs and raw files agree with the rest of it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    finding::{Code, Findings, Spot},
    folder::MOST_RAW_FILES,
    format::{IssueManifest, JudgeLogEntry, Member, RedactionLog},
    part::{JsonItem, Parts},
};

pub fn check(parts: &Parts, findings: &mut Findings) {
    check_redactions(parts, findings);
    let scores = parts.items(Member::Scores).iter().map(|item| &item.value);
    let scores: BTreeMap<_, _> = scores.filter_map(|score| Some((score["mission_id"].as_str()?, score))).collect();
    for item in parts.items(Member::JudgeLog) {
        let Some(JudgeLogEntry { mission_id, dimension, .. }) = item.read(findings) else { continue };
        if scores.get(mission_id.as_str()).is_none_or(|score| score["dimensions"][&dimension].is_null()) {
            let message = format!("`{dimension}` of {mission_id} was judged, and is not in the scores");
            findings.error(Code::FilesDisagree, item.spot(), message);
        }
    }
    parts.single(Member::Issues).and_then(|item| item.read::<IssueManifest>(findings));
}

fn check_redactions(parts: &Parts, findings: &mut Findings) {
    let top = format!("{}/", Member::Raw.file());
    let log = parts.items(Member::RedactionLog).iter().filter_map(|item| item.read::<RedactionLog>(findings));
    let (mut files, mut entries) = (BTreeSet::new(), BTreeSet::new());
    for line in log {
        files.extend(line.file.map(|file| file.strip_prefix(&top).unwrap_or(&file).to_owned()));
        entries.extend(line.seq);
    }
    let raw = parts.single(Member::Raw).map(|item| raw_names(item, findings)).unwrap_or_default();
    for name in raw.difference(&files) {
        let message = "the redaction log has no entry for this file";
        findings.error(Code::RedactionLogMissing, Spot::whole(&format!("{top}{name}")), message);
    }
    for entry in parts.items(Member::Ledger).iter().filter(|entry| entry.value["kind"] == "redaction") {
        if let Some(seq) = entry.value["data"]["seq"].as_u64().filter(|seq| !entries.contains(seq)) {
            let message = format!("entry {seq} was redacted, and the redaction log does not say so");
            findings.error(Code::RedactionLogMissing, entry.spot(), message);
        }
    }
}

/// `serve` writes these files, so a name must stay inside the folder and be one that a file can have.
fn raw_names(item: &JsonItem, findings: &mut Findings) -> BTreeSet<String> {
    let files = item.read::<BTreeMap<String, String>>(findings).unwrap_or_default();
    let mut paths = BTreeSet::new();
    for name in files.keys().take(MOST_RAW_FILES + 1) {
        let folders = || name.match_indices('/').map(|(at, _)| &name[..at]);
        let is_step = |step: &str| !matches!(step, "" | "." | "..") && !step.contains(['\\', '\0']);
        if name.len() > 255 || !name.split('/').all(is_step) || folders().any(|folder| files.contains_key(folder)) {
            findings.error(Code::FileRefused, item.spot(), format!("`{name}` cannot be a file in raw-redacted/"));
        } else {
            paths.extend(folders().chain([name.as_str()]));
        }
    }
    if paths.len() > MOST_RAW_FILES {
        findings.error(Code::FileRefused, item.spot(), format!("more than {MOST_RAW_FILES} files"));
    }
    files.into_keys().collect()
}
