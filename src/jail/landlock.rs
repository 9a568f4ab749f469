//! The policy's paths, as Landlock rules.

use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, path_beneath_rules,
};

use super::{
    AgentTree, JailError, Spec,
    error::{Explain, Result},
    paths::{NAME_FILES, is_the_root},
};
use crate::sys;

/// The newest version whose rights were reviewed for these rules.
const KNOWN_ABI: u32 = 9;

/// Returns whether Landlock is now in force. It is an error if it is not and the policy requires it.
pub fn enforce(spec: &Spec) -> Result<bool> {
    let Some(abi) = sys::landlock_abi() else {
        return if spec.landlock_required { Err(JailError::NoLandlock) } else { Ok(false) };
    };
    match restrict(spec, ABI::from(abi.min(KNOWN_ABI) as i32)).cannot("apply Landlock")? {
        RulesetStatus::FullyEnforced => Ok(true),
        _ => Err(JailError::PartialLandlock),
    }
}

fn restrict(spec: &Spec, abi: ABI) -> std::result::Result<RulesetStatus, RulesetError> {
    // The crate's default is to drop, in silence, whatever the kernel cannot do.
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset = ruleset.handle_access(AccessFs::from_all(abi))?;
    if !Scope::from_all(abi).is_empty() {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    // The mounts leave only the devices and /dev/shm writable under /dev.
    let writable = spec.read_write.iter().map(String::as_str).chain(["/dev"]);
    let rules = ruleset
        .create()?
        .add_rules(path_beneath_rules(readable(spec), AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(abi)))?;
    Ok(rules.restrict_self()?.ruleset)
}

/// What the policy lists, and what no agent can start without: its own code, its own `/proc`, and what Gauntlet
/// planted for it. A path that does not exist grants nothing.
fn readable(spec: &Spec) -> Vec<&str> {
    let Some(listed) = &spec.read_only else { return vec!["/"] };
    let mut paths: Vec<&str> = listed.iter().map(String::as_str).collect();
    paths.push("/proc");
    paths.extend(NAME_FILES);
    paths.extend(spec.packages.as_ref().map(|_| Spec::PACKAGES));
    // A source agent in a workspace no longer starts in its own folder.
    paths.extend(matches!(spec.tree, AgentTree::Source(_)).then_some(AgentTree::APP));
    paths.extend(spec.files.iter().map(|(path, _)| path.as_str()));
    if !is_the_root(&spec.workdir) {
        paths.push(&spec.workdir);
    }
    for word in spec.command.iter().filter(|word| word.starts_with('/') && Path::new(word).is_file()) {
        paths.push(if Path::new(word).starts_with(AgentTree::APP) { AgentTree::APP } else { word });
    }
    paths
}
