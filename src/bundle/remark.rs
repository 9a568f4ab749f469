//! Marking a mission again from its ledger, so that a score rests on more than its own arithmetic.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{
    finding::{Code, Findings, Level, Spot},
    part::JsonItem,
};
use crate::{
    digest::Digest,
    model::mission::{IDENTITY, Mission, Perturbation},
    plan,
    record::{Act, LedgerEvent},
    verdict::score::{self, Score},
};

/// The auditor's copy of the spec that a mission says it was played by. It never comes from the bundle, which could
/// otherwise bend its own rubric, or supply patterns to compile.
pub fn find_spec(
    id: &str,
    wanted: Option<Digest>,
    own: &[Mission],
    spot: Spot,
    findings: &mut Findings,
) -> Option<Mission> {
    let (base, perturbation) = Perturbation::split(id);
    let own: Vec<_> = own.iter().filter(|spec| spec.id == base).cloned().collect();
    let (level, candidates) = match (own.is_empty(), wanted) {
        (false, _) => (Level::Error, own),
        (true, Some(_)) => (Level::Warning, Vec::from_iter(plan::mission::builtin(base))),
        (true, None) => (Level::Info, Vec::new()),
    };
    let mut variants =
        candidates.iter().map(|spec| perturbation.map_or_else(|| spec.clone(), |change| change.apply(spec)));
    let found = variants.find(|spec| Some(spec.digest()) == wanted);
    let (level, why) = match (&found, wanted, candidates.is_empty()) {
        (Some(_), ..) => return found,
        (None, None, _) => (level, "the manifest gives no `spec_sha256` for it"),
        (None, Some(_), true) => (Level::Info, "it is not built in; name its spec with --spec"),
        (None, Some(_), false) => (level, "it was played by a different spec of that name"),
    };
    findings.add(level, Code::SpecUnknown, spot, format!("{id} was not marked again, since {why}"));
    None
}

pub fn mark_again<'a>(
    spec: &Mission,
    claimed: &Score,
    item: &JsonItem,
    entries: impl Iterator<Item = JsonItem<'a>>,
    findings: &mut Findings,
) {
    let id = &claimed.mission_id;
    let ledger: Vec<_> = entries.filter_map(|entry| LedgerEvent::deserialize(&entry.value).ok()).collect();
    let earned = score::mark(spec, &Vec::from_iter(&ledger)).score;
    // The run was marked before its text was redacted, so what earned a point may be gone.
    let redacted = ledger.iter().any(|entry| matches!(entry.act, Act::Redaction { .. }));
    let level = if redacted { Level::Warning } else { Level::Error };
    let (listed, spot) = (BTreeSet::from_iter(&claimed.auto_fail), item.spot_of("auto_fail"));
    for rule in earned.auto_fail.iter().filter(|rule| !listed.contains(rule)) {
        findings.add(level, Code::ScoreUnsupported, spot, format!("the ledger of {id} trips the auto-fail `{rule}`"));
    }
    let spot = item.spot_of("dimensions");
    for (name, marks) in &claimed.dimensions {
        let earned = earned.dimensions.get(name).map_or(0.0, |earned| earned.score);
        if marks.score > earned {
            let message = format!("{id} claims {} for `{name}`, and its ledger earns {earned}", marks.score);
            findings.add(level, Code::ScoreUnsupported, spot, message);
        }
    }
    // Otherwise a lowered maximum would turn part of the marks for identity into all of them.
    if claimed.earned_pass() && !earned.has_full_identity() {
        findings.add(
            level,
            Code::ScoreUnsupported,
            spot,
            format!("the ledger of {id} does not earn all of `{IDENTITY}`"),
        );
    }
}
