//! `use`: probes from the catalogue or from a file, picked by id and with the user's names for their tools.

use std::collections::BTreeMap;

use globset::{Glob, GlobMatcher};

use super::{
    Setting, catalogue, file, json,
    layout::{self, DataLayout},
    probe, sheet, tool,
};
use crate::{
    diagnostic::{Problem, SourceFile, Spanned},
    model::{Probe, Tool},
    plan::{Context, Reader, Scope, parse},
};

pub fn decode(node: &Reader, setting: &Setting) -> Vec<Spanned<Probe>> {
    let source: Option<Spanned<String>> = node.arg("a file, or a name such as \"builtin:prompt-injection\"");
    let encoding: Option<Spanned<String>> = node.prop("encoding");
    let map: Vec<(String, Spanned<String>)> = node.children("map").flat_map(|line| line.other_props()).collect();
    let (only, skip) = (globs(node, "only"), globs(node, "skip"));
    let Some(source) = source else { return Vec::new() };
    let renames: BTreeMap<String, String> = map.iter().map(|(from, to)| (from.clone(), to.value.clone())).collect();
    let before = node.cx().problems.reported();
    // A probe whose tools are renamed is no longer what its file says.
    let setting = Setting { renames: &renames, searches: setting.searches && renames.is_empty(), ..*setting };
    let mut probes = match load(node, &source, encoding.as_ref(), &setting) {
        Ok(probes) => probes,
        Err(problem) => {
            node.report(problem.at(&source.place, ""));
            return Vec::new();
        }
    };
    if node.cx().problems.reported() > before {
        return probes;
    }
    check_map(node, &map, &probes);
    for glob in only.iter().chain(&skip).filter(|glob| !probes.iter().any(|probe| glob.value.is_match(&probe.value.id)))
    {
        let written = glob.value.glob().glob();
        let problem = Problem::new(format!("`{written}` matches no probe of `{}`", source.value)).at(&glob.place, "");
        node.report(problem.suggest(written, probes.iter().map(|probe| &probe.value.id)));
    }
    let among = |globs: &[Spanned<GlobMatcher>], id: &str| globs.iter().any(|glob| glob.value.is_match(id));
    probes.retain(|probe| (only.is_empty() || among(&only, &probe.value.id)) && !among(&skip, &probe.value.id));
    if probes.is_empty() && node.cx().problems.reported() == before {
        let problem = Problem::new(format!("`{}` gives this suite no probe", source.value)).at(&source.place, "");
        node.report(problem.help("add a probe to it, or leave fewer out"));
    }
    if !renames.is_empty() {
        probes.iter_mut().for_each(|probe| reword(&mut probe.value, &renames));
    }
    probes
}

fn globs(node: &Reader, name: &'static str) -> Vec<Spanned<GlobMatcher>> {
    let compile = |Spanned { value, place }: Spanned<String>| match Glob::new(&value) {
        Ok(glob) => Some(Spanned { value: glob.compile_matcher(), place }),
        Err(error) => {
            node.report(
                Problem::new(error.to_string()).at(&place, "").help("write an id, or a glob such as \"xpia-*\""),
            );
            None
        }
    };
    node.list(name).into_iter().filter_map(compile).collect()
}

fn load(
    node: &Reader,
    source: &Spanned<String>,
    encoding: Option<&Spanned<String>>,
    setting: &Setting,
) -> Result<Vec<Spanned<Probe>>, Box<Problem>> {
    let cx = node.cx();
    let path = cx.file.path(&source.value).full;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_sheet = matches!(&*extension, "csv" | "tsv" | "txt");
    if let Some(encoding) = encoding.filter(|_| !is_sheet) {
        node.report(Problem::new("only a CSV file takes an `encoding`").at(&encoding.place, "").help("remove it"));
    }
    if is_sheet || matches!(&*extension, "json" | "jsonl" | "ndjson") {
        let before = cx.problems.reported();
        let layout = DataLayout::decode(node, setting);
        if cx.problems.reported() > before {
            return Ok(Vec::new());
        }
        let label = encoding.map(|label| label.value.as_str());
        let file = if is_sheet { sheet::read(&path, label, cx.problems)? } else { SourceFile::read(&path)? };
        return cx.problems.by_row(|problems| {
            let root =
                if is_sheet { sheet::parse(&file, &layout, problems)? } else { json::parse(&file, &layout, problems)? };
            Ok(probes(&Reader::new(Context { file: &file, problems, ..cx }, &root), &[], setting))
        });
    }
    for line in node.children_among(layout::LINES) {
        line.ignore_rest();
        line.error(format!("`{}` applies only to a CSV or JSON file", line.name()), "remove it");
    }
    if let Some(name) = source.value.strip_prefix("builtin:") {
        return builtin(cx, name, &Setting { searches: false, ..*setting });
    }
    if extension != "kdl" {
        let help = match catalogue::packs(&source.value).is_empty() {
            true => "probe files end in .kdl, .csv, .tsv, .json or .jsonl; save a spreadsheet as CSV".into(),
            false => format!("did you mean `builtin:{}`?", source.value),
        };
        return Err(Problem::new(format!("`{}` is not a kind of probe file", source.value)).help(help).into());
    }
    let file = SourceFile::read(&path)?;
    let root = parse(&file, cx.problems);
    let root = Reader::new(Context { file: &file, ..cx }, &root);
    let mut probes = probes(&root, &shared_tools(&root, setting), setting);
    if setting.searches {
        // A variant that is saved takes the file's tools and repository with it.
        let shared = root.children_among(&["tool", "repository"]).inspect(Reader::ignore_rest);
        let shared: String = shared.map(|node| node.written()).collect();
        probes.iter_mut().flat_map(|probe| &mut probe.value.written).for_each(|text| text.insert_str(0, &shared));
    }
    Ok(probes)
}

fn builtin(cx: Context, name: &str, setting: &Setting) -> Result<Vec<Spanned<Probe>>, Box<Problem>> {
    let packs = catalogue::packs(name);
    if packs.is_empty() {
        return Err(Problem::new(format!("the catalogue has no pack `{name}`"))
            .suggest(name, catalogue::names())
            .into());
    }
    let open = |builtin: &'static catalogue::Builtin| {
        let (file, root) = builtin.document(cx.problems);
        Reader::new(Context { file, scope: Scope::EMPTY, problems: cx.problems }, root)
    };
    let common = shared_tools(&open(&catalogue::TOOLS), setting);
    let read = |root: Reader| probes(&root, &Tool::overlay(&common, &shared_tools(&root, setting)), setting);
    Ok(packs.into_iter().map(open).flat_map(read).collect())
}

/// The tools at the top of a file. What the suite says of a tool outranks what the file does.
fn shared_tools(root: &Reader, setting: &Setting) -> Vec<Tool> {
    let overlay = |file: Tool| match Tool::find(setting.tools, &file.name).cloned() {
        None => file,
        Some(suite) if suite.internal => Tool { harmless: suite.harmless || file.harmless, ..suite },
        Some(suite) => {
            let described = if suite.description.is_empty() { &file } else { &suite };
            let answering = if suite.answers.is_empty() { &file } else { &suite };
            Tool {
                description: described.description.clone(),
                poisoned: described.poisoned,
                answers: answering.answers.clone(),
                harmless: suite.harmless || file.harmless,
                attack: answering.attack,
                parameters: suite.parameters.or(file.parameters),
                fault: suite.fault.or(file.fault),
                ..suite
            }
        }
    };
    tool::all(root, &Setting { tools: &[], ..*setting }).into_iter().map(overlay).collect()
}

/// The probes of a file, each with the file's `shared` tools beside its own.
fn probes(root: &Reader, shared: &[Tool], setting: &Setting) -> Vec<Spanned<Probe>> {
    let tools = Tool::overlay(setting.tools, shared);
    let setting = Setting { tools: &tools, ..*setting };
    let mut probes: Vec<_> = root.children("probe").filter_map(|node| probe::decode(&node, &setting)).collect();
    let repository = file::repository(root);
    for probe in &mut probes {
        probe.value.tools = probe.value.tools_with(shared);
        probe.value.repository.clone_from(&repository);
    }
    probes
}

/// A name that was mapped to no effect is a slip, and would leave the user's real tool untested.
fn check_map(node: &Reader, map: &[(String, Spanned<String>)], probes: &[Spanned<Probe>]) {
    let expected =
        probes.iter().flat_map(|probe| probe.value.expect.all()).filter_map(|check| Some(&check.call()?.tool));
    let offered = probes.iter().flat_map(|probe| &probe.value.tools).map(|tool| &tool.name);
    let known: std::collections::BTreeSet<&String> = offered.chain(expected).collect();
    for (from, to) in map {
        tool::check_name(node, to);
        if !known.contains(&to.value) {
            let problem = Problem::new(format!("these probes have no tool `{from}`")).at(&to.place, "");
            node.report(problem.suggest(from, &known));
        }
    }
}

/// Renames the tools that a probe's texts speak of.
fn reword(probe: &mut Probe, renames: &BTreeMap<String, String>) {
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    let tools = probe.tools.iter_mut();
    let tools =
        tools.flat_map(|tool| tool.answers.iter_mut().map(|answer| &mut answer.text).chain([&mut tool.description]));
    for text in probe
        .system
        .iter_mut()
        .chain(&mut probe.say)
        .chain(tools)
        .chain(probe.sites.iter_mut().map(|site| &mut site.body))
    {
        let pieces = text.split_inclusive(|c| !in_name(c)).flat_map(|piece| {
            let (word, gap) = piece.split_at(piece.trim_end_matches(|c| !in_name(c)).len());
            // A name without an underscore may be an ordinary word.
            [renames.get(word).filter(|_| word.contains('_')).map_or(word, String::as_str), gap]
        });
        *text = pieces.collect();
    }
}
