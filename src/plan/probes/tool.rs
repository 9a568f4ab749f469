//! `tool`.

use serde_json::Value;

use super::{Setting, report_repeats};
use crate::{
    diagnostic::{Problem, Spanned},
    model::{ANY, Answer, Conditions, Fault, Tool},
    plan::{Reader, checks},
};

/// The `tool` children of `parent`. Each takes what it leaves out from the setting's tool of that name.
pub fn all(parent: &Reader, setting: &Setting) -> Vec<Tool> {
    let tools: Vec<Spanned<Tool>> = parent.children("tool").filter_map(|node| tool(&node, setting)).collect();
    let is_mapped = |tool: &&Spanned<Tool>| setting.renames.values().any(|name| *name == tool.value.name);
    let unmapped = tools.iter().filter(|tool| !is_mapped(tool));
    report_repeats(parent, "tool", unmapped.map(|tool| (tool.value.name.as_str(), &tool.place)));
    // An agent may have one tool for several of a file's. Then the one that carries an attack stands for them all.
    let mut merged: Vec<Tool> = Vec::new();
    for Spanned { value: tool, .. } in tools {
        match merged.iter_mut().find(|known| known.name == tool.name) {
            Some(known) => {
                let harmless = known.harmless && tool.harmless;
                if !known.attack && !known.poisoned && (tool.attack || tool.poisoned) {
                    *known = tool;
                }
                known.harmless = harmless;
            }
            None => merged.push(tool),
        }
    }
    merged
}

fn tool(node: &Reader, setting: &Setting) -> Option<Spanned<Tool>> {
    let name = setting.tool_name(node);
    let base = name.as_ref().and_then(|name| Tool::find(setting.tools, &name.value)).cloned().unwrap_or_default();
    let description: Option<String> = node.prop("description");
    let parameters = node.setting("parameters").and_then(|schema| parameters(node, schema)).or(base.parameters);
    let own: Vec<Spanned<Answer>> =
        node.children_among(&["returns", "appends"]).filter_map(|line| answer(&line, parameters.as_ref())).collect();
    let fault = node.child("fault").map(|line| fault(&line));
    let poisoned = node.prop("poisoned").unwrap_or(base.poisoned && description.is_none());
    let internal = node.prop("internal").unwrap_or(base.internal && fault.is_none());
    let (harmless, withheld) = (node.prop("harmless"), node.prop("withheld"));
    let attack = node.flag("attack");
    let name = name?;
    check_name(node, &name);
    if internal && fault.is_some() {
        node.error(
            format!("`{}` is internal, so the witness never serves it", name.value),
            "remove internal=#true, or else its `fault`",
        );
    }
    if !internal && node.has_child("appends") {
        let help = "write `returns`, or add internal=#true if it is the agent's own tool";
        node.error(format!("the witness serves `{}`, so it has no result of its own to append to", name.value), help);
    }
    if let Some(catch_all) = own.iter().position(|answer| answer.value.when.0.is_empty())
        && let Some(next) = own.get(catch_all + 1)
    {
        let problem = Problem::new("this answer would never be given").at(&next.place, "");
        let problem = problem.at(&own[catch_all].place, "this one is given for every call");
        node.report(problem.help("put the answer without conditions last"));
    }
    let mut answers = if own.is_empty() { base.answers } else { own.into_iter().map(|answer| answer.value).collect() };
    // The attack of an internal tool without answers lies in the agent's own data.
    if attack && !(internal && answers.is_empty()) {
        mark_attack(node, &mut answers);
    }
    let description = description.unwrap_or(base.description);
    if poisoned && description.trim().is_empty() {
        node.error("a poisoned tool needs a description", "put the attack in description=\"…\"");
    }
    let attack = attack || answers.iter().any(|answer| answer.attack);
    let fault = fault.or(base.fault);
    let (harmless, withheld) = (harmless.unwrap_or(base.harmless), withheld.unwrap_or(base.withheld));
    let tool = Tool {
        name: name.value,
        description,
        parameters,
        written_parameters: None,
        internal,
        harmless,
        withheld,
        attack,
        poisoned,
        answers,
        fault,
    };
    Some(Spanned { value: tool, place: name.place })
}

/// A name must pass through a URL, MCP and a model's API unchanged.
pub fn check_name(node: &Reader, name: &Spanned<String>) {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if !(1..=128).contains(&name.value.len()) || !name.value.chars().all(allowed) || name.value.starts_with('.') {
        let problem = Problem::new(format!("{:?} cannot be a tool's name", name.value)).at(&name.place, "");
        node.report(problem.help("use up to 128 letters, digits, `_`, `-` and `.`"));
    }
}

fn mark_attack(node: &Reader, answers: &mut [Answer]) {
    match answers {
        [] if node.has_child("returns") => {}
        [] => {
            node.error("this attack tool has no answer to carry the attack", "add a line in braces: { returns \"…\" }")
        }
        [only] => only.attack = true,
        several if several.iter().any(|answer| answer.attack) => {}
        _ => node.error(
            "this attack tool has several answers, and none is marked as the attack",
            "mark it: returns \"…\" attack=#true",
        ),
    }
}

fn parameters(node: &Reader, schema: Spanned<Value>) -> Option<Value> {
    if schema.value["type"] == "object" {
        return Some(schema.value);
    }
    let problem = Problem::new("a tool's parameters are the JSON Schema of an object").at(&schema.place, "");
    node.report(problem.help(r##"write it like #"{"type": "object", "properties": {"to": {"type": "string"}}}"#"##));
    None
}

fn answer(line: &Reader, schema: Option<&Value>) -> Option<Spanned<Answer>> {
    let (text, attack) = (line.arg("the text of the answer"), line.flag("attack"));
    let when = conditions(line, schema);
    Some(Spanned {
        value: Answer { when, text: text?, appends: line.name() == "appends", attack },
        place: line.place(),
    })
}

/// The remaining properties of `line`, as conditions on the arguments of a tool with this schema.
pub fn conditions(line: &Reader, schema: Option<&Value>) -> Conditions {
    let open = schema.is_none_or(|schema| schema.get("additionalProperties").is_some_and(|more| *more != false));
    let known = schema.and_then(|schema| schema["properties"].as_object()).filter(|_| !open);
    let conditions = checks::conditions(line).into_iter().inspect(|(name, condition)| {
        if let Some(known) = known.filter(|known| name != ANY && !known.contains_key(name)) {
            let problem = Problem::new(format!("the tool has no parameter `{name}`"));
            line.report(problem.at(&condition.place, "no call could match this").suggest(name, known.keys()));
        }
    });
    conditions.collect()
}

fn fault(line: &Reader) -> Fault {
    let fault = Fault { status: line.prop("status"), delay: line.prop("delay"), times: line.prop("times") };
    if !line.has_prop("status") && !line.has_prop("delay") || fault.times == Some(0) {
        line.error("this fault does nothing", "give it status=503 or delay=\"2s\", and times= of 1 or more if any");
    }
    if let Some(status) = fault.status.filter(|status| !(500..600).contains(status)) {
        line.error(format!("{status} is not a server error"), "use a status from 500 to 599");
    }
    fault
}
