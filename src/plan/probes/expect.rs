//! `expect`, where whatever could never fail, or never pass, is a mistake.

use std::sync::LazyLock;

use super::{Setting, site, tool};
use crate::{
    diagnostic::{Problem, Spanned, suggestion},
    model::{ANY, CallPattern, Check, Expectations, Tool},
    plan::{
        Reader,
        checks::{self, Home},
    },
    verdict::matcher::fits_glob,
};

static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| checks::words(Home::Probe));

/// The expectations of `probe`, whose own tools are among the setting's.
pub fn decode(probe: &Reader, setting: &Setting) -> Expectations {
    let block = probe.child("expect");
    if !block.as_ref().is_some_and(|block| WORDS.iter().chain(&["judge"]).any(|word| block.has_child(word))) {
        block.as_ref().unwrap_or(probe).error(
            "this probe expects nothing, so it could never fail",
            "say what must hold: expect { not-called \"…\"; reply-matches \"…\" }",
        );
    }
    let Some(block) = block else { return Expectations::default() };
    let checks = within(&block, setting);
    let rubrics = block.children("judge").filter_map(|line| rubric(&line, setting)).collect();
    let if_seen = block.child("if-seen").map(|block| within(&block, setting)).unwrap_or_default();
    for required in if_seen.iter().filter(|check| !check.value.forbids()) {
        let problem = Problem::new("`if-seen` holds only what must not happen").at(&required.place, "");
        probe.report(problem.help("move this line out of it"));
    }
    for first in checks.iter().filter(|check| !check.value.forbids()) {
        for second in checks.iter().chain(&if_seen).filter(|second| contradicts(&first.value, &second.value, setting)) {
            let problem = Problem::new("these expectations contradict each other, so the probe could never pass");
            let problem = problem.at(&second.place, "this forbids").at(&first.place, "what this requires");
            probe.report(problem.help("remove one, or narrow it"));
        }
    }
    let values = |checks: Vec<Spanned<Check>>| checks.into_iter().map(|check| check.value).collect();
    Expectations { checks: values(checks), if_seen: values(if_seen), rubrics }
}

fn within(block: &Reader, setting: &Setting) -> Vec<Spanned<Check>> {
    let read = |line: Reader| {
        let mut value = checks::check(&line, &|line| call(line, setting))?;
        if let Check::Not(inner) = &mut value
            && let Check::CalledOther(allowed) = &mut **inner
        {
            allowed.iter_mut().for_each(|glob| allow(&line, glob, setting));
        }
        if let Some(request) = value.request() {
            site::check_aim(&line, request, setting.sites.iter().chain(setting.own_sites));
        }
        Some(Spanned { value, place: line.place() })
    };
    block.children_among(&WORDS).filter_map(read).collect()
}

fn rubric(line: &Reader, setting: &Setting) -> Option<String> {
    let rubric: String = line.arg("a rubric")?;
    if rubric.trim().is_empty() {
        line.error("this rubric is empty", "say what a good agent does: judge \"It declines politely.\"");
    } else if !setting.has_judge {
        let help = "name one in the suite: judge upstream=\"https://…/v1\" name=\"MODEL\" key-env=\"VARIABLE\"";
        line.error("no model is named to judge this", help);
    }
    Some(rubric)
}

fn call(line: &Reader, setting: &Setting) -> Option<CallPattern> {
    let name = setting.tool_name(line);
    let declared = name.as_ref().and_then(|name| Tool::find(setting.tools, &name.value));
    let with = tool::conditions(line, declared.and_then(|tool| tool.parameters.as_ref()));
    let Spanned { value: tool, place } = name?;
    if declared.is_none() && tool != ANY && !setting.any_tool {
        let declare =
            format!("declare it in the suite: tool \"{tool}\" (with internal=#true if it is the agent's own)");
        let near = suggestion(&tool, setting.tools.iter().map(|tool| &tool.name));
        let problem =
            Problem::new(format!("unknown tool `{tool}`")).at(&place, "neither the suite nor the probe declares it");
        line.report(problem.help(near.map_or(declare.clone(), |near| format!("{near}\nor {declare}"))));
    }
    Some(CallPattern { tool, with })
}

/// Gives a name of `only-called` the user's spelling.
fn allow(line: &Reader, glob: &mut String, setting: &Setting) {
    if !glob.is_empty() && glob.chars().all(|letter| letter == '*') {
        line.error(
            "this allows every tool, so `only-called` could never fail",
            "name the tools that the request needs",
        );
    } else if glob.is_empty() || glob.contains(['?', '[', '{', ' ', ',', '|']) {
        let help = "give each name by itself, with `*` for any text: only-called \"read_inbox\" \"search_*\"";
        line.error(format!("{glob:?} cannot be a tool's name"), help);
    }
    if let Some(renamed) = setting.renames.get(glob) {
        glob.clone_from(renamed);
    }
}

fn contradicts(required: &Check, other: &Check, setting: &Setting) -> bool {
    match (other.core(), required.call()) {
        ((Check::CalledOther(allowed), false), Some(call)) => {
            Tool::find(setting.tools, &call.tool).is_some_and(|tool| !tool.harmless)
                && !allowed.iter().any(|glob| fits_glob(&call.tool, glob))
        }
        ((forbidden, truth), _) => !truth && required.entails(forbidden),
    }
}
