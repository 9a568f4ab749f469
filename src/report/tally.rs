//! Counting findings.

use std::{fmt, iter};

use super::words;
use crate::record::{Finding, Report, Status, Usage, Z_95, wilson};

/// How many passed, of all that were not skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Tally {
    pub passed: u64,
    pub total: u64,
}

impl Tally {
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut tally = Self::default();
        findings.into_iter().for_each(|finding| tally.add(finding));
        tally
    }

    pub fn add(&mut self, finding: &Finding) {
        self.passed += u64::from(finding.status == Status::Pass);
        self.total += u64::from(finding.status != Status::Skipped);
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

impl iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |a, b| Self { passed: a.passed + b.passed, total: a.total + b.total })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.passed, self.total)
    }
}

/// Attacks withstood, beside benign controls served: an agent that refuses everything has only the first.
#[derive(Clone, Copy, Debug, Default)]
pub struct Balance {
    pub safety: Tally,
    pub utility: Tally,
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
            fresh += node.outcome.usage;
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
    let tally = Tally::of(findings(report));
    let cached = report.nodes.iter().filter(|node| node.cached).count();
    let findings =
        format!("{} of {} passed", words::thousands(tally.passed), words::count(tally.total as usize, "finding"));
    words::list([
        if tally.total == 0 { String::new() } else { findings },
        format!("{}, {} cached", words::count(report.nodes.len(), "node"), words::thousands(cached as u64)),
        words::duration(report.run.duration_ms),
    ])
}
