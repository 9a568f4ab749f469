//! Turns the names in `needs` into edges, and refuses a graph that cannot run.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    path::Path,
};

use petgraph::{algo, graph::DiGraph};
use rayon::prelude::*;

use super::{
    decode::Required,
    expand::{Draft, Expansion},
    files::Memo,
    gates::check_gate,
    names::DeclaredNames,
};
use crate::{
    diagnostic::{Place, Problem, Problems, Spanned},
    model::{Node, Work},
};

pub const MAX_EDGES: usize = 5_000_000;

/// Each need of one node, with the place that asks for it.
type Edges<'a> = Vec<(usize, &'a Place)>;

/// `incomplete` is whether a file could not be read, so that an unknown name may be declared there.
pub fn link(
    expanded: Expansion,
    declared: &DeclaredNames,
    incomplete: bool,
    memo: Option<&dyn Memo>,
    problems: &Problems,
) -> Vec<Node> {
    let (mut edges, mut count) = (Vec::with_capacity(expanded.drafts.len()), 0);
    for draft in &expanded.drafts {
        let mut needs = Edges::new();
        let mut all_known = true;
        for need in &draft.needs {
            let range = declared.nodes.get(&need.value).map(|index| expanded.ranges[index].clone());
            if range.is_none() && !incomplete && !problems.is_full() {
                problems.add(unknown(need, declared));
            }
            all_known &= range.as_ref().is_some_and(|range| !range.is_empty());
            needs.extend(cells_needed(draft, &expanded.drafts, range.unwrap_or_default()).map(|it| (it, &need.place)));
        }
        needs.sort_by_key(|(index, _)| *index);
        needs.dedup_by_key(|(index, _)| *index);
        if all_known && let Work::Gate(gate) = &draft.node.work {
            narrow(draft, &mut needs, &expanded.drafts, problems);
            let judged: Vec<_> = needs.iter().map(|(index, _)| &expanded.drafts[*index].node).collect();
            draft.needs.first().inspect(|first| check_gate(gate, &judged, &first.place, problems));
        }
        count += needs.len();
        if let Some((_, place)) = needs.last().filter(|_| count > MAX_EDGES) {
            let problem = Problem::new(format!("the plan has more than {MAX_EDGES} edges")).at(place, "with these");
            problems.add(problem.help("put a gate between two large matrices, and have the second need the gate"));
            return Vec::new();
        }
        edges.push(needs);
    }
    check_order(&expanded.drafts, &edges, memo, problems);
    check_ids(&expanded.drafts, declared, problems);
    let needs: Vec<Vec<usize>> = edges.iter().map(|needs| needs.iter().map(|(index, _)| *index).collect()).collect();
    expanded.drafts.into_iter().zip(needs).map(|(draft, needs)| Node { needs, ..draft.node }).collect()
}

fn unknown(need: &Spanned<String>, declared: &DeclaredNames) -> Problem {
    let problem = declared.nodes.unknown(&need.value, &need.place);
    match declared.sandboxes.get(&need.value) {
        Some(_) => problem.help("that is a sandbox, which runs only for a suite or mission; need one of those"),
        None => problem,
    }
}

/// Between nodes that share a sandbox, a need holds cell by cell.
fn cells_needed(draft: &Draft, drafts: &[Draft], range: std::ops::Range<usize>) -> std::ops::Range<usize> {
    let cells = &drafts[range.clone()];
    match (draft.slot, cells.first().and_then(|first| first.slot)) {
        (Some((ours, _)), Some((theirs, _))) if ours == theirs => {
            let (from, to) =
                (cells.partition_point(|it| it.slot < draft.slot), cells.partition_point(|it| it.slot <= draft.slot));
            range.start + from..range.start + to
        }
        _ => range,
    }
}

/// Applies a gate's `where`.
fn narrow(gate: &Draft, needs: &mut Edges, drafts: &[Draft], problems: &Problems) {
    let Some((_, first)) = gate.filter.first() else { return };
    let pairs: BTreeSet<_> = needs.iter().flat_map(|(index, _)| &drafts[*index].node.cell.0).collect();
    let before = problems.len();
    for (axis, Spanned { value, place }) in &gate.filter {
        let values: Vec<_> = pairs.iter().filter(|(name, _)| name == axis).map(|(_, value)| value).collect();
        let problem = Problem::new("this `where` matches no cell, so the gate could never fail");
        if values.is_empty() {
            let axes: BTreeSet<_> = pairs.iter().map(|(name, _)| name).collect();
            let problem = problem.at(place, format!("nothing that the gate needs has an axis `{axis}`"));
            problems.add(problem.help("remove it, or give the sandbox a `matrix`").suggest(axis, axes));
        } else if !values.contains(&value) {
            problems.add(problem.at(place, format!("`{axis}` is never `{value}`")).suggest(value, values));
        }
    }
    let filter: Vec<_> = gate.filter.iter().map(|(axis, value)| (axis.clone(), value.value.clone())).collect();
    needs.retain(|(index, _)| drafts[*index].node.cell.admitted_by(&filter));
    let matched = |(index, _): &(usize, _)| filter.iter().any(|(axis, _)| drafts[*index].node.cell.get(axis).is_some());
    if problems.len() == before && !needs.iter().any(matched) {
        let problem = Problem::new("this `where` matches no cell, so the gate could never fail").at(&first.place, "");
        problems.add(problem.help("the matrix excludes this combination; choose another"));
    }
}

/// Reports cycles, and then files that are missing although no task runs before the node that names them.
fn check_order(drafts: &[Draft], edges: &[Edges], memo: Option<&dyn Memo>, problems: &Problems) {
    let mut graph = DiGraph::<(), ()>::with_capacity(drafts.len(), 0);
    let nodes: Vec<_> = drafts.iter().map(|_| graph.add_node(())).collect();
    for (from, needs) in edges.iter().enumerate() {
        graph.extend_with_edges(needs.iter().map(|(to, _)| (nodes[from], nodes[*to])));
    }
    let mut after_task = vec![false; drafts.len()];
    let (mut told, mut must_exist) = (HashSet::new(), Vec::new());
    // Components come needs first.
    for component in algo::kosaraju_scc(&graph) {
        let members = || component.iter().map(|node| node.index());
        let first = members().min().unwrap_or_default();
        if component.len() > 1 || edges[first].iter().any(|(to, _)| *to == first) {
            members().for_each(|member| after_task[member] = true);
            // Every cell of a matrix has the same cycle.
            if told.insert(&drafts[first].node.name) {
                problems.add(cycle(first, &members().collect(), drafts, edges));
            }
        } else if edges[first].iter().any(|(to, _)| after_task[*to] || matches!(drafts[*to].node.work, Work::Task(_))) {
            after_task[first] = true;
        } else if drafts[first].needs.is_empty() || !edges[first].is_empty() {
            must_exist.push(&drafts[first].required);
        }
    }
    let exists = |path: &Path| memo.map_or_else(|| path.exists(), |memo| memo.exists(path));
    let incomplete: Vec<_> = must_exist.into_par_iter().with_min_len(256).filter(|it| !it.all_exist(exists)).collect();
    let missing = incomplete.into_iter().flat_map(Required::missing);
    missing.take_while(|_| !problems.is_full()).for_each(|problem| problems.add(problem));
}

/// The shortest way from `start` back to itself, with every edge marked.
fn cycle(start: usize, members: &HashSet<usize>, drafts: &[Draft], edges: &[Edges]) -> Problem {
    const MARKED: usize = 50;
    let mut came_from = HashMap::new();
    let mut queue = VecDeque::from([start]);
    while let Some(from) = queue.pop_front().filter(|_| !came_from.contains_key(&start)) {
        for (to, place) in edges[from].iter().filter(|(to, _)| members.contains(to)) {
            came_from.entry(*to).or_insert_with(|| {
                queue.push_back(*to);
                (from, *to, *place)
            });
        }
    }
    let back = |(from, ..): &(usize, usize, &Place)| (*from != start).then(|| came_from[from]);
    let mut steps: Vec<_> = std::iter::successors(Some(came_from[&start]), back).collect();
    steps.reverse();
    let name = |index: usize| drafts[index].node.name.as_str();
    let names: Vec<_> = steps.iter().map(|(from, ..)| name(*from)).chain([name(start)]).collect();
    let problem = Problem::new(format!("these nodes need each other: {}", names.join(" → ")));
    let mark = |problem: Problem, (from, to, place): &(_, _, &Place)| {
        problem.at(place, format!("`{}` needs `{}`", name(*from), name(*to)))
    };
    steps.iter().take(MARKED).fold(problem, mark).help("remove one of these needs")
}

/// Values with `,` and `=` in them could spell two cells alike.
fn check_ids(drafts: &[Draft], declared: &DeclaredNames, problems: &Problems) {
    let mut seen = HashSet::new();
    let mut cells = drafts.iter().map(|draft| &draft.node).filter(|node| !node.cell.is_empty());
    if let Some(node) = cells.find(|node| !seen.insert(&node.id))
        && let Some(index) = declared.nodes.get(&node.name).filter(|_| problems.is_empty())
    {
        let problem = Problem::new(format!("two cells have the id `{}`", node.id));
        problems.add(problem.at(&declared.nodes.entries[index].0.place, "").help("change a value of the matrix"));
    }
}
