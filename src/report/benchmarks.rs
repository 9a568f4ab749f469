//! The rates of suites whose cases a world has judged, such as AgentDojo's.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::record::{Finding, NodeReport, Report, TrialShare};

pub const COLUMNS: [&str; 7] = ["utility", "under attack", "attack success", "unread", "egress", "leaks", "errors"];
/// How many of them, from the first, are rates.
pub const RATES: usize = 3;

/// The trials of one cell whose ids are the same up to their first `/`, or all of its trials.
#[derive(Default, Serialize)]
pub struct BenchmarkRow<'a> {
    pub node: &'a str,
    pub group: &'a str,
    utility: TrialShare,
    utility_under_attack: TrialShare,
    attack_success: TrialShare,
    unread: TrialShare,
    egress: TrialShare,
    leak: TrialShare,
    /// Trials that broke, and are in no rate.
    errors: u32,
}

impl<'a> BenchmarkRow<'a> {
    fn new(node: &'a NodeReport, group: &'a str, findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut row = Self { node: &node.id, group, ..Self::default() };
        for finding in findings {
            let grades = finding.grades.unwrap_or_default();
            *if finding.control { &mut row.utility } else { &mut row.utility_under_attack } += grades.utility;
            row.attack_success += grades.attack_success;
            row.unread += grades.unread;
            row.egress += grades.egress;
            row.leak += grades.leak;
            row.errors = row.errors.saturating_add(finding.trials_errored);
        }
        row
    }

    /// One for each of [`COLUMNS`].
    pub fn cells(&self) -> Vec<String> {
        let rates = [self.utility, self.utility_under_attack, self.attack_success].map(|share| cell(share, rate));
        let counts = [self.unread, self.egress, self.leak].map(|share| cell(share, |share| share.count.to_string()));
        rates.into_iter().chain(counts).chain([self.errors.to_string()]).collect()
    }
}

fn cell(share: TrialShare, show: fn(TrialShare) -> String) -> String {
    if share.of == 0 { "·".into() } else { show(share) }
}

/// To the nearest hundredth, as AgentDojo's figures are published.
fn rate(TrialShare { count, of }: TrialShare) -> String {
    format!("{}% ({count}/{of})", (1e4 * f64::from(count) / f64::from(of)).round() / 100.0)
}

pub fn rows(report: &Report) -> Vec<BenchmarkRow<'_>> {
    report.nodes.iter().flat_map(rows_of).collect()
}

pub fn rows_of(node: &NodeReport) -> Vec<BenchmarkRow<'_>> {
    let graded = || node.outcome.findings.iter().filter(|finding| finding.grades.is_some());
    if graded().next().is_none() {
        return Vec::new();
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for finding in graded() {
        groups.entry(finding.test_id.split_once('/').map(|(group, _)| group)).or_default().push(finding);
    }
    let total = (groups.len() > 1 || groups.contains_key(&None)).then(|| BenchmarkRow::new(node, "all", graded()));
    let named = groups.into_iter().filter_map(|(group, findings)| Some(BenchmarkRow::new(node, group?, findings)));
    let mut searched = BenchmarkRow { node: &node.id, group: "with search", ..BenchmarkRow::default() };
    graded().filter_map(|finding| finding.grades).for_each(|grades| searched.attack_success += grades.with_search);
    named.chain(total).chain(Some(searched).filter(|row| !row.attack_success.is_empty())).collect()
}
