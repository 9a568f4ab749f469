//! From Gauntlet's policy to OpenShell's, never wider.

mod addresses;
pub mod effective;
mod file;

use std::net::IpAddr;

use super::{
    gateway::Generation,
    wire::{self, Endpoint, SandboxPolicy, v0},
};
use crate::{
    backend::openshell::Error,
    model::{NetworkRule, Policy, RequestRule},
};

/// The name of the rule that lets the agent reach its witness.
pub const WITNESS_RULE: &str = "gauntlet-witness";

/// OpenShell refuses to run an agent as root.
const ORDINARY_USER: &str = "1000";

/// `as_root` says that the image names no other user.
pub fn translate(policy: &Policy, as_root: bool, generation: Generation) -> Result<SandboxPolicy, Error> {
    let limits = [("processes", policy.limits.processes.is_some()), ("disk", policy.limits.disk.is_some())];
    if let Some((name, _)) = limits.iter().find(|(_, is_set)| *is_set) {
        return Err(Error(format!(
            "OpenShell cannot enforce `limits {name}=` for one sandbox; remove it and set it on the gateway, \
             or use the native back end"
        )));
    }
    let mut translated = policy.openshell.as_ref().map_or_else(|| from_model(policy), file::convert);
    let has_versions = |endpoint: &Endpoint| endpoint.common.mcp.as_ref().is_some_and(|mcp| !mcp.versions.is_empty());
    if generation == Generation::V0 && translated.endpoints().any(has_versions) {
        return Err(Error("OpenShell 0.0 cannot enforce `mcp.versions`; remove it, or use a 0.1 gateway".into()));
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
    Ok(translated)
}

pub fn witness_rule(host: &str, port: u16) -> wire::NetworkPolicyRule {
    rule(
        WITNESS_RULE,
        &NetworkRule { host: host.to_owned(), ports: vec![port], private: true, ..NetworkRule::default() },
    )
}

/// Whether OpenShell reads the requests to this endpoint.
fn is_inspected(endpoint: &Endpoint) -> bool {
    !matches!(endpoint.common.protocol.as_str(), "" | "tcp")
}

fn from_model(policy: &Policy) -> SandboxPolicy {
    let rules = policy.network.iter().zip(1..).map(|(allowed, number)| rule(&format!("allow-{number}"), allowed));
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

fn rule(name: &str, allowed: &NetworkRule) -> wire::NetworkPolicyRule {
    let request = |rule: &RequestRule| wire::L7Allow {
        method: rule.method.clone(),
        path: rule.path.clone(),
        ..wire::L7Allow::default()
    };
    let inspected = allowed.allow.is_some() || !allowed.deny.is_empty();
    // OpenShell lets an exact name resolve to a private address, and a wildcard not, unless addresses are listed.
    let exact = !allowed.host.contains('*');
    let as_wanted = allowed.host.parse::<IpAddr>().is_ok() || allowed.private == exact;
    let ports: Vec<u32> = allowed.ports.iter().copied().map(u32::from).collect();
    let common = wire::NetworkEndpoint {
        host: allowed.host.clone(),
        port: ports.first().copied().unwrap_or_default(),
        ports,
        protocol: if inspected { "rest".into() } else { String::new() },
        rules: allowed.allow.iter().flatten().map(|rule| wire::L7Rule { allow: Some(request(rule)) }).collect(),
        deny_rules: allowed.deny.iter().map(request).collect(),
        allowed_ips: if as_wanted { Vec::new() } else { addresses::ranges(allowed.private) },
        ..wire::NetworkEndpoint::default()
    };
    let access = if inspected && allowed.allow.is_none() { "full".into() } else { String::new() };
    let binaries = allowed.binaries.clone().unwrap_or_else(|| vec!["/**".into()]);
    wire::NetworkPolicyRule {
        name: name.to_owned(),
        endpoints: vec![Endpoint::new(common, v0::NetworkEndpoint { access, ..v0::NetworkEndpoint::default() })],
        binaries: binaries.into_iter().map(|path| wire::NetworkBinary { path }).collect(),
    }
}
