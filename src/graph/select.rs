//! Targets, `--where` and `--probe`.

use std::{collections::BTreeSet, sync::Arc};

use super::{Graph, Part};
use crate::{
    diagnostic::Problem,
    model::{Kind, Node, Work},
};

/// What of a plan to run. The default is all of it.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Names or ids.
    pub targets: Vec<String>,
    pub cells: Vec<(String, String)>,
    pub probes: Vec<String>,
}

impl Selection {
    pub fn apply(&self, graph: Graph) -> Result<Part, Box<Problem>> {
        let mut whole = Part::whole(graph);
        if self.targets.is_empty() && self.cells.is_empty() && self.probes.is_empty() {
            return Ok(whole);
        }
        let graph = &whole.graph;
        let targeted = self.targeted(graph)?;
        let wanted = graph.with_needs(targeted.clone());
        let probes = self.probes_for(graph, &wanted);
        self.check(graph, &wanted, &probes)?;
        let is_root = |index: usize| match graph.nodes[index].work.kind() {
            Kind::Gate => true,
            _ if !self.probes.is_empty() && probes[index].is_empty() => false,
            Kind::Suite | Kind::Mission => graph.nodes[index].cell.admitted_by(&self.cells),
            Kind::Task => targeted[index] && !self.targets.is_empty() || graph.is_final(index, &wanted),
        };
        let roots: Vec<_> = (0..wanted.len()).map(|index| wanted[index] && is_root(index)).collect();
        let no_cell = !graph.nodes.iter().zip(&roots).any(|(node, root)| *root && node.work.sandbox().is_some());
        if no_cell && !(self.cells.is_empty() && self.probes.is_empty()) {
            return Err(Problem::new("these filters together match no cell")
                .help("`gauntlet plan graph` lists the cells")
                .into());
        }
        for (node, only) in whole.graph.nodes.iter_mut().zip(probes).filter(|(_, only)| !only.is_empty()) {
            if let Work::Suite(_, suite) = &mut node.work {
                Arc::make_mut(suite).only = only;
            }
        }
        Ok(whole.narrow(&roots))
    }

    /// The `--probe` ids that are for each node. RAMPART and commands name their tests only when they run, so they get
    /// the ids that no probe or mission has.
    fn probes_for(&self, graph: &Graph, wanted: &[bool]) -> Vec<Vec<String>> {
        let has = |node: &Node, id: &String| match node.work.test_ids() {
            Some(ids) => ids.contains(&id.as_str()),
            None => node.work.kind() == Kind::Mission && (node.name == *id || self.targets.contains(&node.id)),
        };
        let nodes = || graph.nodes.iter().zip(wanted);
        let unclaimed: Vec<_> =
            self.probes.iter().filter(|id| !nodes().any(|(node, wanted)| *wanted && has(node, id))).collect();
        let open = |node: &Node| node.work.kind() == Kind::Suite && node.work.test_ids().is_none();
        let is_for = |node, id: &String| has(node, id) || open(node) && unclaimed.contains(&id);
        nodes()
            .map(|(node, wanted)| self.probes.iter().filter(|id| *wanted && is_for(node, id)).cloned().collect())
            .collect()
    }

    fn targeted(&self, graph: &Graph) -> Result<Vec<bool>, Box<Problem>> {
        let names = |target: &String, node: &Node| node.id == *target || node.name == *target;
        if let Some(unknown) = self.targets.iter().find(|target| !graph.nodes.iter().any(|node| names(target, node))) {
            let is_id = unknown.contains('[');
            let known: BTreeSet<_> = graph.nodes.iter().map(|node| if is_id { &node.id } else { &node.name }).collect();
            return Err(Problem::new(format!("`{}` has no target `{unknown}`", graph.path))
                .suggest(unknown, known)
                .into());
        }
        let targeted = |node| self.targets.is_empty() || self.targets.iter().any(|target| names(target, node));
        Ok(graph.nodes.iter().map(targeted).collect())
    }

    /// A filter that matches nothing would pass by running nothing.
    fn check(&self, graph: &Graph, wanted: &[bool], probes: &[Vec<String>]) -> Result<(), Box<Problem>> {
        let nodes = || graph.nodes.iter().zip(wanted).filter(|(_, wanted)| **wanted).map(|(node, _)| node);
        let pairs: BTreeSet<_> = nodes().flat_map(|node| &node.cell.0).collect();
        if let Some((axis, value)) = self.cells.iter().find(|pair| !pairs.contains(pair)) {
            let problem =
                Problem::new(format!("--where {axis}={value} matches no cell")).help("nothing to run has a `matrix`");
            let known = pairs.iter().map(|(axis, value)| format!("{axis}={value}"));
            return Err(problem.suggest(&format!("{axis}={value}"), known).into());
        }
        if let Some(id) = self.probes.iter().find(|id| !probes.iter().any(|ids| ids.contains(id))) {
            let known: BTreeSet<_> = nodes().flat_map(|node| node.work.test_ids().unwrap_or_default()).collect();
            return Err(Problem::new(format!("--probe {id} matches no probe")).suggest(id, known).into());
        }
        Ok(())
    }
}
