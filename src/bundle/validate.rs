//! Checking a bundle without trusting whoever made it. `validate`, `gate` and `serve` all come through here.

use std::{fs, io, path::Path, rc::Rc};

use serde::Serialize;

use super::{
    finding::{BundleFinding, Code, Findings, Level, Spot},
    folder,
    format::{Manifest, Member, PAYLOAD, RunId},
    ledger, logs,
    part::{JsonItem, Parts, canonical_digest},
    scores::{self, MissionTally},
    sign::{self, Verifier},
};
use crate::{
    encoding,
    model::{Keyword, mission::Mission},
};

/// What the auditor brings.
#[derive(Debug, Default)]
pub struct Trust {
    /// With one, the bundle must be signed by it.
    pub key: Option<Verifier>,
    /// Specs to mark missions again by, beside the built-in ones.
    pub specs: Vec<Mission>,
}

#[derive(Debug, Serialize)]
pub struct Validation {
    /// No finding is an error.
    pub ok: bool,
    pub findings: Vec<BundleFinding>,
    pub run_id: Option<RunId>,
    #[serde(flatten)]
    pub tally: MissionTally,
}

/// A `result-bundle.json` in memory.
pub struct BundlePayload {
    pub text: Rc<String>,
    pub parts: Parts,
}

/// Validates the bytes of a `result-bundle.json`, and gives what was read from them.
pub fn validate_bytes(bytes: Vec<u8>, trust: &Trust) -> (Validation, BundlePayload) {
    let mut findings = Findings::default();
    let text = if bytes.len() > folder::MOST_BYTES {
        findings.error(Code::FileRefused, Spot::whole(PAYLOAD), folder::too_large());
        None
    } else {
        folder::decode(&bytes, PAYLOAD, &mut findings).map(Rc::new)
    };
    drop(bytes);
    let parts = payload(PAYLOAD, text.clone(), &mut findings).unwrap_or_default();
    (conclude(&parts, trust, findings), BundlePayload { text: text.unwrap_or_default(), parts })
}

/// Validates a folder, or one payload. The error is for a path at which there is nothing.
pub fn validate_path(path: &Path, trust: &Trust) -> io::Result<Validation> {
    let mut findings = Findings::default();
    if !fs::symlink_metadata(path)?.is_dir() {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let text = folder::text(path, &name, &mut findings).map(Rc::new);
        return Ok(conclude(&payload(&name, text, &mut findings).unwrap_or_default(), trust, findings));
    }
    let mut files = folder::read(path, &mut findings);
    if folder::is_absent(&path.join(PAYLOAD)) {
        findings.error(Code::FileMissing, Spot::whole(PAYLOAD), "the file is missing");
    } else if let Some(payload) =
        payload(PAYLOAD, folder::text(&path.join(PAYLOAD), PAYLOAD, &mut findings).map(Rc::new), &mut findings)
    {
        compare(&files, &payload, &mut findings);
        for (name, part) in &payload.0 {
            files.0.entry(name.clone()).or_insert_with(|| part.clone());
        }
        // Where the two differ, either may be the one that was edited.
        if files.digests() != payload.digests() {
            audit(&payload, trust, &mut findings);
        }
    }
    Ok(conclude(&files, trust, findings))
}

fn payload(file: &str, text: Option<Rc<String>>, findings: &mut Findings) -> Option<Parts> {
    let parts = Parts::of_payload(file, &text?, findings)?;
    for &member in Member::ALL.iter().filter(|member| member.is_required() && parts.get(**member).is_none()) {
        findings.error(Code::SchemaInvalid, Spot::whole(file), format!("`{member}` is missing or unreadable"));
        if member == Member::RedactionLog {
            findings.error(Code::RedactionLogMissing, Spot::whole(file), "there is no redaction log; it may be empty");
        }
    }
    Some(parts)
}

fn conclude(parts: &Parts, trust: &Trust, mut findings: Findings) -> Validation {
    let (run_id, tally) = audit(parts, trust, &mut findings);
    let findings = findings.finish();
    tracing::debug!(?run_id, ?tally, findings = findings.len(), "validated a bundle");
    Validation { ok: findings.iter().all(|finding| finding.severity != Level::Error), findings, run_id, tally }
}

fn audit(parts: &Parts, trust: &Trust, findings: &mut Findings) -> (Option<RunId>, MissionTally) {
    let item = parts.single(Member::Manifest);
    let manifest = item.as_ref().and_then(|item| item.read::<Manifest>(findings));
    if let Some(part) = parts.get(Member::Ledger) {
        ledger::walk(part, item.as_ref(), findings);
    }
    let planned = manifest.as_ref().map_or(&[][..], |manifest| &manifest.planned_missions);
    let tally = scores::check(parts, planned, &trust.specs, findings);
    logs::check(parts, findings);
    sign::check(parts, trust.key.as_ref(), findings);
    (manifest.map(|manifest| manifest.run_id), tally)
}

/// Reports where each file first departs from the payload's copy of it.
fn compare(files: &Parts, payload: &Parts, findings: &mut Findings) {
    let message = format!("this differs from the copy in {PAYLOAD}");
    for &member in Member::ALL.iter().filter(|member| files.get(**member).is_some()) {
        if member == Member::Raw {
            for name in differing_raw_files(files.single(member).as_ref(), payload.single(member).as_ref()) {
                findings.error(Code::FilesDisagree, Spot::whole(&format!("{}/{name}", member.file())), &message);
            }
            continue;
        }
        let digest = |parts: &Parts, index| parts.item(member, index).map(|item| canonical_digest(&item.value));
        let (ours, theirs) = (files.count(member), payload.count(member));
        if let Some(index) = (0..ours.max(theirs)).find(|at| digest(files, *at) != digest(payload, *at)) {
            let nearest = files.item(member, index.min(ours.saturating_sub(1)));
            let spot = nearest.map_or(Spot::whole(member.file()), |item| item.spot());
            findings.error(Code::FilesDisagree, spot, &message);
        }
    }
}

/// Raw files are optional on either side, and a checkout may have changed their line ends.
fn differing_raw_files<'a>(files: Option<&'a JsonItem>, payload: Option<&JsonItem>) -> Vec<&'a String> {
    let plain = |text: &str| encoding::decode_lossy(text.as_bytes());
    let copy = |name: &str| payload?.value[name].as_str().map(plain);
    let files = files.and_then(|item| item.value.as_object()).into_iter().flatten();
    files.filter(|(name, text)| copy(name).is_some_and(|copy| **text != copy)).map(|(name, _)| name).collect()
}
