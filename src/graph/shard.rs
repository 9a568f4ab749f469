use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    str::FromStr,
    sync::Arc,
};

use petgraph::unionfind::UnionFind;

use super::{Graph, Part};
use crate::model::{Kind, Node, Runner, Work};

/// Shard `index` of `count`, counted from 1.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const MOST: usize = 10_000;

    /// The cells of which every shard runs some cases. They are AgentDojo's, which has hundreds, unless something counts on
    /// all of them together: a `search`, a `budget`, or a node other than a gate.
    pub fn divided(graph: &Graph) -> Vec<bool> {
        let mut awaited = vec![false; graph.nodes.len()];
        let waiters = graph.nodes.iter().filter(|node| node.work.kind() != Kind::Gate);
        waiters.flat_map(|node| &node.needs).for_each(|need| awaited[*need] = true);
        let is_divided = |(node, is_awaited): (&Node, bool)| match &node.work {
            Work::Suite(sandbox, suite) if matches!(suite.runner, Runner::AgentDojo(_)) => {
                !is_awaited && suite.search.is_none() && !sandbox.budget.limits_the_cell()
            }
            Work::Suite(..) | Work::Mission(..) | Work::Task(_) | Work::Gate(_) => false,
        };
        graph.nodes.iter().zip(graph.with_needs(awaited)).map(is_divided).collect()
    }

    /// This shard's cells and final tasks, what they need, and every gate.
    pub fn apply(self, mut part: Part) -> Part {
        let divided = Self::divided(&part.graph);
        for (node, _) in part.graph.nodes.iter_mut().zip(&divided).filter(|(_, is_divided)| **is_divided) {
            if let Work::Suite(_, suite) = &mut node.work {
                Arc::make_mut(suite).part = Some((self.index - 1, self.count));
            }
        }
        let (graph, all) = (&part.graph, vec![true; part.graph.nodes.len()]);
        let is_shared_out = |index: usize| match graph.nodes[index].work.kind() {
            _ if divided[index] => false,
            Kind::Suite | Kind::Mission => true,
            Kind::Task => graph.is_final(index, &all),
            Kind::Gate => false,
        };
        let mut roots: Vec<_> = (0..all.len()).map(is_shared_out).collect();
        self.keep(graph, &mut roots);
        (0..all.len()).for_each(|index| roots[index] |= divided[index] || graph.nodes[index].work.kind() == Kind::Gate);
        part.narrow(&roots)
    }

    /// Unmarks the roots that belong to other shards.
    ///
    /// Nodes of one cell that need each other stay together, so that none runs twice. The groups are dealt out largest
    /// first, then by id, each to the shard with the least so far. Only the plan decides, so every machine agrees.
    fn keep(self, graph: &Graph, roots: &mut [bool]) {
        let nodes = &graph.nodes;
        let mut joined = UnionFind::new(nodes.len());
        for (index, node) in nodes.iter().enumerate() {
            let name = |index: usize| nodes[index].work.sandbox().map(|sandbox| &sandbox.name);
            for &need in node.needs.iter().filter(|need| name(index).is_some() && name(**need) == name(index)) {
                joined.union(index, need);
            }
        }
        let mut groups = BTreeMap::<usize, Vec<usize>>::new();
        for index in (0..nodes.len()).filter(|index| roots[*index]) {
            groups.entry(joined.find(index)).or_default().push(index);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| (Reverse(group.len()), nodes[group[0]].work.kind(), &nodes[group[0]].id));
        let mut loads: BinaryHeap<_> = (1..=self.count).map(|shard| Reverse((0, shard))).collect();
        for group in groups {
            let Reverse((load, shard)) = &mut *loads.peek_mut().expect("there is one shard at least");
            *load += group.len();
            group.into_iter().for_each(|index| roots[index] = *shard == self.index);
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("write K/N, such as 2/3, with K from 1 to N and N up to {}", Shard::MOST)]
pub struct NotAShard;

impl FromStr for Shard {
    type Err = NotAShard;

    fn from_str(text: &str) -> Result<Self, NotAShard> {
        text.split_once('/')
            .and_then(|(index, count)| Some(Self { index: index.parse().ok()?, count: count.parse().ok()? }))
            .filter(|shard| (1..=shard.count).contains(&shard.index) && shard.count <= Self::MOST)
            .ok_or(NotAShard)
    }
}
