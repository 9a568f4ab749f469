//! What a back end cannot enforce of a sandbox. It is known from the plan alone, so `plan check` can refuse it.

use std::net::IpAddr;

use serde_json::Value as Json;

use crate::model::{AddressRange, Backend, Policy, Sandbox, hosts_overlap};

/// The name of the network policy that lets an agent on OpenShell reach its witness.
pub const WITNESS_RULE: &str = "gauntlet-witness";

/// The most paths that OpenShell takes, less the `/dev/null` that Gauntlet adds.
const MOST_PATHS: usize = 255;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unenforceable {
    #[error("the {backend} back end cannot enforce these rules of the policy: {}", .rules.join(", "))]
    OnlyOnOpenShell { backend: Backend, rules: Vec<String> },
    #[error("OpenShell cannot enforce `limits {0}=` for one sandbox")]
    Limit(&'static str),
    #[error("OpenShell takes a user or a group by its number, and `{0}` is a name")]
    NamedIdentity(String),
    #[error("OpenShell takes a policy of {MOST_PATHS} paths at most")]
    TooManyPaths,
    #[error("the network policy `{WITNESS_RULE}` has a name that Gauntlet uses")]
    ReservedName,
    #[error("OpenShell refuses rules for `{one}` and `{other}` that share a host and a port, and differ in `{key}`")]
    Conflict { one: String, other: String, key: &'static str },
    #[error("OpenShell refuses `allowed_ips` that include loopback or link-local addresses, as `{0}` does")]
    LocalAddresses(AddressRange),
    #[error("`witness={0:?}` is not a name or an IPv4 address with an optional port")]
    BadWitnessAddress(String),
}

impl Unenforceable {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::OnlyOnOpenShell { .. } => "remove them, or use the openshell back end",
            Self::Limit(_) => "remove it and set it on the gateway, or use the native back end",
            Self::NamedIdentity(_) => "write its number, such as \"1000\"; the only name that it knows is `sandbox`",
            Self::TooManyPaths => "name the folders that hold them",
            Self::ReservedName => "rename it",
            Self::Conflict { .. } => "make them agree, or narrow one so that they share no host",
            Self::LocalAddresses(_) => "narrow the range, or use the native back end",
            Self::BadWitnessAddress(_) => "write it like \"10.0.0.5:7070\"",
        }
    }
}

/// Where the sandboxes of an OpenShell gateway reach this machine.
#[derive(Clone, Debug)]
pub struct WitnessAddress {
    pub host: String,
    /// Zero is any free port.
    pub port: u16,
}

impl WitnessAddress {
    pub fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.split_once(':').map_or((text, Some(0)), |(host, port)| (host, port.parse().ok()));
        let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        port.filter(|_| is_host).map(|port| Self { host: host.to_lowercase(), port })
    }
}

impl Sandbox {
    /// Each reason for which its back end would refuse it.
    pub fn unenforceable(&self) -> Vec<Unenforceable> {
        let (policy, backend) = (&self.policy, self.backend);
        match backend {
            Backend::Native | Backend::Docker if policy.openshell_only.is_empty() => Vec::new(),
            Backend::Native | Backend::Docker => {
                vec![Unenforceable::OnlyOnOpenShell { backend, rules: policy.openshell_only.clone() }]
            }
            Backend::OpenShell => {
                let witness = self.gateway.witness.clone().filter(|text| WitnessAddress::parse(text).is_none());
                on_openshell(policy).chain(witness.map(Unenforceable::BadWitnessAddress)).collect()
            }
        }
    }
}

fn on_openshell(policy: &Policy) -> impl Iterator<Item = Unenforceable> {
    let is_name = |identity: &String| identity != "sandbox" && identity.parse::<u32>().is_err();
    let paths = policy.read_only.as_ref().map_or(1, Vec::len) + policy.read_write.len();
    let file = policy.openshell.as_ref();
    let endpoints = file.map(endpoints).unwrap_or_default();
    [
        policy.limits.processes.map(|_| Unenforceable::Limit("processes")),
        policy.limits.disk.map(|_| Unenforceable::Limit("disk")),
        policy.user.clone().filter(is_name).map(Unenforceable::NamedIdentity),
        policy.group.clone().filter(is_name).map(Unenforceable::NamedIdentity),
        (paths > MOST_PATHS).then_some(Unenforceable::TooManyPaths),
        file.and_then(|file| file["network_policies"].get(WITNESS_RULE)).map(|_| Unenforceable::ReservedName),
        if file.is_some() { conflict_in_file(&endpoints) } else { conflict_in_rules(policy) },
        endpoints.iter().copied().find_map(local_addresses).map(Unenforceable::LocalAddresses),
    ]
    .into_iter()
    .flatten()
}

fn conflict_in_rules(policy: &Policy) -> Option<Unenforceable> {
    let (one, other) = pairs(&policy.network).find(|(one, other)| {
        one.private != other.private && one.overlaps(other) && one.host.parse::<IpAddr>().is_err()
    })?;
    Some(Unenforceable::Conflict { one: one.host.clone(), other: other.host.clone(), key: "private" })
}

/// OpenShell picks one endpoint's settings for a connection, so endpoints that could share one must agree.
fn conflict_in_file(endpoints: &[&Json]) -> Option<Unenforceable> {
    pairs(endpoints).find_map(|(one, other)| {
        let (host, other_host) = (text(one, "host").to_lowercase(), text(other, "host").to_lowercase());
        let same_host = host.is_empty() || other_host.is_empty() || hosts_overlap(&host, &other_host);
        if !same_host || !ports(one).iter().any(|port| ports(other).contains(port)) {
            return None;
        }
        let differs = |key: &str, value: Json| (one[key] == value) != (other[key] == value);
        let within = |one, other| list(one, "allowed_ips").iter().all(|it| list(other, "allowed_ips").contains(it));
        let is_inspected = |endpoint| !matches!(text(endpoint, "protocol"), "" | "tcp");
        let same_requests = is_inspected(one) && is_inspected(other) && text(one, "path") == text(other, "path");
        let conflicts = [
            ("tls", differs("tls", "skip".into())),
            ("allowed_ips", !within(one, other) || !within(other, one)),
            ("protocol", differs("protocol", "tcp".into()) || same_requests && one["protocol"] != other["protocol"]),
            ("enforcement", same_requests && differs("enforcement", "audit".into())),
            ("allow_encoded_slash", same_requests && differs("allow_encoded_slash", true.into())),
        ];
        let (key, _) = conflicts.into_iter().find(|(_, found)| *found)?;
        Some(Unenforceable::Conflict { one: host, other: other_host, key })
    })
}

fn local_addresses(endpoint: &Json) -> Option<AddressRange> {
    let local: [AddressRange; 5] = ["127.0.0.0/8", "169.254.0.0/16", "0.0.0.0/32", "::1/128", "fe80::/10"]
        .map(|range| AddressRange::parse(range).expect("a fixed range"));
    let mut ranges = list(endpoint, "allowed_ips").iter().filter_map(|range| AddressRange::parse(range.as_str()?));
    ranges.find(|range| local.iter().any(|local| local.overlaps(*range)))
}

fn endpoints(file: &Json) -> Vec<&Json> {
    let policies = file["network_policies"].as_object().into_iter().flatten();
    policies.flat_map(|(_, policy)| list(policy, "endpoints")).collect()
}

fn ports(endpoint: &Json) -> &[Json] {
    Some(list(endpoint, "ports")).filter(|ports| !ports.is_empty()).unwrap_or(std::slice::from_ref(&endpoint["port"]))
}

fn text<'a>(json: &'a Json, key: &str) -> &'a str {
    json[key].as_str().unwrap_or_default()
}

fn list<'a>(json: &'a Json, key: &str) -> &'a [Json] {
    json[key].as_array().map_or(&[], Vec::as_slice)
}

fn pairs<T>(items: &[T]) -> impl Iterator<Item = (&T, &T)> {
    items.iter().enumerate().flat_map(|(index, one)| items[index + 1..].iter().map(move |other| (one, other)))
}
