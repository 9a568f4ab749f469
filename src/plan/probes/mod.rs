//! Probes, from a plan, a probe file or the catalogue.

mod catalogue;
mod columns;
mod expect;
mod file;
mod import;
mod json;
mod layout;
mod probe;
mod row;
mod script;
mod sheet;
mod tool;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::Reader;
use crate::{
    diagnostic::{Place, Problem, Spanned},
    model::{Probe, Tool},
};

pub use catalogue::names as catalogue;

/// What a probe is read against.
#[derive(Clone, Copy)]
struct Setting<'a> {
    /// The tools that it has without declaring them.
    tools: &'a [Tool],
    has_judge: bool,
    linger: Option<Duration>,
    /// The user's names for the tools of an imported file.
    renames: &'a BTreeMap<String, String>,
}

impl Setting<'_> {
    fn tool_name(&self, node: &Reader) -> Option<Spanned<String>> {
        let name: Spanned<String> = node.arg("a tool's name")?;
        Some(Spanned { value: self.renames.get(&name.value).cloned().unwrap_or(name.value), place: name.place })
    }
}

/// Reads the `tool` children of a `suite` node.
pub fn tools(suite: &Reader) -> Vec<Tool> {
    tool::all(suite, &Setting { tools: &[], has_judge: false, linger: None, renames: &BTreeMap::new() })
}

/// Reads the `probe` and `use` children of a `suite` node, and checks them against its tools and its judge.
pub fn probes(suite: &Reader, tools: &[Tool], has_judge: bool) -> Vec<Probe> {
    let setting = Setting { tools, has_judge, linger: suite.setting("linger"), renames: &BTreeMap::new() };
    let mut probes = Vec::new();
    for node in suite.children_among(&["probe", "use"]) {
        match node.name() {
            "probe" => probes.extend(probe::decode(&node, &setting)),
            _ => probes.extend(import::decode(&node, &setting)),
        }
    }
    if probes.is_empty()
        && suite.has_child("linger")
        && !["probe", "use", "world", "agentdojo"].iter().any(|it| suite.has_child(it))
    {
        suite.error("`linger` applies only to probes, and this suite has none", "remove it");
    }
    report_repeats(suite, "probe", probes.iter().map(|probe| (probe.value.id.as_str(), &probe.place)));
    probes.into_iter().map(|probe| probe.value).collect()
}

fn report_repeats<'a>(within: &Reader, what: &str, names: impl Iterator<Item = (&'a str, &'a Place)>) {
    let mut seen = HashMap::new();
    for (name, place) in names {
        if let Some(first) = seen.insert(name, place) {
            let problem = Problem::new(format!("the {what} `{name}` is declared twice"));
            within.report(
                problem.at(place, "again here").at(first, "first here").help("rename one of them, or remove it"),
            );
        }
    }
}
