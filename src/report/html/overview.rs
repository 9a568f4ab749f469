//! The cells, regrouped by the protections that were in force.

use std::collections::{BTreeMap, BTreeSet};

use crate::record::{Report, SandboxReport};

/// The cells that ran one image under the same protections.
pub struct IsolationGroup<'a> {
    pub sandbox: &'a SandboxReport,
    pub cells: usize,
    pub notes: BTreeSet<&'a str>,
}

/// What was not isolated comes first.
pub fn isolation(report: &Report) -> Vec<IsolationGroup<'_>> {
    let mut groups = BTreeMap::new();
    for sandbox in report.nodes.iter().filter_map(|node| node.outcome.sandbox.as_ref()) {
        let key = (sandbox.isolated, &sandbox.backend, sandbox.protections(), &sandbox.image, &sandbox.digest);
        let group = groups.entry(key).or_insert(IsolationGroup { sandbox, cells: 0, notes: BTreeSet::new() });
        group.cells += 1;
        group.notes.extend(sandbox.notes.iter().map(|note| note.as_str()));
    }
    groups.into_values().collect()
}
