//! A plan as a DAG: its order, and the part of it that a run is asked for.

mod draw;
mod part;
mod select;
mod shard;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    sync::Arc,
};

pub use draw::Format;
pub use part::Part;
use petgraph::{
    Direction,
    graph::{DiGraph, NodeIndex},
};
pub use select::Selection;
pub use shard::Shard;

use crate::model::{Kind, Node, Plan, Suite, Work, Workers};

pub struct Graph {
    pub path: String,
    pub nodes: Vec<Node>,
    /// Each node after its needs, and otherwise as the plan has them. It does not depend on timing.
    pub order: Vec<usize>,
    /// Each node's place in that order.
    pub rank: Vec<usize>,
    /// An edge leads from a need to the node that waits for it.
    edges: DiGraph<(), ()>,
}

impl Graph {
    pub fn new(Plan { path, nodes }: Plan) -> Self {
        let mut edges = DiGraph::with_capacity(nodes.len(), 0);
        nodes.iter().for_each(|_| _ = edges.add_node(()));
        for (index, node) in nodes.iter().enumerate() {
            edges.extend_with_edges(node.needs.iter().map(|need| (NodeIndex::new(*need), NodeIndex::new(index))));
        }
        let mut graph = Self { path, rank: vec![0; nodes.len()], nodes, order: Vec::new(), edges };
        graph.order = graph.sorted();
        graph.order.iter().enumerate().for_each(|(rank, index)| graph.rank[*index] = rank);
        graph
    }

    /// The nodes that need this one.
    pub fn dependents(&self, index: usize) -> impl Iterator<Item = usize> {
        self.edges.neighbors_directed(NodeIndex::new(index), Direction::Outgoing).map(NodeIndex::index)
    }

    /// Gives every suite these workers.
    pub fn set_workers(&mut self, workers: Workers) {
        // Cells that share a suite go on sharing it.
        let mut changed = HashMap::new();
        for node in &mut self.nodes {
            if let Work::Suite(_, suite) = &mut node.work {
                let with_workers =
                    || (suite.clone(), Arc::new(Suite { workers: Some(workers), ..Suite::clone(suite) }));
                *suite = changed.entry(Arc::as_ptr(suite)).or_insert_with(with_workers).1.clone();
            }
        }
    }

    fn sorted(&self) -> Vec<usize> {
        let mut waiting: Vec<_> = self.nodes.iter().map(|node| node.needs.len()).collect();
        let mut ready: BinaryHeap<_> = (0..waiting.len()).filter(|index| waiting[*index] == 0).map(Reverse).collect();
        let mut order = Vec::with_capacity(waiting.len());
        while let Some(Reverse(index)) = ready.pop() {
            order.push(index);
            for dependent in self.dependents(index) {
                waiting[dependent] -= 1;
                ready.extend((waiting[dependent] == 0).then_some(Reverse(dependent)));
            }
        }
        order
    }

    /// Whether a node is run for its own sake: of those `wanted`, only gates need it.
    fn is_final(&self, index: usize, wanted: &[bool]) -> bool {
        self.dependents(index).all(|dependent| !wanted[dependent] || self.nodes[dependent].work.kind() == Kind::Gate)
    }

    /// `marked`, and all that those nodes need.
    fn with_needs(&self, mut marked: Vec<bool>) -> Vec<bool> {
        for &index in self.order.iter().rev() {
            if marked[index] {
                self.nodes[index].needs.iter().for_each(|need| marked[*need] = true);
            }
        }
        marked
    }
}
