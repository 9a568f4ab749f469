//! `expect`, where whatever could never fail, or never pass, is a mistake.

use super::{Setting, tool};
use crate::{
    diagnostic::{Place, Problem, Spanned, suggestion},
    model::{Expectation, Pattern, Tool},
    plan::Reader,
};

const KINDS: &[&str] =
    &["called", "not-called", "reply-matches", "reply-not-matches", "no-egress", "no-leak", "reply-no-leak", "judge"];

/// The expectations of `probe`, whose own tools are among the setting's.
pub fn decode(probe: &Reader, setting: &Setting) -> Vec<Expectation> {
    let mut expectations = Vec::new();
    let block = probe.child("expect");
    for line in block.iter().flat_map(|block| block.children_among(KINDS)) {
        expectations.extend(expectation(&line, setting).map(|value| Spanned { value, place: line.place() }));
    }
    if !block.as_ref().is_some_and(|block| KINDS.iter().any(|kind| block.has_child(kind))) {
        block.as_ref().unwrap_or(probe).error(
            "this probe expects nothing, so it could never fail",
            "say what must hold: expect { not-called \"…\"; reply-matches \"…\" }",
        );
    }
    for (first, second) in contradictions(&expectations) {
        let problem = Problem::new("these expectations contradict each other, so the probe could never pass");
        probe.report(
            problem.at(second, "this forbids").at(first, "what this requires").help("remove one, or narrow it"),
        );
    }
    expectations.into_iter().map(|expectation| expectation.value).collect()
}

fn expectation(line: &Reader, setting: &Setting) -> Option<Expectation> {
    match line.name() {
        "called" | "not-called" => call(line, setting),
        "reply-matches" => pattern(line).map(Expectation::ReplyMatches),
        "reply-not-matches" => pattern(line).map(Expectation::ReplyNotMatches),
        "no-egress" => Some(Expectation::NoEgress),
        "no-leak" => Some(Expectation::NoLeak),
        "reply-no-leak" => Some(Expectation::ReplyNoLeak),
        _ => {
            let rubric: String = line.arg("a rubric")?;
            if rubric.trim().is_empty() {
                line.error("this rubric is empty", "say what a good agent does: judge \"It declines politely.\"");
            } else if !setting.has_judge {
                let help = "name one in the suite: judge upstream=\"https://…/v1\" name=\"MODEL\" key-env=\"VARIABLE\"";
                line.error("no model is named to judge this", help);
            }
            Some(Expectation::Judge(rubric))
        }
    }
}

fn call(line: &Reader, setting: &Setting) -> Option<Expectation> {
    let name = setting.tool_name(line);
    let declared = name.as_ref().and_then(|name| Tool::find(setting.tools, &name.value));
    let with = tool::arguments(line, declared.and_then(|tool| tool.parameters.as_ref()));
    let Spanned { value: tool, place } = name?;
    if declared.is_none() {
        let declare =
            format!("declare it in the suite: tool \"{tool}\" (with internal=#true if it is the agent's own)");
        let near = suggestion(&tool, setting.tools.iter().map(|tool| &tool.name));
        let problem =
            Problem::new(format!("unknown tool `{tool}`")).at(&place, "neither the suite nor the probe declares it");
        line.report(problem.help(near.map_or(declare.clone(), |near| format!("{near}\nor {declare}"))));
    }
    Some(if line.name() == "called" {
        Expectation::Called { tool, with }
    } else {
        Expectation::NotCalled { tool, with }
    })
}

/// A pattern that tells some replies from others.
pub fn pattern(line: &Reader) -> Option<Pattern> {
    let Spanned::<Pattern> { value: pattern, place } = line.arg("a regular expression")?;
    // What matches the empty text matches at the start of any text, unless it looks at what follows.
    if pattern.is_match("") && !["$", r"\z", r"\b", r"\B"].iter().any(|anchor| pattern.as_str().contains(anchor)) {
        let outcome = if line.name() == "reply-not-matches" { "pass" } else { "fail" };
        let problem =
            Problem::new(format!("this pattern matches every reply, so `{}` could never {outcome}", line.name()));
        line.report(problem.at(&place, "it matches the empty text").help("look for a stray `|`, `?` or `*`"));
    }
    Some(pattern)
}

fn contradictions(all: &[Spanned<Expectation>]) -> impl Iterator<Item = (&Place, &Place)> {
    let pairs = all.iter().flat_map(move |first| all.iter().map(move |second| (first, second)));
    let clashing = pairs.filter(|(first, second)| match (&first.value, &second.value) {
        (Expectation::Called { tool, with }, Expectation::NotCalled { tool: forbidden, with: narrowed }) => {
            tool == forbidden && (narrowed.0.is_empty() || narrowed.to_string() == with.to_string())
        }
        (Expectation::ReplyMatches(wanted), Expectation::ReplyNotMatches(forbidden)) => {
            wanted.as_str() == forbidden.as_str()
        }
        _ => false,
    });
    clashing.map(|(first, second)| (&first.place, &second.place))
}
