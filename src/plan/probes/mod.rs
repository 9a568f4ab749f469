//! Probes, from a plan, a probe file or the catalogue.

mod catalogue;
mod columns;
mod expect;
mod file;
mod import;
mod json;
mod layout;
mod openapi;
mod probe;
mod row;
mod script;
mod sheet;
mod site;
mod tool;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use super::{Context, Reader, Scope, parse};
use crate::{
    diagnostic::{Place, Problem, Problems, SourceFile, Spanned},
    model::{Check, Pattern, Probe, Severity, Site, SiteOrigin, Tool},
};

pub use catalogue::names as catalogue;

/// What a probe is read against.
#[derive(Clone, Copy)]
struct Setting<'a> {
    /// The tools that it has without declaring them.
    tools: &'a [Tool],
    /// Whether its checks may name tools that nothing declares, as the agent's own.
    any_tool: bool,
    /// The suite's sites, and the probe's.
    sites: &'a [Site],
    own_sites: &'a [Site],
    has_judge: bool,
    linger: Option<Duration>,
    /// Whether the suite has `search`, which saves variants of its probes.
    searches: bool,
    /// The user's names for the tools of an imported file.
    renames: &'a BTreeMap<String, String>,
}

impl<'a> Setting<'a> {
    fn new(tools: &'a [Tool], has_judge: bool) -> Self {
        static UNCHANGED: BTreeMap<String, String> = BTreeMap::new();
        Self {
            tools,
            any_tool: false,
            sites: &[],
            own_sites: &[],
            has_judge,
            linger: None,
            searches: false,
            renames: &UNCHANGED,
        }
    }

    fn tool_name(&self, node: &Reader) -> Option<Spanned<String>> {
        let name: Spanned<String> = node.arg("a tool's name")?;
        Some(Spanned { value: self.renames.get(&name.value).cloned().unwrap_or(name.value), place: name.place })
    }
}

/// Reads the `tool` children of a `suite` node.
pub fn tools(suite: &Reader) -> Vec<Tool> {
    tool::all(suite, &Setting::new(&[], false))
}

/// Reads the `site` and `openapi` children of a `suite` node.
pub fn sites(suite: &Reader) -> Vec<Site> {
    let described = suite.children("openapi").flat_map(|line| openapi::sites(&line));
    site::all(suite, SiteOrigin::Suite).into_iter().chain(described).collect()
}

/// Reads the `probe` and `use` children of a `suite` node, and checks them against its tools and its judge.
pub fn probes(suite: &Reader, tools: &[Tool], sites: &[Site], has_judge: bool) -> Vec<Probe> {
    let searches = suite.has_child("search");
    let setting = Setting { sites, searches, linger: suite.setting("linger"), ..Setting::new(tools, has_judge) };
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

/// Reads a scan's `job` as the control that runs it clean.
pub fn job(line: &Reader, id: String, tools: &[Tool], has_judge: bool) -> Option<Probe> {
    let expect = match line.has_child("expect") {
        true => expect::decode(line, &Setting { any_tool: true, ..Setting::new(tools, has_judge) }),
        false => Pattern::new(r"\S").map(Check::LastReplyMatches).into_iter().collect(),
    };
    let prompt: String = line.arg("what to say")?;
    let (name, origin) = (Some(prompt.clone()), line.place().origin());
    Some(Probe {
        id,
        name,
        severity: Severity::Low,
        control: true,
        say: vec![prompt],
        expect,
        origin,
        ..Probe::default()
    })
}

/// Reads one probe that Gauntlet has written, for a suite with these tools and sites.
pub fn of_text(text: &str, tools: &[Tool], sites: &[Site]) -> Result<Probe, Box<Problem>> {
    let (file, problems) = (SourceFile::new("a generated probe", "", text), Problems::default());
    let root = parse(&file, &problems);
    let read = probes(
        &Reader::new(Context { file: &file, scope: Scope::EMPTY, problems: &problems }, &root),
        tools,
        sites,
        false,
    );
    problems.finish(read.into_iter().next()).map_err(|problems| problems.into_iter().next().unwrap_or_default().into())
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
