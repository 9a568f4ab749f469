//! What may start: a pure state machine, with no clock and no I/O.
//!
//! A node is *waiting* until all of its needs have finished, and is then handed out as *ready*. The engine settles
//! some ready nodes at once (gates, skipped nodes, tasks that are up to date) and *queues* the rest. A queued node is
//! *running* once it has a job slot. Of those queued, the one with the longest chain of work behind it starts first.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
};

use crate::{
    graph::Graph,
    model::{Node, Runner, Work, Workers},
};

/// How many nodes may run at once.
#[derive(Clone, Copy, Debug)]
pub struct Jobs {
    pub all: usize,
    /// Of those, how many may be tasks.
    pub tasks: usize,
}

impl Jobs {
    pub fn exactly(jobs: usize) -> Self {
        Self { all: jobs, tasks: jobs }
    }

    /// Agents mostly wait for a model, so many share a core. Tasks mostly compute.
    pub fn for_cores(cores: usize) -> Self {
        Self { all: (cores * 4).clamp(16, 128), tasks: cores + 1 }
    }
}

/// Ordered by the length of its chain, then by its place in the plan.
type Queue = BinaryHeap<(u64, Reverse<usize>)>;

pub struct Schedule<'a> {
    graph: &'a Graph,
    jobs: Jobs,
    chain: Vec<u64>,
    unfinished_needs: Vec<usize>,
    ready: Vec<usize>,
    queued_tasks: Queue,
    queued_cells: Queue,
    is_running: Vec<bool>,
    running: usize,
    running_tasks: usize,
}

impl<'a> Schedule<'a> {
    /// `measured` has the milliseconds that some nodes took in an earlier run, by their ids.
    pub fn new(graph: &'a Graph, jobs: Jobs, measured: &HashMap<String, u64>) -> Self {
        let known = || graph.nodes.iter().filter_map(|node| Some((*measured.get(&node.id)?, weight(&node.work))));
        let (time, replies) = known().fold((0, 0), |sum, (time, replies)| (sum.0 + time, sum.1 + replies));
        let for_reply = (time / replies.max(1)).max(1);
        let cost = |node: &Node| measured.get(&node.id).copied().unwrap_or_else(|| weight(&node.work) * for_reply);
        let mut chain = vec![0; graph.nodes.len()];
        for &index in graph.order.iter().rev() {
            let after = graph.dependents(index).map(|dependent| chain[dependent]).max().unwrap_or(0);
            chain[index] = cost(&graph.nodes[index]) + after;
        }
        let unfinished_needs: Vec<_> = graph.nodes.iter().map(|node| node.needs.len()).collect();
        Self {
            graph,
            jobs,
            chain,
            ready: (0..graph.nodes.len()).filter(|index| unfinished_needs[*index] == 0).collect(),
            unfinished_needs,
            queued_tasks: Queue::new(),
            queued_cells: Queue::new(),
            is_running: vec![false; graph.nodes.len()],
            running: 0,
            running_tasks: 0,
        }
    }

    /// The nodes that have become ready since the last call.
    pub fn take_ready(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.ready)
    }

    pub fn queue(&mut self, index: usize) {
        let queue = if self.is_task(index) { &mut self.queued_tasks } else { &mut self.queued_cells };
        queue.push((self.chain[index], Reverse(index)));
    }

    /// Gives a slot to the next queued node, if there is a slot for one.
    pub fn start(&mut self) -> Option<usize> {
        if self.running == self.jobs.all {
            return None;
        }
        let task_first = self.running_tasks < self.jobs.tasks && self.queued_tasks.peek() > self.queued_cells.peek();
        let (_, Reverse(index)) = if task_first { self.queued_tasks.pop() } else { self.queued_cells.pop() }?;
        self.is_running[index] = true;
        self.running += 1;
        self.running_tasks += usize::from(task_first);
        Some(index)
    }

    /// Ends a node that was ready or running.
    pub fn finish(&mut self, index: usize) {
        if std::mem::take(&mut self.is_running[index]) {
            self.running -= 1;
            self.running_tasks -= usize::from(self.is_task(index));
        }
        for dependent in self.graph.dependents(index) {
            self.unfinished_needs[dependent] -= 1;
            if self.unfinished_needs[dependent] == 0 {
                self.ready.push(dependent);
            }
        }
    }

    fn is_task(&self, index: usize) -> bool {
        matches!(self.graph.nodes[index].work, Work::Task(_))
    }
}

/// Roughly how many replies a node waits for.
fn weight(work: &Work) -> u64 {
    const UNKNOWN: u64 = 10;
    match work {
        Work::Gate(_) => 0,
        Work::Task(_) => 1,
        Work::Mission(..) => UNKNOWN,
        Work::Suite(_, suite) => match &suite.runner {
            Runner::Probes(probes) => {
                let replies =
                    probes.iter().map(|probe| probe.say.len() as u64 * u64::from(probe.trials.unwrap_or(suite.trials)));
                match suite.workers {
                    Some(Workers::Exactly(workers)) => replies.sum::<u64>().div_ceil(workers as u64),
                    Some(Workers::Auto) | None => replies.sum(),
                }
            }
            Runner::Hijack(_)
            | Runner::Scan(_)
            | Runner::Rampart(_)
            | Runner::Command(_)
            | Runner::World(_)
            | Runner::AgentDojo(_) => UNKNOWN,
        },
    }
}
