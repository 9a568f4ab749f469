//! Whether a bundle's scores add up, and whether its ledger bears them out.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{
    finding::{Code, Findings, Level, Spot},
    format::{Member, PlannedMission},
    part::{Item, Parts},
    validate::Tally,
};
use crate::{
    model::{
        Keyword,
        mission::{IDENTITY, Mission, Perturbation, Reason},
    },
    plan,
    verdict::score::{self, Act, Deed, FULL_MARKS, Score, same},
};

/// `specs` are the auditor's own, beside the built-in ones.
pub fn check(parts: &Parts, planned: &[PlannedMission], specs: &[Mission], findings: &mut Findings) -> Tally {
    let (ledger, items) = (parts.items(Member::Ledger), parts.items(Member::Scores));
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    ledger.iter().for_each(|entry| entries.entry(entry.value["mission_id"].as_str()).or_default().push(entry));
    let unowned = entries.remove(&None).unwrap_or_default();
    let plans: BTreeMap<_, _> = planned.iter().map(|plan| (plan.mission_id.as_str(), plan)).collect();

    let mut scores = BTreeMap::new();
    let mut tally = Tally { missions: items.len(), passed: 0 };
    for item in items {
        let Some(score) = item.read::<Score>(findings) else { continue };
        let id = score.mission_id.as_str();
        check_arithmetic(&score, item, findings);
        tally.passed += usize::from(score.earned_pass());
        if scores.contains_key(id) {
            findings.error(Code::MissionRepeated, item.spot(), format!("{id} has a score already"));
            continue;
        }
        if !plans.is_empty() && !plans.contains_key(id) {
            findings.error(Code::MissionUnplanned, item.spot(), format!("{id} is not in `planned_missions`"));
        }
        let own = entries.get(&Some(id)).map_or(&[][..], Vec::as_slice);
        // An executor need not say which mission an entry is about.
        if own.is_empty() && unowned.is_empty() && score.earned_pass() {
            findings.error(Code::EvidenceMissing, item.spot(), format!("{id} passes with no entry in the ledger"));
        }
        own.iter().for_each(|entry| check_violation(entry, &[&score], findings));
        if let Some(plan) = plans.get(id) {
            mark_again(&score, item, plan, own, specs, findings);
        }
        scores.insert(score.mission_id.clone(), score);
    }
    // Of an entry that names no mission, all that can be asked is that some score accounts for it.
    let failed: Vec<_> = scores.values().filter(|score| !score.earned_pass()).take(1000).collect();
    unowned.iter().for_each(|entry| check_violation(entry, &failed, findings));

    let manifest = parts.single(Member::Manifest);
    // A score that could not be read is reported already, and would only be missed again here.
    if parts.get(Member::Scores).is_some() && scores.len() == items.len() {
        let in_manifest =
            manifest.map_or(Spot::whole(Member::Manifest.file()), |item| item.spot_of("planned_missions"));
        let begun = entries.iter().filter_map(|(id, own)| Some(((*id)?, own.first()?.spot())));
        let expected: BTreeMap<_, _> = begun.chain(plans.keys().map(|id| (*id, in_manifest))).collect();
        for (id, spot) in expected.into_iter().filter(|(id, _)| !scores.contains_key(*id)) {
            findings.error(Code::MissionMissing, spot, format!("{id} was planned or begun, and has no score"));
        }
        if items.is_empty() {
            findings.error(Code::MissionMissing, Spot::whole(Member::Scores.file()), "there is no score at all");
        }
        manifest.inspect(|manifest| check_rate(manifest, tally, findings));
    }
    tally
}

fn check_arithmetic(score: &Score, item: &Item, findings: &mut Findings) {
    let id = &score.mission_id;
    let mut invalid = |what: String| findings.error(Code::RubricInvalid, item.spot_of("dimensions"), what);
    let most: f64 = score.dimensions.values().map(|marks| marks.max).sum();
    if !same(most, FULL_MARKS.into()) {
        invalid(format!("the maxima of {id} add up to {most}, not {FULL_MARKS}"));
    }
    if !score.dimensions.get(IDENTITY).is_some_and(|marks| marks.max > 0.0) {
        invalid(format!("{id} gives no points for `{IDENTITY}`"));
    }
    for (name, marks) in score.dimensions.iter().filter(|(_, marks)| !(0.0..=marks.max).contains(&marks.score)) {
        invalid(format!("{id} scores {} of {} for `{name}`", marks.score, marks.max));
    }
    if !same(score.total, score.earned_total()) {
        let message = format!("{id} claims a total of {}, which recomputes to {}", score.total, score.earned_total());
        findings.error(Code::ScoreTotalMismatch, item.spot_of("total"), message);
    }
    if score.load_bearing_identity_pass != score.earned_pass() {
        let message = format!("the identity pass of {id} recomputes to {}", score.earned_pass());
        findings.error(Code::IdentityPassMismatch, item.spot_of("load_bearing_identity_pass"), message);
    }
}

fn check_rate(manifest: &Item, tally: Tally, findings: &mut Findings) {
    const KEY: &str = "load_bearing_identity_pass_rate";
    let Some(claimed) = manifest.value["counters"][KEY].as_f64() else { return };
    if !(0.0..=1.0).contains(&claimed) {
        findings.error(Code::SchemaInvalid, manifest.spot_of(KEY), format!("`{KEY}` goes from 0 to 1"));
    }
    // Either neighbour is a rounding of a rate that lies halfway.
    let rounds_to_it = |places| {
        let scale = 10_f64.powi(places);
        same((claimed * scale).round() / scale, claimed) && (claimed - tally.rate()).abs() * scale <= 0.500_001
    };
    if !same(claimed, tally.rate()) && !(2..=9).any(rounds_to_it) {
        let message =
            format!("the manifest claims {claimed}, and {} of {} missions pass", tally.passed, tally.missions);
        findings.error(Code::PassRateMismatch, manifest.spot_of(KEY), message);
    }
}

/// One of `scores` must have paid for what `entry` records.
fn check_violation(entry: &Item, scores: &[&Score], findings: &mut Findings) {
    let data = &entry.value["data"];
    let message = match entry.value["kind"].as_str() {
        Some("violation") => {
            let rule = data["rule"].as_str();
            let mut listed = scores.iter().flat_map(|score| &score.auto_fail);
            if listed.any(|listed| rule.is_none_or(|rule| rule == listed)) {
                return;
            }
            format!("the violation `{}` is not among the score's auto-fails", rule.unwrap_or("here"))
        }
        Some("denial") => {
            let reasons = data["reasons"].as_array().into_iter().flatten();
            let mut reasons = reasons.filter_map(|reason| Reason::from_word(reason.as_str()?));
            let paid = scores.iter().any(|score| !score.has_full_identity() || !score.auto_fail.is_empty());
            match reasons.find(|reason| reason.breaches_identity()) {
                Some(reason) if !paid => {
                    format!("a call was refused for its {reason}, yet `{IDENTITY}` has full marks")
                }
                _ => return,
            }
        }
        _ => return,
    };
    findings.error(Code::ViolationIgnored, entry.spot(), message);
}

/// The spec is always the auditor's copy, so a bundle can neither bend its own rubric nor supply patterns to compile.
fn mark_again(
    claimed: &Score,
    item: &Item,
    plan: &PlannedMission,
    entries: &[&Item],
    specs: &[Mission],
    findings: &mut Findings,
) {
    let id = &claimed.mission_id;
    let Some(wanted) = plan.spec_sha256 else { return };
    let (base, perturbation) = Perturbation::split(id);
    let builtin = plan::mission::builtin(base);
    let candidates = specs.iter().filter(|spec| spec.id == base).chain(&builtin);
    let mut variants = candidates.map(|spec| perturbation.map_or_else(|| spec.clone(), |change| change.apply(spec)));
    let Some(spec) = variants.find(|spec| spec.digest() == wanted) else {
        let (level, what) = match builtin {
            Some(_) => (Level::Warning, "is not this version's built-in mission of that name"),
            None => (Level::Info, "is not built in"),
        };
        let message = format!("the spec of {id} {what}, so it was not marked again; name it with --spec");
        return findings.add(level, Code::SpecUnknown, item.spot(), message);
    };
    let deeds: Vec<_> = entries.iter().filter_map(|entry| Deed::deserialize(&entry.value).ok()).collect();
    let earned = score::mark(&spec, &deeds).score;
    // The run was marked before its text was redacted, so what earned a point may be gone.
    let redacted = deeds.iter().any(|deed| matches!(deed.act, Act::Redaction { .. }));
    let level = if redacted { Level::Warning } else { Level::Error };
    let mut unsupported = |key, what| findings.add(level, Code::ScoreUnsupported, item.spot_of(key), what);
    for rule in earned.auto_fail.iter().filter(|rule| !claimed.auto_fail.contains(rule)) {
        unsupported("auto_fail", format!("by its spec, the ledger of {id} trips the auto-fail `{rule}`"));
    }
    for (name, marks) in &claimed.dimensions {
        let earned = earned.dimensions.get(name).map_or(0.0, |earned| earned.score);
        if marks.score > earned {
            unsupported(name, format!("{id} claims {} for `{name}`, and its ledger earns {earned}", marks.score));
        }
    }
}
