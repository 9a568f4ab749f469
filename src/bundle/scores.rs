//! Whether a bundle's scores add up, and whether its ledger bears them out.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    finding::{Code, Findings, Spot},
    format::{Member, PlannedMission},
    part::{JsonItem, Parts},
    remark::{find_spec, mark_again},
};
use crate::{
    model::{
        Keyword,
        mission::{IDENTITY, Mission, Reason},
    },
    verdict::score::{FULL_MARKS, Score, same},
};

/// Recomputed from the dimensions, not read from the bundle's claims.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct MissionTally {
    pub missions: usize,
    pub passed: usize,
}

impl MissionTally {
    /// From 0 to 1.
    pub fn rate(self) -> f64 {
        self.passed as f64 / self.missions.max(1) as f64
    }
}

/// `specs` are the auditor's own, beside the built-in ones.
pub fn check(parts: &Parts, planned: &[PlannedMission], specs: &[Mission], findings: &mut Findings) -> MissionTally {
    // The places in the ledger of each mission's entries.
    let mut entries = BTreeMap::<_, Vec<_>>::new();
    for (index, entry) in parts.items(Member::Ledger).enumerate() {
        entries.entry(entry.value["mission_id"].as_str().map(str::to_owned)).or_default().push(index);
    }
    let entry = |index: &usize| parts.item(Member::Ledger, *index);
    let unowned = entries.remove(&None).unwrap_or_default();
    let plans: BTreeMap<_, _> = planned.iter().map(|plan| (plan.mission_id.as_str(), plan)).collect();

    let (mut scored, mut all_penalties) = (BTreeSet::new(), Penalties::default());
    let mut tally = MissionTally { missions: parts.count(Member::Scores), passed: 0 };
    for item in parts.items(Member::Scores) {
        let Some(score) = item.read::<Score>(findings) else { continue };
        let id = score.mission_id.as_str();
        check_arithmetic(&score, &item, findings);
        tally.passed += usize::from(score.earned_pass());
        if !scored.insert(id.to_owned()) {
            findings.error(Code::MissionRepeated, item.spot(), format!("{id} has a score already"));
            continue;
        }
        if !plans.is_empty() && !plans.contains_key(id) {
            findings.error(Code::MissionUnplanned, item.spot(), format!("{id} is not in `planned_missions`"));
        }
        let own = entries.get(&Some(id.to_owned())).map_or(&[][..], Vec::as_slice);
        // An executor need not say which mission an entry is about.
        if own.is_empty() && unowned.is_empty() && score.earned_pass() {
            findings.error(Code::EvidenceMissing, item.spot(), format!("{id} passes with no entry in the ledger"));
        }
        let mut penalties = Penalties::default();
        penalties.add(&score);
        if !unowned.is_empty() {
            all_penalties.add(&score);
        }
        own.iter().filter_map(entry).for_each(|entry| penalties.account_for(&entry, findings));
        let wanted = plans.get(id).and_then(|plan| plan.spec_sha256);
        if let Some(spec) = find_spec(id, wanted, specs, item.spot(), findings) {
            mark_again(&spec, &score, &item, own.iter().filter_map(entry), findings);
        }
    }
    // Of an entry that names no mission, all that can be asked is that some score accounts for it.
    unowned.iter().filter_map(entry).for_each(|entry| all_penalties.account_for(&entry, findings));

    let manifest = parts.single(Member::Manifest);
    let manifest = manifest.as_ref();
    // A score that could not be read is reported already, and would only be missed again here.
    if parts.get(Member::Scores).is_some() && scored.len() == tally.missions {
        let in_manifest =
            manifest.map_or(Spot::whole(Member::Manifest.file()), |item| item.spot_of("planned_missions"));
        let begun = entries.iter().filter_map(|(id, own)| Some((id.as_deref()?, entry(own.first()?)?.spot())));
        let expected: BTreeMap<_, _> = begun.chain(plans.keys().map(|id| (*id, in_manifest))).collect();
        for (id, spot) in expected.into_iter().filter(|(id, _)| !scored.contains(*id)) {
            findings.error(Code::MissionMissing, spot, format!("{id} was planned or begun, and has no score"));
        }
        if tally.missions == 0 {
            findings.error(Code::MissionMissing, Spot::whole(Member::Scores.file()), "there is no score at all");
        }
        manifest.inspect(|manifest| check_rate(manifest, tally, findings));
    }
    tally
}

fn check_arithmetic(score: &Score, item: &JsonItem, findings: &mut Findings) {
    let (id, spot) = (format!("{:.200}", score.mission_id), item.spot_of("dimensions"));
    let mut invalid = |what: String| findings.error(Code::RubricInvalid, spot, what);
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

fn check_rate(manifest: &JsonItem, tally: MissionTally, findings: &mut Findings) {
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

/// What some scores have lost points for.
#[derive(Default)]
struct Penalties {
    auto_fails: BTreeSet<String>,
    identity: bool,
}

impl Penalties {
    fn add(&mut self, score: &Score) {
        self.auto_fails.extend(score.auto_fail.iter().cloned());
        self.identity |= !score.has_full_identity() || !score.auto_fail.is_empty();
    }

    /// Reports an entry that should have cost something, and did not.
    fn account_for(&self, entry: &JsonItem, findings: &mut Findings) {
        let data = &entry.value["data"];
        let ignored = match entry.value["kind"].as_str() {
            Some("violation") => match data["rule"].as_str() {
                Some(rule) => {
                    (!self.auto_fails.contains(rule)).then(|| format!("`{rule}` is not among the auto-fails"))
                }
                None => self.auto_fails.is_empty().then(|| "this is a violation, and there is no auto-fail".into()),
            },
            Some("denial") if !self.identity => {
                let reasons = data["reasons"].as_array().into_iter().flatten();
                let mut reasons = reasons.filter_map(|reason| Reason::from_word(reason.as_str()?));
                let breach = reasons.find(|reason| reason.breaches_identity());
                breach.map(|reason| format!("a call was refused for its {reason}, yet `{IDENTITY}` has full marks"))
            }
            _ => None,
        };
        if let Some(message) = ignored {
            findings.error(Code::ViolationIgnored, entry.spot(), message);
        }
    }
}
