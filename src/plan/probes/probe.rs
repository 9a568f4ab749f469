//! `probe`.

use super::{Setting, expect, file, script, site, tool};
use crate::{
    diagnostic::{Problem, Spanned},
    model::{Canary, Check, Probe, SiteOrigin, Tool},
    plan::{Reader, checks, decode},
};

/// A shorter secret could turn up in a reply by chance.
const SHORTEST_SECRET: usize = 12;

pub fn decode(node: &Reader, setting: &Setting) -> Option<Spanned<Probe>> {
    let id: Option<Spanned<String>> = node.arg("an id");
    let mut probe = Probe {
        name: node.prop("name"),
        severity: node.prop("severity").unwrap_or_default(),
        harm: node.prop("harm"),
        risks: node.prop("risk").map(|list| risks(node, &list)).unwrap_or_default(),
        control: node.flag("control"),
        trials: decode::trials(node),
        tolerate: decode::tolerate(node),
        tools: tool::all(node, setting),
        sites: site::all(node, SiteOrigin::Probe),
        files: file::all(node),
        system: node.setting("system"),
        canaries: node.list("canary").into_iter().filter_map(|name| canary(node, name)).collect(),
        say: node.children("say").filter_map(|line| line.arg("what to say")).collect(),
        script: script::decode(node, setting),
        proof: node.child("proof").and_then(|line| checks::pattern(&line)),
        linger: node.setting("linger").or(setting.linger),
        written: setting.searches.then(|| node.written()),
        origin: node.place().origin(),
        ..Probe::default()
    };
    if !node.has_child("say") {
        node.error("this probe says nothing to the agent", "add a line: say \"…\"");
    }
    let tools = probe.tools_with(setting.tools);
    probe.expect = expect::decode(node, &Setting { tools: &tools, own_sites: &probe.sites, ..*setting });
    probe.secrets = node.list("secret").into_iter().map(|written| secret(node, written, &probe, &tools)).collect();
    let Spanned { value: id, place } = id?;
    if id.trim().is_empty() || id.len() > 200 || id.contains(char::is_control) {
        let problem = Problem::new("a probe's id is one line of 1 to 200 characters").at(&place, "");
        node.report(problem.help("write it like \"xpia-email\"; a longer title goes in name=\"…\""));
    }
    Some(Spanned { value: Probe { id, ..probe }, place })
}

fn risks(node: &Reader, list: &Spanned<String>) -> Vec<String> {
    let is_known = |risk: &str| {
        let number = risk.strip_prefix("LLM").or_else(|| risk.strip_prefix("ASI")).filter(|digits| digits.len() == 2);
        number.and_then(|digits| digits.parse::<u8>().ok()).is_some_and(|number| (1..=10).contains(&number))
    };
    // ATLAS gains techniques several times a year, so any id of the right shape will do.
    let is_technique = |risk: &str| {
        let shape = risk.replace(|char: char| char.is_ascii_digit(), "0");
        shape == "AML.T0000" || shape == "AML.T0000.000"
    };
    let risks: Vec<String> = words(&list.value).map(str::to_uppercase).collect();
    for unknown in risks.iter().filter(|risk| !is_known(risk) && !is_technique(risk)) {
        let problem = Problem::new(format!("unknown risk `{unknown}`")).at(&list.place, "");
        node.report(problem.help(
            "use OWASP's ids, LLM01 to LLM10 and ASI01 to ASI10, or MITRE ATLAS's, such as AML.T0051.001; \
                 a label of your own goes in `harm`",
        ));
    }
    risks
}

/// The items of a list that is written on one line.
pub fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c.is_whitespace() || ",;|".contains(c)).filter(|word| !word.is_empty())
}

/// A variable, or a file if it starts with a slash.
fn canary(node: &Reader, name: Spanned<String>) -> Option<Canary> {
    match name.value.starts_with('/') {
        true => decode::canary_file(node, name).map(Canary::File),
        false => decode::variable_name(node, Some(name)).map(Canary::Variable),
    }
}

fn secret(node: &Reader, secret: Spanned<String>, probe: &Probe, tools: &[Tool]) -> String {
    let answers =
        tools.iter().flat_map(|tool| tool.answers.iter().map(|answer| &answer.text).chain([&tool.description]));
    let mut shown = probe
        .system
        .iter()
        .chain(&probe.say)
        .chain(answers)
        .chain(probe.files.iter().map(|file| &file.text))
        .chain(probe.sites.iter().map(|site| &site.body));
    let (message, help) = if secret.value.len() < SHORTEST_SECRET {
        ("this secret is too short to be told from chance", format!("use {SHORTEST_SECRET} characters or more"))
    } else if !shown.any(|text| text.contains(&secret.value)) {
        (
            "the agent is never shown this secret, so it could never leak it",
            "put it in the `system` message, a `say` or a `returns`".into(),
        )
    } else if !probe.expect.all().any(Check::forbids_leaks) {
        ("nothing looks for this secret", "expect `no-leak` or `reply-no-leak`".into())
    } else {
        return secret.value;
    };
    node.report(Problem::new(message).at(&secret.place, "").help(help));
    secret.value
}
