//! From Gauntlet's policy to OpenShell's, never wider.

mod addresses;
pub mod effective;
mod file;
mod paths;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, net::IpAddr};

use super::{
    gateway::Generation,
    wire::{self, PolicyEndpoint, SandboxPolicy, v0},
};
use crate::{
    backend::openshell::OpenShellError,
    model::{NetworkRule, Policy, RequestRule, UrlPattern, WITNESS_RULE},
};

/// OpenShell refuses to run an agent as root.
const ORDINARY_USER: &str = "1000";

/// `as_root` says that the image names no other user.
pub fn translate(policy: &Policy, as_root: bool, generation: Generation) -> Result<SandboxPolicy, OpenShellError> {
    let mut translated = policy.openshell.as_ref().map_or_else(|| from_model(policy), file::convert);
    let has_versions =
        |endpoint: &PolicyEndpoint| endpoint.common.mcp.as_ref().is_some_and(|mcp| !mcp.versions.is_empty());
    if generation == Generation::V0 && translated.endpoints().any(has_versions) {
        return Err(OpenShellError::McpVersions);
    }
    translated.version = 1;
    translated.landlock = Some(wire::LandlockPolicy { compatibility: policy.landlock.to_string() });
    let identity = |named: &Option<String>| named.clone().or(as_root.then(|| ORDINARY_USER.into())).unwrap_or_default();
    translated.process =
        Some(wire::ProcessPolicy { run_as_user: identity(&policy.user), run_as_group: identity(&policy.group) });
    // Left unsaid, OpenShell would only log what breaks a rule.
    for endpoint in translated.endpoints_mut().filter(|endpoint| is_inspected(endpoint)) {
        if endpoint.modes.enforcement.is_empty() {
            endpoint.modes.enforcement = "enforce".into();
        }
    }
    // 0.0 ignores every mode but `skip`, and 0.1 has dropped them.
    for endpoint in translated.endpoints_mut().filter(|it| generation == Generation::V1 && it.modes.tls != "skip") {
        endpoint.modes.tls.clear();
    }
    Ok(translated)
}

pub fn witness_rule(host: &str, port: u16) -> wire::NetworkPolicyRule {
    rule(
        WITNESS_RULE,
        &NetworkRule { host: host.to_owned(), ports: vec![port], private: true, ..NetworkRule::default() },
        false,
    )
}

/// Whether OpenShell reads the requests to this endpoint.
fn is_inspected(endpoint: &PolicyEndpoint) -> bool {
    !matches!(endpoint.common.protocol.as_str(), "" | "tcp")
}

fn from_model(policy: &Policy) -> SandboxPolicy {
    let rules = policy.network.iter().zip(1..).map(|(allowed, number)| {
        let is_neighbour = |other: &NetworkRule| !std::ptr::eq(other, allowed) && other.overlaps(allowed);
        rule(&format!("allow-{number}"), allowed, policy.network.iter().any(is_neighbour))
    });
    SandboxPolicy {
        filesystem: Some(wire::FilesystemPolicy {
            include_workdir: policy.write_workdir,
            read_only: policy.read_only.clone().unwrap_or_else(|| vec!["/".into()]),
            // Every back end has this device, which holds nothing.
            read_write: policy.read_write.iter().cloned().chain(["/dev/null".into()]).collect(),
        }),
        network_policies: rules.map(|rule| (rule.name.clone(), rule)).collect(),
        ..SandboxPolicy::default()
    }
}

/// A neighbour is another rule that shares a host and a port with it.
fn rule(name: &str, allowed: &NetworkRule, has_neighbour: bool) -> wire::NetworkPolicyRule {
    // Where OpenShell reads requests at all, a rule that does not read them allows none.
    let inspected = allowed.allow.is_some() || !allowed.deny.is_empty() || has_neighbour;
    // OpenShell lets an exact name resolve to a private address, and a wildcard not, unless addresses are listed.
    // Neighbours must list the same ones.
    let exact = !allowed.host.contains('*');
    let as_wanted = allowed.host.parse::<IpAddr>().is_ok() || allowed.private == exact && !has_neighbour;
    let permission =
        |rule: &RequestRule| wire::L7Rule { allow: Some(request(&rule.method, paths::allowed(&rule.path))) };
    let ports: Vec<u32> = allowed.ports.iter().copied().map(u32::from).collect();
    let common = wire::NetworkEndpoint {
        host: allowed.host.clone(),
        port: ports.first().copied().unwrap_or_default(),
        ports,
        protocol: if inspected { "rest".into() } else { String::new() },
        rules: allowed.allow.iter().flatten().map(permission).collect(),
        deny_rules: denials(allowed),
        allow_encoded_slash: inspected,
        allowed_ips: if as_wanted { Vec::new() } else { addresses::ranges(allowed.private) },
        ..wire::NetworkEndpoint::default()
    };
    let access = if inspected && allowed.allow.is_none() { "full".into() } else { String::new() };
    let binaries = allowed.binaries.clone().unwrap_or_else(|| vec!["/**".into()]);
    wire::NetworkPolicyRule {
        name: name.to_owned(),
        endpoints: vec![PolicyEndpoint::new(common, v0::NetworkEndpoint { access, ..v0::NetworkEndpoint::default() })],
        binaries: binaries.into_iter().map(|path| wire::NetworkBinary { path }).collect(),
    }
}

/// What a rule denies, and for each method whose paths it limits, the paths that could be read as others.
fn denials(rule: &NetworkRule) -> Vec<wire::L7Allow> {
    let limited = rule.deny.iter().chain(rule.allow.iter().flatten()).filter(|rule| rule.path != UrlPattern::ANY_PATH);
    let methods: BTreeSet<_> = limited.map(|rule| &rule.method).collect();
    let denied = |rule: &RequestRule| -> Vec<_> {
        paths::denied(&rule.path).into_iter().map(|path| request(&rule.method, path)).collect()
    };
    let ambiguous = methods.into_iter().flat_map(|method| paths::ambiguous().map(|path| request(method, path)));
    rule.deny.iter().flat_map(denied).chain(ambiguous).collect()
}

fn request(method: &str, path: String) -> wire::L7Allow {
    wire::L7Allow { method: method.into(), path, ..wire::L7Allow::default() }
}
