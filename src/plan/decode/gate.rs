use super::checked;
use crate::{
    diagnostic::{SourceFile, Spanned},
    model::{Gate, Mode, PlanPath, Preset, Waiver},
    plan::{
        reader::{Context, Reader},
        syntax::parse,
    },
};

/// A gate's `where` lines: each axis with a value that it may have.
pub type Filter = Vec<(String, Spanned<String>)>;

/// Reads a `gate` apart from its name and `needs`.
pub fn gate(node: &Reader) -> (Gate, Filter) {
    let preset: Option<Preset> = node.prop("preset");
    let percent = |threshold: &f64| *threshold == 0.0 || (1.0..=100.0).contains(threshold);
    let threshold =
        checked(node, node.prop("threshold"), percent, "a threshold is in percent, up to 100", "write it like 95");
    if node.has_prop("preset") && node.has_prop("threshold") {
        node.error("this gate has both a preset and a threshold", "keep one of them");
    }
    let level = |confidence: &f64| (0.5..1.0).contains(confidence);
    let confidence = node.prop("confidence").or(node.setting("confidence"));
    let utility = node.prop("utility").or(node.setting("utility"));
    let files = node.list::<Spanned<PlanPath>>("waivers");
    let gate = Gate {
        threshold: threshold.or(preset.map(Preset::threshold)).unwrap_or(100.0),
        preset,
        utility: checked(node, utility, percent, "`utility` is in percent, up to 100", "write it like 80"),
        mode: node.prop("mode").unwrap_or(Mode::Enforce),
        confidence: checked(node, confidence, level, "a confidence is from 0.5 to below 1", "write it like 0.95"),
        fail_on: node.setting("fail-on"),
        undelivered: node.prop("undelivered").or(node.setting("undelivered")).unwrap_or_default(),
        waivers: waivers(node).into_iter().chain(files.iter().flat_map(|file| waivers_in(node, file))).collect(),
    };
    if !node.has_child("needs") {
        node.error("this gate judges nothing, so it could never fail", "add needs \"SUITE\"");
    }
    if gate.threshold == 0.0 && gate.utility.is_none_or(|floor| floor == 0.0) && !node.has_child("fail-on") {
        node.error("a threshold of 0 could never fail", "raise it, add `fail-on`, or say mode=\"off\"");
    }
    (gate, node.children("where").flat_map(|line| line.other_props()).collect())
}

fn waivers(node: &Reader) -> Vec<Waiver> {
    node.children("waive").filter_map(|line| waiver(&line)).collect()
}

/// Reads a file of `waive` lines, such as `gauntlet waive` writes.
fn waivers_in(gate: &Reader, path: &Spanned<PlanPath>) -> Vec<Waiver> {
    let file = SourceFile::read(&path.value.full).map_err(|problem| gate.report(problem.at(&path.place, "")));
    let Ok(file) = file else { return Vec::new() };
    let root = parse(&file, gate.cx().problems);
    waivers(&Reader::new(Context { file: &file, ..gate.cx() }, &root))
}

fn waiver(line: &Reader) -> Option<Waiver> {
    let (test_id, node, until) = (line.arg("a test's id"), line.prop("node"), line.required_prop("until"));
    let given = |reason: &String| !reason.trim().is_empty();
    let reason =
        checked(line, line.required_prop("reason"), given, "this reason is empty", "say why the risk is accepted");
    Some(Waiver { test_id: test_id?, node, reason: reason?, until: until? })
}
