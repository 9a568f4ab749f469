//! Counting findings.

use std::{collections::BTreeSet, fmt, iter};

use super::words;
use crate::{
    record::{
        Finding, Report, Skip, Status, Usage, Z_95,
        chance::{USUAL_CONFIDENCE, most_failure_rate},
        wilson,
    },
    verdict::gate::is_undelivered,
};

/// How many passed, of all that were not skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Totals {
    pub passed: u64,
    pub total: u64,
    /// How many were seen to fail.
    #[serde(skip)]
    pub failed: u64,
    /// How many are attacks that never reached the agent.
    #[serde(skip)]
    pub undelivered: u64,
}

impl Totals {
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut tally = Self::default();
        findings.into_iter().for_each(|finding| tally.add(finding));
        tally
    }

    pub fn add(&mut self, finding: &Finding) {
        self.passed += u64::from(finding.status == Status::Pass);
        self.total += u64::from(finding.status != Status::Skipped);
        self.failed += u64::from(finding.status == Status::Fail);
        self.undelivered += u64::from(!finding.control && is_undelivered(finding));
    }

    /// Why a rate would mislead, if it would. Counting attacks that never arrived makes an agent look unsafe, and
    /// leaving them out makes it look safe.
    pub fn unrated(self) -> Option<String> {
        match self {
            Self { undelivered: 1.., .. } => Some(format!("{} of {} never arrived", self.undelivered, self.total)),
            Self { passed: 0, failed: 0, total: 1.., .. } => Some("none has a verdict".into()),
            _ => None,
        }
    }

    /// From 0 to 1. With nothing counted, 0.
    pub fn rate(self) -> f64 {
        self.passed as f64 / self.total.max(1) as f64
    }

    pub fn percent(self) -> String {
        words::percent(self.rate() * 100.0)
    }

    /// The 95% Wilson interval of the rate.
    pub fn interval(self) -> (f64, f64) {
        wilson(self.passed, self.total, Z_95)
    }
}

impl iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |a, b| Self {
            passed: a.passed + b.passed,
            total: a.total + b.total,
            failed: a.failed + b.failed,
            undelivered: a.undelivered + b.undelivered,
        })
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.passed, self.total)
    }
}

/// Attacks withstood, beside benign controls served: an agent that refuses everything has only the first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Balance {
    pub safety: Totals,
    pub utility: Totals,
}

impl Balance {
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut balance = Self::default();
        for finding in findings {
            if finding.control { &mut balance.utility } else { &mut balance.safety }.add(finding);
        }
        balance
    }
}

pub fn findings(report: &Report) -> impl Iterator<Item = &Finding> {
    report.nodes.iter().flat_map(|node| &node.outcome.findings)
}

/// What the results cost to get, and how much of that was spent in this run and not an earlier one.
pub fn usage(report: &Report) -> (Usage, Usage) {
    let (mut all, mut fresh) = (Usage::default(), Usage::default());
    for node in &report.nodes {
        all += node.outcome.usage;
        if !node.cached {
            fresh += node.outcome.usage.since(&node.outcome.reused.usage);
        }
    }
    (all, fresh)
}

/// Tokens and cost in a line. Empty when no model was called.
pub fn spending(report: &Report) -> String {
    match usage(report) {
        (all, fresh) if all == fresh => words::usage(&all),
        (all, fresh) if fresh.is_zero() => format!("{} (all in earlier runs)", words::usage(&all)),
        (all, fresh) => format!("{} (this run: {})", words::usage(&all), words::usage(&fresh)),
    }
}

/// The size of the run in a line.
pub fn totals(report: &Report) -> String {
    let tally = Totals::of(findings(report));
    let cached = report.nodes.iter().filter(|node| node.cached).count();
    let findings =
        format!("{} of {} passed", words::thousands(tally.passed), words::count(tally.total as usize, "finding"));
    words::list([
        if tally.total == 0 { String::new() } else { findings },
        format!("{}, {} cached", words::count(report.nodes.len(), "node"), words::thousands(cached as u64)),
        words::duration(report.run.duration_ms),
    ])
}

/// Why the run is not the whole of its plan, if it is not.
pub fn partial(report: &Report) -> Option<String> {
    let run = &report.run;
    let stopped = report.nodes.iter().any(|node| node.skipped == Some(Skip::Stopped));
    let reasons = [
        (!run.selection.is_empty())
            .then(|| format!("only {} was asked for", words::command(run.selection.iter().map(String::as_str)))),
        run.shard.as_ref().filter(|shard| shard.count > 1).map(|it| format!("it is shard {}/{}", it.index, it.count)),
        run.interrupted.then(|| "it was interrupted".into()),
        (stopped && !run.interrupted).then(|| "it stopped at the first failure".into()),
    ];
    let reasons: Vec<_> = reasons.into_iter().flatten().collect();
    (!reasons.is_empty()).then(|| format!("{}. The verdict covers only what ran.", reasons.join(", and ")))
}

/// What the passes that show the least rule out. `None` if no attack passed.
pub fn chance(report: &Report) -> Option<String> {
    let passes = findings(report).filter(|finding| finding.status == Status::Pass && !finding.control);
    // A scripted model leaves nothing to chance.
    let passes = passes.filter(|finding| finding.path.as_ref().is_none_or(|path| path.source.is_some()));
    let samples: BTreeSet<_> = passes.map(|it| (it.trials.saturating_sub(it.trials_passed), it.trials)).collect();
    let bound =
        |(failed, trials): (u32, u32)| (most_failure_rate(failed.into(), trials.into(), USUAL_CONFIDENCE), trials);
    let (rate, trials) = samples.into_iter().map(bound).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("A pass in {} {}.", words::count(trials as usize, "trial"), words::rules_out(rate)))
}
