//! Two cells made comparable, as if they were two runs of one.

use std::collections::BTreeSet;

use crate::{
    diagnostic::Problem,
    model::Cell,
    record::{NodeReport, Report},
};

/// What `wanted` picks from each report, under ids that match.
///
/// Each is a node's id, or values of axes such as `model=a,lang=en`, which pick that cell of every suite and mission.
pub fn pick_cells(reports: [&Report; 2], wanted: [&str; 2]) -> Result<[Report; 2], Box<Problem>> {
    let (mut old, mut new) = (pick(reports[0], wanted[0])?, pick(reports[1], wanted[1])?);
    if let ([old], [new]) = (&mut old.nodes[..], &mut new.nodes[..]) {
        old.id.clone_from(&new.id);
    }
    let ids: BTreeSet<_> = old.nodes.iter().map(|node| &node.id).collect();
    if !new.nodes.iter().any(|node| ids.contains(&node.id)) {
        let problem = Problem::new(format!("`{}` and `{}` have no suite or mission in common", wanted[0], wanted[1]));
        return Err(problem.help("give values of the same axes, or the ids of two nodes").into());
    }
    Ok([old, new])
}

fn pick(report: &Report, wanted: &str) -> Result<Report, Box<Problem>> {
    let cells = || report.nodes.iter().filter(|node| node.kind.is_cell());
    let values: Option<Vec<_>> = wanted.split(',').map(|pair| pair.trim().split_once('=')).collect();
    let values = values.unwrap_or_default();
    let has_values =
        |node: &NodeReport| !values.is_empty() && values.iter().all(|(axis, value)| node.cell.get(axis) == Some(value));
    let renamed = |node: &NodeReport| {
        let other_axes = node.cell.0.iter().filter(|(axis, _)| values.iter().all(|(named, _)| named != axis));
        NodeReport { id: Cell(other_axes.cloned().collect()).id(&node.name), ..node.clone() }
    };
    let nodes: Vec<_> = cells().filter(|node| node.id == wanted || has_values(node)).map(renamed).collect();
    if nodes.is_empty() {
        let pairs = cells().flat_map(|node| &node.cell.0).map(|(axis, value)| format!("{axis}={value}"));
        let known: BTreeSet<_> = pairs.chain(cells().map(|node| node.id.clone())).collect();
        return Err(Problem::new(format!("the report has no cell `{wanted}`")).suggest(wanted, known).into());
    }
    let Report { schema, plan, verdict, run, .. } = report;
    Ok(Report { schema: schema.clone(), plan: plan.clone(), verdict: *verdict, run: run.clone(), nodes })
}
