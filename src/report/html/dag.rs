//! The plan's graph, laid out in columns by depth. A box is a name with all of its cells, so a matrix stays small.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use super::tone::tone;
use crate::{
    model::Kind,
    record::{NodeReport, Report, Status},
    report::{standing::Standings, words},
};

pub const BOX_WIDTH: usize = 208;
pub const BOX_HEIGHT: usize = 74;
const COLUMN: usize = BOX_WIDTH + 72;
const ROW: usize = BOX_HEIGHT + 14;
/// What lies deeper shares the last column, and what does not fit a column shares its last box.
const MOST_COLUMNS: usize = 10;
const MOST_ROWS: usize = 10;
const MOST_DOTS: usize = 14;

pub struct Dag {
    pub width: usize,
    pub height: usize,
    pub vertices: Vec<Vertex>,
    /// SVG path data.
    pub edges: Vec<String>,
}

pub struct Vertex {
    pub x: usize,
    pub y: usize,
    pub name: String,
    pub facts: String,
    pub dots: Vec<Dot>,
}

/// One cell.
pub struct Dot {
    pub tone: &'static str,
    pub cached: bool,
    pub title: String,
}

impl Dag {
    pub fn of(report: &Report, standings: &Standings) -> Self {
        let columns = columns(report);
        let rows = columns.iter().map(Vec::len).max().unwrap_or(0);
        let (mut vertices, mut places) = (Vec::new(), HashMap::new());
        for (column, boxes) in columns.iter().enumerate() {
            for (row, nodes) in boxes.iter().enumerate() {
                let (x, y) = (column * COLUMN + 1, row * ROW + 1);
                places.extend(nodes.iter().map(|node| (node.id.as_str(), (x, y))));
                vertices.push(Vertex::of(x, y, nodes, standings));
            }
        }
        let places = &places;
        let ends = report.nodes.iter().flat_map(|node| {
            node.needs
                .iter()
                .filter_map(move |need| Some((*places.get(need.as_str())?, *places.get(node.id.as_str())?)))
        });
        let ends: BTreeSet<_> = ends.filter(|(from, to)| from.0 < to.0).collect();
        let edges = ends.into_iter().map(|(from, to)| edge(from, to)).collect();
        Self { width: columns.len().saturating_sub(1) * COLUMN + BOX_WIDTH + 2, height: rows * ROW, vertices, edges }
    }
}

/// From one box's corner to another's. Past the columns between, it runs in the gap under a row, where no box hides it.
fn edge((x, y): (usize, usize), (to_x, to_y): (usize, usize)) -> String {
    const GAP: usize = COLUMN - BOX_WIDTH;
    let bend = |x: usize, y: usize, to_y: usize| format!("C{0} {y} {0} {to_y} {1} {to_y}", x + GAP / 2, x + GAP);
    let (lane, x, y, to_y) = (y + BOX_HEIGHT.midpoint(ROW), x + BOX_WIDTH, y + BOX_HEIGHT / 2, to_y + BOX_HEIGHT / 2);
    match to_x - GAP {
        last if last == x => format!("M{x} {y}{}", bend(x, y, to_y)),
        last => format!("M{x} {y}{}H{last}{}", bend(x, y, lane), bend(last, lane, to_y)),
    }
}

/// The nodes of each box of each column.
fn columns(report: &Report) -> Vec<Vec<Vec<&NodeReport>>> {
    let (mut depths, mut indices) = (HashMap::<&str, usize>::new(), HashMap::new());
    let mut named = Vec::<(usize, Vec<&NodeReport>)>::new();
    for node in &report.nodes {
        let depth = node.needs.iter().filter_map(|need| depths.get(need.as_str())).max().map_or(0, |depth| depth + 1);
        depths.insert(&node.id, depth);
        let index = *indices.entry(&node.name).or_insert(named.len());
        named.extend((index == named.len()).then(Default::default));
        named[index].0 = named[index].0.max(depth.min(MOST_COLUMNS - 1));
        named[index].1.push(node);
    }
    let mut columns = vec![Vec::new(); named.iter().map(|(depth, _)| depth + 1).max().unwrap_or(0)];
    named.into_iter().for_each(|(depth, nodes)| columns[depth].push(nodes));
    for boxes in columns.iter_mut().filter(|boxes| boxes.len() > MOST_ROWS) {
        boxes.sort_by_cached_key(|nodes| {
            (Reverse(nodes.iter().map(|node| node.status).max()), nodes[0].kind == Kind::Task)
        });
        let rest = boxes.split_off(MOST_ROWS - 1).concat();
        boxes.push(rest);
    }
    columns
}

impl Vertex {
    fn of(x: usize, y: usize, nodes: &[&NodeReport], standings: &Standings) -> Self {
        let (first, cached) = (nodes[0], nodes.iter().filter(|node| node.cached).count());
        let one_name = nodes.iter().all(|node| node.name == first.name);
        let name = if one_name { first.name.clone() } else { words::count(nodes.len(), "more node") };
        let facts = words::list([
            if one_name { first.kind.to_string() } else { String::new() },
            match nodes.len() {
                1 if first.status == Status::Skipped => "skipped".into(),
                1 if first.kind == Kind::Gate => first.status.to_string(),
                1 => words::timing(first),
                all => format!("{} of {} cached", words::thousands(cached as u64), words::thousands(all as u64)),
            },
        ]);
        let mut worst = nodes.to_vec();
        worst.sort_by_key(|node| Reverse(node.status));
        let dots = worst.into_iter().take(MOST_DOTS).map(|node| Dot {
            tone: tone(crate::report::standing::appearance(node), standings.node(node)),
            cached: node.cached,
            title: words::list([&node.id, &node.status.to_string(), &words::timing(node)]),
        });
        Self { x, y, name, facts, dots: dots.collect() }
    }
}
