//! One endpoint of an OpenShell network policy, as far as a [`NetworkRule`] can carry it.

use crate::{
    diagnostic::{Problem, Problems},
    model::{AddressRange, Inspection, Keyword, NetworkRule, RequestRule},
    plan::policy::{
        destination, schema,
        values::{self, AccessPreset, check},
        yaml::YamlNode,
    },
};

/// The rule, and what the endpoint says beyond it.
pub fn read(node: &YamlNode, problems: &Problems) -> (NetworkRule, Vec<String>) {
    check_combinations(node, problems);
    warn_of_bare_folders(node, problems);
    let mut foreign = Vec::from_iter(node.word("host").is_none().then(|| "allowed_ips without a host".to_owned()));
    // Keys are carried only by name, so one that the schema gains later is foreign until it is handled here.
    for (key, value) in node.entries().iter().filter(|(_, value)| value.is_set()) {
        match (key.value.as_str(), value.text().map(|text| text.value).as_deref()) {
            ("host" | "port" | "ports" | "access" | "rules" | "deny_rules" | "allowed_ips" | "allow_encoded_slash", _)
            | ("protocol", Some("rest"))
            | ("enforcement", Some("enforce"))
            // OpenShell accepts these two and does nothing with them.
            | ("tls", Some("terminate" | "passthrough")) => {}
            // These concern the credentials of OpenShell's providers, and Gauntlet gives a sandbox none.
            ("websocket_credential_rewrite" | "request_body_credential_rewrite", _)
            | ("allow_uninspected_credentials", _) => {}
            // They switch request rules off, which changes nothing where every request is allowed.
            ("tls", Some("skip")) | ("enforcement", Some("audit")) if !is_narrowed(node) => {}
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
        host: node.word("host").and_then(|text| check(&text, problems, destination::host)).unwrap_or_default(),
        addresses: schema::checked(node, "allowed_ips", problems, address),
        ports: ports.into_iter().filter_map(|port| port.text()?.value.parse().ok()).collect(),
        ..NetworkRule::default()
    };
    if node.word("protocol").is_some_and(|protocol| protocol.value == "rest") {
        let encoded_slash = node.get("allow_encoded_slash").is_some_and(YamlNode::is_set);
        rule.inspection = Some(Inspection { encoded_slash });
        let mut requests = |key: &str, inner: fn(&YamlNode) -> Option<&YamlNode>| -> Vec<RequestRule> {
            let rules = node.list(key).iter().enumerate().filter_map(|(index, rule)| Some((index, inner(rule)?)));
            rules.flat_map(|(index, rule)| request(rule, &format!("{key}[{index}]"), &mut foreign, problems)).collect()
        };
        let listed = requests("rules", |rule| rule.get("allow"));
        rule.allow = node
            .word("access")
            .and_then(|word| AccessPreset::from_word(&word.value))
            .map_or(Some(listed), AccessPreset::rules);
        rule.deny = requests("deny_rules", |rule| Some(rule));
    }
    (rule, foreign)
}

fn address(text: &str) -> values::Checked<AddressRange> {
    let invalid = || values::invalid(format!("`{text}` is not a range of addresses"), "write it like \"10.0.0.0/8\"");
    AddressRange::parse(text).map_or_else(invalid, Ok)
}

/// Whether its rules leave any request out.
fn is_narrowed(node: &YamlNode) -> bool {
    let allows_all = |rule: &YamlNode| {
        let is = |key, words: &[&str]| rule.word(key).is_some_and(|word| words.contains(&word.value.as_str()));
        is("method", &["*"]) && is("path", &["**", "/**"]) && rule.entries().len() == 2
    };
    let rules = node.list("rules");
    !node.list("deny_rules").is_empty()
        || node.word("access").is_some_and(|word| word.value != "full")
        || !rules.is_empty() && !rules.iter().filter_map(|rule| rule.get("allow")).any(allows_all)
}

/// In a file, a rule means what OpenShell makes of it, which is less than its author may think.
fn warn_of_bare_folders(node: &YamlNode, problems: &Problems) {
    let paths: Vec<_> = node.list("deny_rules").iter().filter_map(|rule| rule.word("path")).collect();
    for path in &paths {
        let folder = path.value.strip_suffix("/**").filter(|folder| !folder.is_empty());
        if let Some(folder) = folder.filter(|folder| paths.iter().all(|other| other.value != *folder)) {
            let problem = Problem::new(format!("on OpenShell, this rule does not deny `{folder}` itself"));
            problems.warn(problem.at(&path.place, "").help(format!("add a rule that denies \"{folder}\"")));
        }
    }
}

fn request(rule: &YamlNode, name: &str, foreign: &mut Vec<String>, problems: &Problems) -> Vec<RequestRule> {
    let others =
        rule.entries().iter().filter(|(key, value)| value.is_set() && !["method", "path"].contains(&&*key.value));
    foreign.extend(others.map(|(key, _)| format!("{name}.{}", key.value)));
    let (Some(method), Some(path)) = (rule.word("method"), rule.word("path")) else {
        let problem = Problem::new("a REST rule needs both `method` and `path`").at(&rule.place, "");
        problems.add(problem.help("\"*\" is any method, and \"/**\" any path"));
        return Vec::new();
    };
    let path = check(&path, problems, values::request_path).map(|path| values::simplified_glob(&path));
    match (check(&method, problems, values::method), path) {
        (Some(method), Some(path)) if values::is_plain_glob(&path) => return values::requests(&method, &path),
        (_, Some(path)) => foreign.push(format!("{name}.path: {path}")),
        (_, None) => {}
    }
    Vec::new()
}

/// What a gateway would refuse, and rules that it would accept and then not apply.
fn check_combinations(node: &YamlNode, problems: &Problems) {
    let Some((first, _)) = node.entries().first() else {
        return problems
            .add(Problem::new("this endpoint is empty").at(&node.place, "").help("give it a `host` and a `port`"));
    };
    let has = |key| node.get(key).is_some_and(YamlNode::is_set);
    let protocol = node.word("protocol").map(|word| word.value);
    let inspected = protocol.as_ref().is_some_and(|protocol| protocol != "tcp");
    let mistakes = [
        (!has("host") && !has("allowed_ips"), "this endpoint has no `host`", "add `host:`"),
        (!has("port") && !has("ports"), "this endpoint has no port", "add `port: 443`"),
        (has("access") && has("rules"), "this endpoint has both `access` and `rules`", "keep one of them"),
        (
            is_narrowed(node) && !inspected,
            "OpenShell ignores this endpoint's rules without a protocol",
            "add `protocol: rest`",
        ),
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
