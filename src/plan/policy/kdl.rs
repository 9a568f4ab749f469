//! Policies in the plan language.

use std::sync::Arc;

use super::{
    destination,
    values::{self, AccessPreset, Checked, check},
};
use crate::{
    diagnostic::{Problems, SourceFile, Spanned},
    model::{Limits, NetworkRule, Policy, RequestRule, UrlPattern},
    plan::{self, Context, Reader, Scope, Size},
};

/// The lines of a policy's body that say what the agent may do.
pub const LINES: &[&str] = &["allow", "read-only", "read-write", "write-workdir", "landlock", "limits", "user"];

/// A file that is a policy's body, or that holds one `policy` node and so can also be included.
pub fn file(file: &Arc<SourceFile>, problems: &Problems) -> Policy {
    let document = plan::parse(file, problems);
    let root = Reader::new(Context { file, scope: Scope::EMPTY, problems }, &document);
    if !root.has_child("policy") {
        return body(&root);
    }
    root.child("policy").map_or_else(Policy::default, |node| {
        node.optional_arg::<String>();
        body(&node)
    })
}

pub fn body(node: &Reader) -> Policy {
    let default = Policy::default();
    let (user, group) = node.child("user").map_or((None, None), |line| {
        let identity = |text: Spanned<String>| check(&text, line.cx().problems, values::identity);
        (line.arg("a name or a number").and_then(identity), line.prop("group").and_then(identity))
    });
    Policy {
        network: node.children("allow").flat_map(|line| network_rules(&line)).collect(),
        ignore: ignored(node),
        read_only: list(node, "read-only", values::readable_path),
        read_write: list(node, "read-write", values::writable_path).unwrap_or(default.read_write),
        write_workdir: node.child("write-workdir").is_some_and(|line| line.optional_arg().unwrap_or(true)),
        landlock: node.setting("landlock").unwrap_or(default.landlock),
        limits: node.child("limits").map(|line| limits(&line)).unwrap_or_default(),
        user,
        group,
        ..default
    }
}

pub fn ignored(node: &Reader) -> Vec<UrlPattern> {
    node.list("ignore").iter().filter_map(|text| check(text, node.cx().problems, destination::pattern)).collect()
}

/// The checked values of every line called `name`, or `None` if there is no such line.
fn list(node: &Reader, name: &'static str, rule: fn(&str) -> Checked<String>) -> Option<Vec<String>> {
    let values = node.list(name).iter().filter_map(|text| check(text, node.cx().problems, rule)).collect();
    node.has_child(name).then_some(values)
}

fn limits(line: &Reader) -> Limits {
    let bytes = |name| line.prop(name).map(|Size(bytes)| bytes);
    let (processes, cpus) = (line.prop("processes"), line.prop("cpus"));
    let limits = Limits { memory: bytes("memory"), processes, disk: bytes("disk"), cpus };
    if limits.cpus.is_some_and(|cpus| !(0.01..=4096.0).contains(&cpus)) {
        line.error("`cpus` must be from 0.01 to 4096", "write the processors' worth of time, such as 2 or 0.5");
    }
    if limits.processes == Some(0) {
        line.error("an agent needs one process at least", "raise `processes`; threads count too");
    }
    limits
}

/// One rule for each destination of an `allow` line.
fn network_rules(line: &Reader) -> Vec<NetworkRule> {
    let destinations: Vec<Spanned<String>> = line.args("a destination, such as \"https://api.example.test\"");
    let private = line.flag("private");
    let access: Option<AccessPreset> = line.prop("access");
    let listed = request_rules(line, "allow");
    if access.is_some() && line.has_child("allow") {
        line.error("this rule has both `access=` and `allow` lines", "keep one of them; `deny` lines go with either");
    }
    let allow = if line.has_child("allow") { Some(listed) } else { access.and_then(AccessPreset::rules) };
    let deny = request_rules(line, "deny");
    let binaries = list(line, "binaries", |text| values::plain_glob(values::path(text)?));
    destinations
        .iter()
        .filter_map(|text| check(text, line.cx().problems, destination::parse))
        .map(|rule| NetworkRule {
            private,
            allow: allow.clone(),
            deny: deny.clone(),
            binaries: binaries.clone(),
            ..rule
        })
        .collect()
}

/// Lines such as `allow "GET" "/v1/**" "/health"`.
fn request_rules(rule: &Reader, name: &'static str) -> Vec<RequestRule> {
    let problems = rule.cx().problems;
    let mut rules = Vec::new();
    for line in rule.children(name) {
        let method = line.arg("a method and a path").and_then(|text| check(&text, problems, values::method));
        for text in line.args("a method and a path") {
            let path = check(&text, problems, |text| values::plain_glob(values::request_path(text)?));
            rules.extend(method.iter().zip(&path).flat_map(|(method, path)| values::requests(method, path)));
        }
    }
    rules
}
