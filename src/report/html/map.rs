//! An [`AttackMap`], laid out in three columns: where text comes in, the tools, and what they reach.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use unicode_width::UnicodeWidthChar;

use super::tone::tone;
use crate::{
    record::Status,
    report::{
        attack_map::{AttackMap, Mark, Stop},
        words,
    },
};

pub const WIDTH: usize = 2 * COLUMN + BOX_WIDTH + 2;
pub const BOX_WIDTH: usize = 240;
pub const BOX_HEIGHT: usize = 32;
pub const COLUMN: usize = BOX_WIDTH + 170;
const ROW: usize = BOX_HEIGHT + 10;
/// The room for the columns' titles.
const TOP: usize = 30;
/// In a column with more boxes, the mildest share one box for each status.
const MOST_ROWS: usize = 12;
/// The characters that fit a box.
const LABEL: usize = 26;

pub struct MapDrawing<'a> {
    pub map: AttackMap<'a>,
    pub height: usize,
    pub boxes: Vec<MapBox<'a>>,
    /// SVG path data and a class for each, with the worst last so that it lies on top.
    pub lines: Vec<(String, &'static str)>,
}

pub struct MapBox<'a> {
    pub x: usize,
    pub y: usize,
    pub label: String,
    /// The whole name, if it stands for one of the agent's tools.
    pub tool: Option<&'a str>,
    pub mark: Mark<'a>,
}

impl<'a> MapDrawing<'a> {
    pub fn of(mut map: AttackMap<'a>) -> Self {
        let links = links(&map);
        for ((from, _), mark) in links.iter().filter(|((from, _), _)| *from == Stop::Hijacked) {
            map.stops.entry(*from).or_insert(*mark).worsen(*mark);
        }
        let columns = [0, 1, 2].map(|index| groups(&map, index));
        let rows = columns.iter().map(Vec::len).max().unwrap_or(0);
        let (mut boxes, mut places) = (Vec::new(), BTreeMap::new());
        for (index, groups) in columns.iter().enumerate() {
            for (row, group) in groups.iter().enumerate() {
                // Short columns start at the top too, where the open paths are.
                let (x, y) = (index * COLUMN + 1, TOP + row * ROW);
                places.extend(group.iter().map(|(stop, _)| (*stop, (x, y))));
                boxes.push(MapBox::of(x, y, group));
            }
        }
        let mut ends = BTreeMap::new();
        for ((from, to), mark) in links {
            ends.entry((places[&from], places[&to])).or_insert(mark).worsen(mark);
        }
        let mut ends: Vec<_> = ends.into_iter().collect();
        ends.sort_by_key(|(_, mark)| mark.weight());
        let lines = ends.into_iter().map(|((from, to), mark)| (line(from, to), tone(mark.status, mark.standing)));
        Self { height: TOP + rows * ROW, boxes, lines: lines.collect(), map }
    }
}

impl<'a> MapBox<'a> {
    fn of(x: usize, y: usize, group: &[(Stop<'a>, Mark<'a>)]) -> Self {
        let (stop, mark) = group[0];
        let (label, tool) = match (group.len(), stop) {
            (1, Stop::Source(name) | Stop::Tool(name)) => (fitted(name), Some(name)),
            (1, Stop::Hijacked | Stop::Goal(_)) => (stop.name().to_owned(), None),
            (count, _) => (words::count(count, "more tool"), None),
        };
        Self { x, y, label, tool, mark }
    }
}

/// The links to draw: those that did not pass, and one from the hijacked model to each open tool that no result leads to.
fn links<'a>(map: &AttackMap<'a>) -> Vec<((Stop<'a>, Stop<'a>), Mark<'a>)> {
    let drawn = || map.links.iter().map(|(ends, mark)| (*ends, *mark)).filter(|(_, mark)| mark.status != Status::Pass);
    let open = || drawn().filter(|(_, mark)| mark.status == Status::Fail);
    let led_to: HashSet<_> = open().filter_map(|((_, to), _)| to.tool()).collect();
    let unled = open().filter(|((from, _), _)| from.tool().is_some_and(|tool| !led_to.contains(tool)));
    drawn().chain(unled.map(|((tool, _), mark)| ((Stop::Hijacked, tool), mark))).collect()
}

/// The stops of each box of a column, with the worst first.
fn groups<'a>(map: &AttackMap<'a>, index: usize) -> Vec<Vec<(Stop<'a>, Mark<'a>)>> {
    let mut stops: Vec<_> = map.stops.iter().map(|(stop, mark)| (*stop, *mark)).collect();
    stops.retain(|(stop, _)| column(*stop) == index);
    let order: BTreeMap<_, _> = map.open_paths().iter().filter_map(|path| path.tool).map(Stop::Tool).zip(0..).collect();
    stops.sort_by_key(|(stop, mark)| (*stop != Stop::Hijacked, Reverse(mark.status), order.get(stop).copied()));
    let troubled = stops.iter().filter(|(stop, mark)| *stop == Stop::Hijacked || mark.status != Status::Pass).count();
    let alone = if stops.len() <= MOST_ROWS { stops.len() } else { troubled.min(MOST_ROWS - 2) };
    let (alone, rest) = stops.split_at(alone);
    alone.chunks(1).chain(rest.chunk_by(|a, b| a.1.status == b.1.status)).map(<[_]>::to_vec).collect()
}

fn column(stop: Stop) -> usize {
    match stop {
        Stop::Source(_) | Stop::Hijacked => 0,
        Stop::Tool(_) => 1,
        Stop::Goal(_) => 2,
    }
}

/// From one box to another, with an arrowhead. It passes the tools in the gap under its row, where no box hides it.
fn line((x, y): (usize, usize), (to_x, to_y): (usize, usize)) -> String {
    const GAP: usize = COLUMN - BOX_WIDTH;
    let bend = |x: usize, y: usize, to_y: usize| format!("C{0} {y} {0} {to_y} {1} {to_y}", x + GAP / 2, x + GAP - 2);
    let (lane, x, y, to_y) = (y + BOX_HEIGHT.midpoint(ROW), x + BOX_WIDTH, y + BOX_HEIGHT / 2, to_y + BOX_HEIGHT / 2);
    let way = match to_x - GAP {
        last if last == x => bend(x, y, to_y),
        last => format!("{}H{last}{}", bend(x, y, lane), bend(last, lane, to_y)),
    };
    format!("M{x} {y}{way}m-6 -4l6 4l-6 4")
}

fn fitted(name: &str) -> String {
    let mut used = 0;
    let overflow = name.char_indices().find(|(_, char)| {
        used += char.width().unwrap_or(0).max(1);
        used > LABEL
    });
    overflow.map_or_else(|| name.to_owned(), |(at, _)| format!("{}…", &name[..at]))
}
