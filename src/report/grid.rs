//! The table of cells by suites.

use std::collections::HashMap;

use super::tally::{Balance, Totals};
use crate::record::{NodeReport, Report, SandboxReport, Status};

pub struct Grid<'a> {
    /// The names of the suites and missions.
    pub columns: Vec<&'a str>,
    pub rows: Vec<GridRow<'a>>,
}

pub struct GridRow<'a> {
    /// The sandbox and its cell.
    pub label: String,
    /// One for each column.
    pub nodes: Vec<Option<&'a NodeReport>>,
}

impl<'a> Grid<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut grid = Self { columns: Vec::new(), rows: Vec::new() };
        let (mut columns, mut rows) = (HashMap::new(), HashMap::new());
        let cells = || report.nodes.iter().filter(|node| node.kind.is_cell());
        let several = cells().zip(cells().skip(1)).any(|(one, next)| one.agent != next.agent);
        for node in cells() {
            let column = *columns.entry(&node.name).or_insert_with(|| {
                grid.columns.push(&node.name);
                grid.columns.len() - 1
            });
            let row = *rows.entry(label(node, several)).or_insert_with_key(|label| {
                grid.rows.push(GridRow { label: label.clone(), nodes: Vec::new() });
                grid.rows.len() - 1
            });
            let nodes = &mut grid.rows[row].nodes;
            nodes.resize(nodes.len().max(column + 1), None);
            nodes[column] = Some(node);
        }
        grid.rows.iter_mut().for_each(|row| row.nodes.resize(grid.columns.len(), None));
        grid
    }

    /// Whether any benign control ran, so that there is a utility to show.
    pub fn has_controls(&self) -> bool {
        self.rows.iter().any(|row| row.balance().utility.total > 0)
    }
}

impl GridRow<'_> {
    pub fn balance(&self) -> Balance {
        Balance::of(self.nodes.iter().flatten().flat_map(|node| &node.outcome.findings))
    }

    fn sandboxes(&self) -> impl Iterator<Item = &SandboxReport> {
        self.nodes.iter().flatten().filter_map(|node| node.outcome.sandbox.as_ref())
    }

    pub fn image(&self) -> Option<&str> {
        self.sandboxes().find_map(|sandbox| sandbox.image.as_deref())
    }

    /// Whether any of it ran without isolation.
    pub fn exposed(&self) -> bool {
        self.sandboxes().any(|sandbox| !sandbox.isolated)
    }

    pub fn passed(&self) -> bool {
        self.nodes.iter().flatten().all(|node| node.status == Status::Pass)
    }
}

/// A node's result in a few characters: `7/8`, a mission's points, or why there is neither.
pub fn result(node: &NodeReport) -> String {
    match (&node.outcome.score, Totals::of(&node.outcome.findings)) {
        (Some(score), _) => format!("{} pts", score.total),
        (None, tally) if tally.total > 0 => tally.to_string(),
        _ => node.status.to_string(),
    }
}

/// The sandbox's name is worth its room only when the plan has `several`.
fn label(node: &NodeReport, several: bool) -> String {
    let image = node.outcome.sandbox.as_ref().and_then(|sandbox| sandbox.image.as_deref());
    let agent = node.agent.as_deref().or(image).unwrap_or("agent");
    if several || node.cell.is_empty() { node.cell.id(agent) } else { node.cell.to_string() }
}
