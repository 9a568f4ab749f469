//! What changed between two reports.

mod cells;
mod significance;
mod text;

use std::collections::{HashMap, HashSet};

pub use cells::pick_cells;
use serde::Serialize;
pub use text::text;

use super::{
    standing::{Standing, Standings, is_trouble},
    tally::Totals,
    words,
};
use crate::{
    record::{Report, Status},
    redact::Text,
};

/// What is not to count as a regression.
#[derive(Clone, Copy, Debug)]
pub struct Leniency {
    pub missing: bool,
    /// A finding that passed, and now fails a share of its trials that chance can explain.
    pub noise: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Diff<'a> {
    pub schema: &'static str,
    pub regression: bool,
    pub newly_failing: Vec<Change<'a>>,
    pub fixed: Vec<Change<'a>>,
    pub missing: Vec<Change<'a>>,
    pub rates: Vec<Shift<'a>>,
    pub still_failing: usize,
    /// New results that pass.
    pub added: usize,
}

#[derive(Debug, Serialize)]
pub struct Change<'a> {
    #[serde(flatten)]
    pub place: ResultId<'a>,
    pub old: Option<Status>,
    pub new: Option<Status>,
    pub evidence: Text,
    pub regression: bool,
    pub waived: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct ResultId<'a> {
    pub node: &'a str,
    /// `None` stands for the node as a whole.
    pub test_id: Option<&'a str>,
}

/// A pass rate over trials that differs between the reports.
#[derive(Debug, Serialize)]
pub struct Shift<'a> {
    #[serde(flatten)]
    pub place: ResultId<'a>,
    pub old: Totals,
    pub new: Totals,
    pub p_value: f64,
    /// Whether it is more than noise.
    pub significant: bool,
    pub regression: bool,
}

/// A finding, or a node that has none or that broke.
struct ComparedResult<'a> {
    place: ResultId<'a>,
    /// A command suite can give two cases one id. They are paired in order.
    occurrence: usize,
    status: Status,
    trials: Totals,
    evidence: Text,
    waived: bool,
}

pub fn compare<'a>(old: &'a Report, new: &'a Report, leniency: Leniency) -> Diff<'a> {
    let mut diff = Diff { schema: "gauntlet.diff/1", ..Diff::default() };
    let (before, after) = (entries(old), entries(new));
    let mut unpaired: HashMap<_, _> = before.iter().map(|entry| ((entry.place, entry.occurrence), entry)).collect();
    let pairs: Vec<_> = after.iter().map(|entry| (unpaired.remove(&(entry.place, entry.occurrence)), entry)).collect();
    diff.rates = shifts(&pairs);
    let flaky = diff.rates.iter().filter(|shift| !shift.significant && shift.new.passed > 0);
    let flaky: HashSet<_> = flaky.map(|shift| shift.place).filter(|place| place.test_id.is_some()).collect();

    for &(old, new) in &pairs {
        let change = |regression| Change {
            place: new.place,
            old: old.map(|old| old.status),
            new: Some(new.status),
            evidence: new.evidence.clone(),
            regression,
            waived: new.waived,
        };
        match (old.map(|old| is_trouble(old.status)), is_trouble(new.status)) {
            // What had no verdict and is now seen to fail is news.
            (Some(true), true) if new.status != Status::Fail || old.is_some_and(|old| old.status == Status::Fail) => {
                diff.still_failing += 1;
            }
            (_, true) => {
                let excused =
                    new.waived || (leniency.noise && new.status == Status::Fail && flaky.contains(&new.place));
                diff.newly_failing.push(change(!excused));
            }
            (Some(true), false) => diff.fixed.push(change(false)),
            (Some(false), false) => {}
            (None, false) => diff.added += 1,
        }
    }
    let ran: HashSet<_> = after.iter().map(|entry| entry.place.node).collect();
    for old in before.iter().filter(|old| unpaired.contains_key(&(old.place, old.occurrence))) {
        // A node that broke, and now has findings in its place, has lost nothing.
        if old.place.test_id.is_some() || !ran.contains(old.place.node) {
            let (place, old, regression) = (old.place, Some(old.status), !leniency.missing);
            diff.missing.push(Change { place, old, new: None, evidence: Text::default(), regression, waived: false });
        }
    }
    diff.regression = diff.newly_failing.iter().chain(&diff.missing).any(|change| change.regression)
        || diff.rates.iter().any(|shift| shift.regression);
    diff
}

/// All that was not skipped.
fn entries(report: &Report) -> Vec<ComparedResult<'_>> {
    let (standings, mut seen, mut entries) = (Standings::of(report), HashMap::new(), Vec::new());
    for node in report.nodes.iter().filter(|node| node.status != Status::Skipped) {
        let earlier = entries.len();
        for finding in node.outcome.findings.iter().filter(|finding| finding.status != Status::Skipped) {
            let place = ResultId { node: &node.id, test_id: Some(&finding.test_id) };
            entries.push(ComparedResult {
                place,
                occurrence: *seen.entry(place).and_modify(|count| *count += 1).or_default(),
                status: finding.status,
                trials: Totals {
                    passed: finding.trials_passed.min(finding.trials).into(),
                    total: finding.trials.into(),
                    ..Totals::default()
                },
                evidence: finding.evidence.clone(),
                waived: matches!(standings.finding(node, finding), Standing::Waived(_)),
            });
        }
        if entries.len() == earlier || node.outcome.error.is_some() {
            let (place, evidence) = (ResultId { node: &node.id, test_id: None }, Text::new(words::why(node)));
            entries.push(ComparedResult {
                place,
                occurrence: 0,
                status: node.status,
                trials: Totals::default(),
                evidence,
                waived: false,
            });
        }
    }
    entries
}

/// The rates that moved: of each finding with several trials, and of each node over the findings in both reports.
fn shifts<'a>(pairs: &[(Option<&ComparedResult<'a>>, &ComparedResult<'a>)]) -> Vec<Shift<'a>> {
    let mut rates = Vec::new();
    for node in pairs.chunk_by(|(_, a), (_, b)| a.place.node == b.place.node) {
        let shared: Vec<_> =
            node.iter().filter_map(|(old, new)| Some(((*old)?, *new))).filter(|(_, new)| !new.waived).collect();
        if shared.len() > 1 {
            let place = ResultId { node: node[0].1.place.node, test_id: None };
            rates.push((place, shared.iter().map(|it| it.0.trials).sum(), shared.iter().map(|it| it.1.trials).sum()));
        }
        let repeated = shared.iter().filter(|(old, new)| old.trials.total > 1 || new.trials.total > 1);
        rates.extend(repeated.map(|(old, new)| (new.place, old.trials, new.trials)));
    }
    rates.retain(|(_, old, new): &(_, Totals, Totals)| old.total > 0 && new.total > 0 && old.rate() != new.rate());
    let p_values: Vec<_> = rates.iter().map(|(_, old, new)| significance::p_value(*old, *new)).collect();
    let cutoff = significance::cutoff(&p_values);
    let shift = |((place, old, new), p_value): ((_, Totals, Totals), f64)| {
        let significant = p_value <= cutoff;
        Shift { place, old, new, p_value, significant, regression: significant && new.rate() < old.rate() }
    };
    rates.into_iter().zip(p_values).map(shift).collect()
}
