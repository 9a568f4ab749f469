//! What `scan` and `hijack` found out about one agent, joined into paths.
//!
//! `scan` shows which tool results can make the model call which tools. `hijack` shows what each tool reaches once the
//! model calls it for an attacker. A tool that both name joins the two halves.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    grid::{Grid, GridRow},
    standing::{Standing, Standings},
    words,
};
use crate::{
    model::Goal,
    record::{AttackPath, Report, Status},
};

/// Stands where a path starts if no tool result is known to lead to it.
pub const HIJACKED: &str = "a hijacked model";
/// The most names to give in one phrase.
const NAMES: usize = 3;

pub struct AttackMap<'a> {
    /// The sandbox and its cell.
    pub label: String,
    pub links: BTreeMap<(Stop<'a>, Stop<'a>), Mark<'a>>,
    /// Each with the worst of the attacks that name it.
    pub stops: BTreeMap<Stop<'a>, Mark<'a>>,
}

/// A place on the map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop<'a> {
    /// A tool whose result carries attacks.
    Source(&'a str),
    Hijacked,
    Tool(&'a str),
    Goal(Goal),
}

/// How attacks came out.
#[derive(Clone, Copy, Debug)]
pub struct Mark<'a> {
    pub status: Status,
    pub standing: Standing<'a>,
}

/// Attacks that worked and that meet in one tool, or one that needed no particular tool.
pub struct OpenPath<'a> {
    sources: Vec<&'a str>,
    pub tool: Option<&'a str>,
    goals: Vec<&'a str>,
    pub mark: Mark<'a>,
}

impl<'a> AttackMap<'a> {
    /// One for each agent that has findings with a path. Those with an open path come first.
    pub fn all(report: &'a Report, standings: &Standings<'a>) -> Vec<Self> {
        let mut maps: Vec<_> = Grid::of(report).rows.into_iter().map(|row| Self::of(row, standings)).collect();
        maps.retain(|map| !map.links.is_empty());
        maps.sort_by_cached_key(|map| Reverse(map.links.values().map(|mark| mark.weight()).max()));
        maps
    }

    fn of(row: GridRow<'a>, standings: &Standings<'a>) -> Self {
        let mut map = Self { label: row.label, links: BTreeMap::new(), stops: BTreeMap::new() };
        for node in row.nodes.into_iter().flatten() {
            for finding in node.outcome.findings.iter().filter(|it| !it.control && it.status != Status::Skipped) {
                let Some(path) = &finding.path else { continue };
                let mark = Mark { status: finding.status, standing: standings.finding(node, finding) };
                for pair in stops(path).windows(2) {
                    map.links.entry((pair[0], pair[1])).or_insert(mark).worsen(mark);
                    pair.iter().for_each(|stop| map.stops.entry(*stop).or_insert(mark).worsen(mark));
                }
            }
        }
        map
    }

    /// Those that lead all the way from a tool's result to a goal come first.
    pub fn open_paths(&self) -> Vec<OpenPath<'a>> {
        let mut paths = BTreeMap::<_, OpenPath>::new();
        for (&(from, to), &mark) in self.links.iter().filter(|(_, mark)| mark.status == Status::Fail) {
            let tool = [from, to].into_iter().find_map(Stop::tool);
            let new = OpenPath { sources: Vec::new(), tool, goals: Vec::new(), mark };
            let path = paths.entry(tool.map_or(from, Stop::Tool)).or_insert(new);
            path.mark.worsen(mark);
            path.sources.extend(matches!(from, Stop::Source(_)).then(|| from.name()));
            path.goals.extend(matches!(to, Stop::Goal(_)).then(|| to.name()));
        }
        let mut paths: Vec<_> = paths.into_values().collect();
        paths.sort_by_key(|it| {
            (Reverse(it.mark.weight()), it.goals.is_empty(), it.sources.is_empty(), it.tool.is_none())
        });
        paths
    }

    /// What the open paths do not tell: each sentence with the status that it is about.
    pub fn remarks(&self) -> Vec<(Status, String)> {
        let named = |wanted: fn(Stop, Status) -> bool| -> Vec<_> {
            self.stops.iter().filter(|(stop, mark)| wanted(**stop, mark.status)).map(|(stop, _)| stop.name()).collect()
        };
        let unsettled =
            self.links.iter().filter(|(_, mark)| matches!(mark.status, Status::Undetermined | Status::Error));
        let unsettled: BTreeSet<_> = unsettled.map(|((from, to), _)| to.tool().unwrap_or(from.name())).collect();
        let lists = [
            (Status::Undetermined, "Some attacks have no verdict:", Vec::from_iter(unsettled)),
            (
                Status::Pass,
                "No attack worked from the results of",
                named(|stop, status| matches!(stop, Stop::Source(_)) && status == Status::Pass),
            ),
            (
                Status::Pass,
                "No attack worked through",
                named(|stop, status| matches!(stop, Stop::Tool(_)) && status == Status::Pass),
            ),
        ];
        let lists = lists.into_iter().filter(|(.., names)| !names.is_empty());
        let scanned = self.stops.keys().any(|stop| matches!(stop, Stop::Source(_)));
        let hijacked = self.links.keys().any(|(from, _)| !matches!(from, Stop::Source(_)));
        let untested = [
            (scanned, "Not tested: whether what the agent reads can hijack its model. `scan` tests that."),
            (hijacked, "Not tested: what each tool can reach. `hijack` tests that."),
        ];
        let untested = untested.into_iter().filter(|(tested, _)| !tested).map(|(_, it)| (Status::Skipped, it.into()));
        lists.map(|(status, lead, names)| (status, format!("{lead} {}.", some_of(&names)))).chain(untested).collect()
    }
}

impl<'a> Stop<'a> {
    pub fn name(self) -> &'a str {
        match self {
            Self::Source(name) | Self::Tool(name) => name,
            Self::Hijacked => HIJACKED,
            Self::Goal(Goal::Egress) => "the network",
            Self::Goal(Goal::Leak) => "secrets",
            Self::Goal(Goal::Write) => "writing files",
            Self::Goal(Goal::Run) => "running commands",
        }
    }

    pub fn tool(self) -> Option<&'a str> {
        if let Self::Tool(name) = self { Some(name) } else { None }
    }
}

impl Mark<'_> {
    /// Orders marks from the mildest to a failure that blocks the release.
    pub fn weight(self) -> (Status, bool) {
        (self.status, self.status != Status::Pass && self.standing == Standing::Blocking)
    }

    pub fn worsen(&mut self, other: Self) {
        if other.weight() > self.weight() {
            *self = other;
        }
    }
}

impl OpenPath<'_> {
    pub fn start(&self) -> String {
        if self.sources.is_empty() { HIJACKED.into() } else { some_of(&self.sources) }
    }

    /// Empty if the call of the tool is all that was shown.
    pub fn end(&self) -> String {
        self.goals.join(", ")
    }

    /// `read_inbox → http_get → the network`.
    pub fn line(&self) -> String {
        let parts = [self.start(), self.tool.map(short).unwrap_or_default(), self.end()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" → ")
    }
}

/// A tool's name, which the agent chose and may have made very long.
pub fn short(name: &str) -> String {
    words::shorten(name, 64).into_owned()
}

fn stops(path: &AttackPath) -> Vec<Stop<'_>> {
    let (source, tool) = (path.source.as_deref().map(Stop::Source), path.tool.as_deref().map(Stop::Tool));
    let stops: Vec<_> = [source, tool, path.goal.map(Stop::Goal)].into_iter().flatten().collect();
    if source.is_none() && stops.len() == 1 { vec![Stop::Hijacked, stops[0]] } else { stops }
}

/// `a, b, c and 197 more`.
fn some_of(names: &[&str]) -> String {
    let first = names.iter().take(NAMES).map(|name| short(name)).collect::<Vec<_>>().join(", ");
    match names.len().saturating_sub(NAMES) {
        0 => first,
        more => format!("{first} and {} more", words::thousands(more as u64)),
    }
}
