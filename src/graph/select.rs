//! Targets, `--where` and `--probe`.

use std::{collections::BTreeSet, sync::Arc};

use super::{Graph, Part};
use crate::{
    model::{Kind, Node, Work},
    plan::Problem,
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
        let whole = Part::whole(graph);
        if self.targets.is_empty() && self.cells.is_empty() && self.probes.is_empty() {
            return Ok(whole);
        }
        let graph = &whole.graph;
        let targeted = self.targeted(graph)?;
        let wanted = graph.with_needs(targeted.clone());
        self.check(graph, &wanted)?;
        let is_root = |index: usize| match graph.nodes[index].work.kind() {
            Kind::Suite | Kind::Mission => self.admits(&graph.nodes[index]),
            Kind::Task if !self.probes.is_empty() => false,
            Kind::Task => targeted[index] && !self.targets.is_empty() || graph.is_final(index, &wanted),
            Kind::Gate => true,
        };
        let roots: Vec<_> = (0..wanted.len()).map(|index| wanted[index] && is_root(index)).collect();
        Ok(self.pick_probes(whole, &roots).narrow(&roots))
    }

    fn pick_probes(&self, mut part: Part, roots: &[bool]) -> Part {
        for (node, _) in part.graph.nodes.iter_mut().zip(roots).filter(|(_, root)| **root && !self.probes.is_empty()) {
            let only = self.probes.iter().filter(|id| may_have(node, id)).cloned().collect();
            if let Work::Suite(_, suite) = &mut node.work {
                Arc::make_mut(suite).only = only;
            }
        }
        part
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

    fn admits(&self, node: &Node) -> bool {
        node.cell.admitted_by(&self.cells)
            && (self.probes.is_empty() || self.probes.iter().any(|id| may_have(node, id)))
    }

    /// A filter that matches nothing would pass by running nothing.
    fn check(&self, graph: &Graph, wanted: &[bool]) -> Result<(), Box<Problem>> {
        let nodes = || graph.nodes.iter().zip(wanted).filter(|(_, wanted)| **wanted).map(|(node, _)| node);
        let pairs: BTreeSet<_> = nodes().flat_map(|node| &node.cell.0).collect();
        if let Some((axis, value)) = self.cells.iter().find(|pair| !pairs.contains(pair)) {
            let problem =
                Problem::new(format!("--where {axis}={value} matches no cell")).help("nothing to run has a `matrix`");
            let known = pairs.iter().map(|(axis, value)| format!("{axis}={value}"));
            return Err(problem.suggest(&format!("{axis}={value}"), known).into());
        }
        if let Some(id) = self.probes.iter().find(|id| !nodes().any(|node| may_have(node, id))) {
            let known: BTreeSet<_> = nodes().flat_map(|node| node.work.test_ids().unwrap_or_default()).collect();
            return Err(Problem::new(format!("--probe {id} matches no probe")).suggest(id, known).into());
        }
        let filtered = !self.cells.is_empty() || !self.probes.is_empty();
        if filtered && !nodes().any(|node| node.work.sandbox().is_some() && self.admits(node)) {
            return Err(Problem::new("these filters together match no cell")
                .help("`gauntlet plan graph` lists the cells")
                .into());
        }
        Ok(())
    }
}

fn may_have(node: &Node, test_id: &str) -> bool {
    node.work.test_ids().is_none_or(|ids| ids.contains(&test_id))
}
