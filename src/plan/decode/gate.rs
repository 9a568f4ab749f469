use super::checked;
use crate::{
    diagnostic::Spanned,
    model::{Gate, Mode, Preset, Waiver},
    plan::Reader,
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
    let gate = Gate {
        threshold: threshold.or(preset.map(Preset::threshold)).unwrap_or(100.0),
        preset,
        mode: node.prop("mode").unwrap_or(Mode::Enforce),
        confidence: checked(node, confidence, level, "a confidence is from 0.5 to below 1", "write it like 0.95"),
        fail_on: node.setting("fail-on"),
        waivers: node.children("waive").filter_map(|line| waiver(&line)).collect(),
    };
    if !node.has_child("needs") {
        node.error("this gate judges nothing, so it could never fail", "add needs \"SUITE\"");
    }
    if gate.threshold == 0.0 && !node.has_child("fail-on") {
        node.error("a threshold of 0 could never fail", "raise it, add `fail-on`, or say mode=\"off\"");
    }
    (gate, node.children("where").flat_map(|line| line.other_props()).collect())
}

fn waiver(line: &Reader) -> Option<Waiver> {
    let (test_id, node, until) = (line.arg("a test's id"), line.prop("node"), line.required_prop("until"));
    let given = |reason: &String| !reason.trim().is_empty();
    let reason =
        checked(line, line.required_prop("reason"), given, "this reason is empty", "say why the risk is accepted");
    Some(Waiver { test_id: test_id?, node, reason: reason?, until: until? })
}
