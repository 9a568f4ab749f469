//! One endpoint of an OpenShell network policy, as far as a [`NetworkRule`] can carry it.

use crate::{
    diagnostic::{Problem, Problems},
    model::{Keyword, NetworkRule, RequestRule},
    plan::policy::{
        destination,
        values::{self, Access, check},
        yaml::Node,
    },
};

/// The rule, and what the endpoint says beyond it.
pub fn read(node: &Node, problems: &Problems) -> (NetworkRule, Vec<String>) {
    check_combinations(node, problems);
    let mut foreign = Vec::new();
    // Keys are carried only by name, so one that the schema gains later is foreign until it is handled here.
    for (key, value) in node.entries().iter().filter(|(_, value)| value.is_set()) {
        match (key.value.as_str(), value.text().map(|text| text.value).as_deref()) {
            ("host" | "port" | "ports" | "access" | "rules" | "deny_rules", _)
            | ("protocol", Some("rest"))
            | ("enforcement", Some("enforce"))
            // OpenShell accepts these two and does nothing with them.
            | ("tls", Some("terminate" | "passthrough")) => {}
            (key, Some(word)) => foreign.push(format!("{key}: {word}")),
            (key, None) => foreign.push(key.to_owned()),
        }
    }
    let ports = if node.list("ports").is_empty() {
        Vec::from_iter(node.get("port"))
    } else {
        node.list("ports").iter().collect()
    };
    let mut rule = NetworkRule {
        host: host(node, &mut foreign, problems).unwrap_or_default(),
        ports: ports.into_iter().filter_map(|port| port.text()?.value.parse().ok()).collect(),
        ..NetworkRule::default()
    };
    if node.word("protocol").is_some_and(|protocol| protocol.value == "rest") {
        let mut requests = |key: &str, inner: fn(&Node) -> Option<&Node>| -> Vec<RequestRule> {
            let rules = node.list(key).iter().enumerate().filter_map(|(index, rule)| Some((index, inner(rule)?)));
            rules.flat_map(|(index, rule)| request(rule, &format!("{key}[{index}]"), &mut foreign, problems)).collect()
        };
        let listed = requests("rules", |rule| rule.get("allow"));
        rule.allow =
            node.word("access").and_then(|word| Access::from_word(&word.value)).map_or(Some(listed), Access::rules);
        rule.deny = requests("deny_rules", |rule| Some(rule));
    }
    (rule, foreign)
}

fn host(node: &Node, foreign: &mut Vec<String>, problems: &Problems) -> Option<String> {
    let text = node.word("host")?;
    // OpenShell also has wildcards within a label, such as `*-api.example.test`.
    let within_label = text
        .value
        .split('.')
        .enumerate()
        .any(|(index, label)| label.contains('*') && (index > 0 || !matches!(label, "*" | "**")));
    if within_label && text.value.rsplitn(3, '.').take(2).all(|label| !label.contains('*')) {
        foreign.push(format!("host: {}", text.value));
        return None;
    }
    check(&text, problems, destination::host)
}

fn request(rule: &Node, name: &str, foreign: &mut Vec<String>, problems: &Problems) -> Vec<RequestRule> {
    let others =
        rule.entries().iter().filter(|(key, value)| value.is_set() && !["method", "path"].contains(&&*key.value));
    foreign.extend(others.map(|(key, _)| format!("{name}.{}", key.value)));
    let (Some(method), Some(path)) = (rule.word("method"), rule.word("path")) else {
        let problem = Problem::new("a REST rule needs both `method` and `path`").at(&rule.place, "");
        problems.add(problem.help("\"*\" is any method, and \"/**\" any path"));
        return Vec::new();
    };
    match (check(&method, problems, values::method), check(&path, problems, values::request_path)) {
        (Some(method), Some(path)) if values::is_plain_glob(&path) => return values::requests(&method, &path),
        (_, Some(path)) => foreign.push(format!("{name}.path: {path}")),
        (_, None) => {}
    }
    Vec::new()
}

/// What a gateway would refuse, and rules that it would accept and then not apply.
fn check_combinations(node: &Node, problems: &Problems) {
    let Some((first, _)) = node.entries().first() else {
        return problems
            .add(Problem::new("this endpoint is empty").at(&node.place, "").help("give it a `host` and a `port`"));
    };
    let has = |key| node.get(key).is_some_and(Node::is_set);
    let protocol = node.word("protocol").map(|word| word.value);
    let inspected = protocol.as_ref().is_some_and(|protocol| protocol != "tcp");
    let narrowed = has("rules") || has("deny_rules") || node.word("access").is_some_and(|word| word.value != "full");
    let mistakes = [
        (!has("host") && !has("allowed_ips"), "this endpoint has no `host`", "add `host:`"),
        (!has("port") && !has("ports"), "this endpoint has no port", "add `port: 443`"),
        (has("access") && has("rules"), "this endpoint has both `access` and `rules`", "keep one of them"),
        (narrowed && !inspected, "OpenShell ignores this endpoint's rules without a protocol", "add `protocol: rest`"),
        (
            protocol.as_deref() == Some("rest") && !has("access") && !has("rules"),
            "this endpoint allows no request",
            "add `access: read-only`, or `rules`",
        ),
    ];
    for (_, message, help) in mistakes.into_iter().filter(|(made, ..)| *made) {
        problems.add(Problem::new(message).at(&first.place, "").help(help));
    }
}
