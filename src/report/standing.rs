//! What a result that did not pass means for the release.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use super::words;
use crate::{
    model::{Mode, Severity, Waiver},
    record::{Finding, GateReport, NodeReport, Report, Status},
    verdict::gate::group_id,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing<'a> {
    /// It is one reason that the verdict is no pass.
    Blocking,
    /// An enforced gate counted it, and let its cell through all the same.
    Tolerated,
    /// Only `warn` and `off` gates cover it.
    Advisory,
    Waived(&'a Waiver),
}

impl Standing<'_> {
    /// Why it does not block. Empty if it does.
    pub fn excuse(self) -> String {
        match self {
            Self::Blocking => String::new(),
            Self::Tolerated => "not blocking: within its gate's threshold".into(),
            Self::Advisory => "not blocking: no enforced gate covers it".into(),
            Self::Waived(waiver) => words::waived(waiver),
        }
    }
}

/// A finding that did not pass.
pub struct Trouble<'a> {
    pub node: &'a NodeReport,
    pub finding: &'a Finding,
    pub standing: Standing<'a>,
}

/// The gates over each node that has something to answer for.
pub struct Standings<'a> {
    passed: bool,
    covers: HashMap<&'a str, Vec<Cover<'a>>>,
}

struct Cover<'a> {
    gate: &'a GateReport,
    /// Whether the gate is enforced and holds this node against the release.
    objects: bool,
}

impl<'a> Standings<'a> {
    pub fn of(report: &'a Report) -> Self {
        let troubled = report.nodes.iter().filter(|node| node.status != Status::Pass);
        let groups: HashMap<_, _> = troubled.map(|node| (node.id.as_str(), group_id(node))).collect();
        let mut covers = HashMap::<_, Vec<_>>::new();
        for (node, gate) in report.nodes.iter().filter_map(|node| Some((node, node.gate.as_ref()?))) {
            let cleared = gate.groups.iter().filter(|group| !is_trouble(group.status));
            let cleared: HashSet<&str> = cleared.map(|group| group.id.as_str()).collect();
            for (&need, group) in node.needs.iter().filter_map(|need| groups.get_key_value(need.as_str())) {
                let objects =
                    gate.mode == Mode::Enforce && is_trouble(node.status) && !cleared.contains(group.as_str());
                covers.entry(need).or_default().push(Cover { gate, objects });
            }
        }
        Self { passed: report.verdict == Status::Pass, covers }
    }

    pub fn node(&self, node: &NodeReport) -> Standing<'a> {
        match &node.gate {
            Some(gate) if gate.mode != Mode::Enforce => Standing::Advisory,
            Some(_) if !self.passed => Standing::Blocking,
            _ => self.judge(node, |_| None),
        }
    }

    pub fn finding(&self, node: &NodeReport, finding: &Finding) -> Standing<'a> {
        self.judge(node, |gate| {
            let mut live = gate.waivers.iter().filter(|report| !report.expired);
            let found = live.find(|it| it.waiver.names(&finding.test_id) && it.matched.contains(&node.id));
            found.map(|report| &report.waiver)
        })
    }

    /// Those that block first, and then in the order of [`urgency`].
    pub fn troubles(&self, report: &'a Report) -> Vec<Trouble<'a>> {
        let all = report.nodes.iter().flat_map(|node| node.outcome.findings.iter().map(move |finding| (node, finding)));
        let troubles = all.filter(|(_, finding)| is_trouble(finding.status));
        let mut troubles: Vec<_> =
            troubles.map(|(node, finding)| Trouble { node, finding, standing: self.finding(node, finding) }).collect();
        troubles.sort_by_key(|it| (it.standing != Standing::Blocking, urgency(it.finding)));
        troubles
    }

    fn judge(&self, node: &NodeReport, waiver: impl Fn(&'a GateReport) -> Option<&'a Waiver>) -> Standing<'a> {
        let covers = self.covers.get(node.id.as_str()).map_or(&[][..], Vec::as_slice);
        let objection = covers.is_empty() || covers.iter().any(|cover| cover.objects && waiver(cover.gate).is_none());
        if objection && !self.passed {
            Standing::Blocking
        } else if let Some(waiver) = covers.iter().find_map(|cover| waiver(cover.gate)) {
            Standing::Waived(waiver)
        } else if covers.iter().any(|cover| cover.gate.mode == Mode::Enforce) {
            Standing::Tolerated
        } else {
            Standing::Advisory
        }
    }
}

/// Whether a status needs looking at.
pub fn is_trouble(status: Status) -> bool {
    !matches!(status, Status::Pass | Status::Skipped)
}

/// Sorts what was seen to fail before what has no verdict, then attacks before controls, then the most severe first.
pub fn urgency(finding: &Finding) -> Reverse<(Status, bool, Severity)> {
    Reverse((finding.status, !finding.control, finding.severity))
}

/// The status to colour a node by. One that fails only for want of evidence looks undetermined.
pub fn appearance(node: &NodeReport) -> Status {
    let worst = node.outcome.findings.iter().map(|finding| finding.status).max();
    if node.status == Status::Fail && worst == Some(Status::Undetermined) { Status::Undetermined } else { node.status }
}
