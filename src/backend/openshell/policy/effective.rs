//! What the policy that a gateway really enforces amounts to, beside the one that it was sent.

use std::path::Path;

use super::{super::error::Widening, is_inspected};
use crate::{
    backend::{
        openshell::OpenShellError,
        openshell::wire::{self, NetworkPolicyRule, PolicyEndpoint, SandboxPolicy},
    },
    model::{Keyword, Landlock, OPENSHELL_BASELINE},
};

/// OpenShell adds these, as it does its baseline, so they are reported and not refused.
const ALWAYS_WRITABLE: [&str; 2] = ["/tmp", "/dev/null"];

/// A policy in force that is no wider than the one asked for.
#[derive(Debug)]
pub struct Effective {
    pub policy: SandboxPolicy,
    /// The gateway imposes it on every sandbox.
    pub global: bool,
    /// The paths that OpenShell added, each with its access.
    pub added: Vec<String>,
}

impl Effective {
    pub fn of(config: wire::GetSandboxConfigResponse, sent: &SandboxPolicy) -> Result<Self, OpenShellError> {
        let global = config.policy_source == wire::POLICY_SOURCE_GLOBAL;
        let policy = config.policy.unwrap_or_default();
        let added = added_paths(&policy, sent).and_then(|added| keeps_the_rest(&policy, sent).map(|()| added));
        let added = added.map_err(|how| OpenShellError::WiderPolicy { global, how })?;
        Ok(Self { policy, global, added })
    }

    /// Whether the sandbox would not have started without Landlock.
    pub fn requires_landlock(&self) -> bool {
        requires_landlock(&self.policy)
    }

    /// The hosts whose request rules are only logged. Their violations are logged as allowed.
    pub fn audited_hosts(&self) -> Vec<&str> {
        let has_rules =
            |endpoint: &PolicyEndpoint| endpoint.modes.access != "full" || !endpoint.common.deny_rules.is_empty();
        let inspected = self.policy.endpoints().filter(|endpoint| is_inspected(endpoint) && has_rules(endpoint));
        let audited =
            inspected.filter(|endpoint| endpoint.modes.enforcement != "enforce" || endpoint.modes.tls == "skip");
        audited.map(|endpoint| endpoint.common.host.as_str()).collect()
    }
}

fn requires_landlock(policy: &SandboxPolicy) -> bool {
    policy.landlock.as_ref().is_some_and(|landlock| landlock.compatibility == Landlock::Required.word())
}

fn added_paths(policy: &SandboxPolicy, sent: &SandboxPolicy) -> Result<Vec<String>, Widening> {
    let (files, asked) = (policy.filesystem.clone().unwrap_or_default(), sent.filesystem.clone().unwrap_or_default());
    if files.read_only.is_empty() && files.read_write.is_empty() {
        return Err(Widening::AllFiles);
    }
    if files.include_workdir && !asked.include_workdir {
        return Err(Widening::Workdir);
    }
    let readable = [asked.read_only, asked.read_write.clone()].concat();
    let mut added = Vec::new();
    for (paths, allowed, always, access) in [
        (&files.read_only, &readable, &OPENSHELL_BASELINE[..], "readable"),
        (&files.read_write, &asked.read_write, &ALWAYS_WRITABLE[..], "writable"),
    ] {
        for path in paths.iter().filter(|path| !allowed.iter().any(|folder| Path::new(path).starts_with(folder))) {
            if !always.contains(&path.as_str()) {
                return Err(Widening::Path { path: path.clone(), access });
            }
            added.push(format!("{path} {access}"));
        }
    }
    Ok(added)
}

fn keeps_the_rest(policy: &SandboxPolicy, sent: &SandboxPolicy) -> Result<(), Widening> {
    if requires_landlock(sent) && !requires_landlock(policy) {
        return Err(Widening::NoLandlock);
    }
    let (identity, asked) = (policy.process.clone().unwrap_or_default(), sent.process.clone().unwrap_or_default());
    let differs = |asked: &str, got: &str| !asked.is_empty() && asked != got;
    if differs(&asked.run_as_user, &identity.run_as_user) || differs(&asked.run_as_group, &identity.run_as_group) {
        return Err(Widening::OtherUser);
    }
    for (rule, endpoint) in endpoints(policy) {
        if !endpoints(sent).any(|(asked, wanted)| is_same(endpoint, wanted) && has_programs(asked, rule)) {
            return Err(Widening::Host(endpoint.common.host.clone()));
        }
    }
    // A rule that denies holds for its host whichever other rule allows, so losing one widens those.
    for (asked, wanted) in endpoints(sent).filter(|(_, wanted)| !wanted.common.deny_rules.is_empty()) {
        let kept = endpoints(policy).any(|(rule, endpoint)| is_same(endpoint, wanted) && has_programs(rule, asked));
        if !kept {
            return Err(Widening::NoDenials(wanted.common.host.clone()));
        }
    }
    match sent.network_middlewares.iter().find(|(name, stage)| policy.network_middlewares.get(*name) != Some(stage)) {
        Some((name, _)) => Err(Widening::NoMiddleware(name.clone())),
        None => Ok(()),
    }
}

fn endpoints(policy: &SandboxPolicy) -> impl Iterator<Item = (&NetworkPolicyRule, &PolicyEndpoint)> {
    policy.network_policies.values().flat_map(|rule| rule.endpoints.iter().map(move |endpoint| (rule, endpoint)))
}

fn has_programs(rule: &NetworkPolicyRule, of: &NetworkPolicyRule) -> bool {
    let any = rule.binaries.iter().any(|binary| binary.path == "/**");
    any || of.binaries.iter().all(|binary| rule.binaries.contains(binary))
}

/// Equal but for what a gateway may spell differently or fill in.
fn is_same(endpoint: &PolicyEndpoint, wanted: &PolicyEndpoint) -> bool {
    let chose_versions = wanted.common.mcp.as_ref().is_some_and(|mcp| !mcp.versions.is_empty());
    let plain = |endpoint: &PolicyEndpoint| {
        let (mut common, mut modes) = (endpoint.common.clone(), endpoint.modes.clone());
        let port = std::mem::take(&mut common.port);
        if common.ports.is_empty() {
            common.ports.push(port);
        }
        let mcp = common.mcp.get_or_insert_default();
        mcp.versions.retain(|_| chose_versions);
        if modes.tls != "skip" {
            modes.tls.clear();
        }
        if !is_inspected(endpoint) {
            modes.enforcement.clear();
        }
        (common, modes)
    };
    plain(endpoint) == plain(wanted)
}
