//! NVIDIA OpenShell's YAML policies.

mod endpoint;
mod keys;

pub use keys::{FILE, LANDLOCK_MODE};

use super::{
    schema::{self, YamlShape},
    values::{self, check},
    yaml::YamlNode,
};
use crate::{
    diagnostic::Problems,
    model::{Keyword, Landlock, NetworkRule, OPENSHELL_BASELINE, Policy},
};

pub fn read(root: &YamlNode, problems: &Problems) -> Policy {
    let whole = schema::conform(root, YamlShape::Record(FILE), problems);
    let identity = |key| check(&root.get("process")?.word(key)?, problems, values::identity);
    let mut policy = Policy {
        read_only: Some(or_baseline(Vec::new())),
        write_workdir: true,
        landlock: root.get("landlock").map_or(Landlock::Required, |node| landlock(node, "compatibility")),
        user: identity("run_as_user"),
        group: identity("run_as_group"),
        openshell: Some(whole),
        ..Policy::default()
    };
    if let Some(files) = root.get("filesystem_policy") {
        policy.read_only = Some(or_baseline(schema::checked(files, "read_only", problems, values::readable_path)));
        policy.read_write = schema::checked(files, "read_write", problems, values::writable_path);
        policy.write_workdir = files.get("include_workdir").is_some_and(YamlNode::is_set);
    }
    let named = |key| root.get(key).map_or(&[][..], YamlNode::entries);
    for (name, entry) in named("network_policies") {
        add_network_policy(&mut policy, &format!("network_policies.{}", name.value), entry, problems);
    }
    for (name, _) in named("network_middlewares") {
        policy.openshell_only.push(format!("network_middlewares.{}", name.value));
    }
    policy
}

fn add_network_policy(policy: &mut Policy, name: &str, entry: &YamlNode, problems: &Problems) {
    let paths = entry.list("binaries").iter().filter_map(|binary| binary.get("path")?.text());
    let binaries: Vec<_> = paths.filter_map(|text| check(&text, problems, binary)).collect();
    for glob in binaries.iter().filter(|glob| !values::is_plain_glob(glob)) {
        policy.openshell_only.push(format!("{name}.binaries: {glob}"));
    }
    for (index, node) in entry.list("endpoints").iter().enumerate() {
        let (rule, foreign) = endpoint::read(node, problems);
        // Only a rule that is carried whole may allow anything.
        if foreign.is_empty() {
            policy.network.push(NetworkRule { binaries: Some(binaries.clone()), ..rule });
        }
        policy.openshell_only.extend(foreign.iter().map(|what| format!("{name}.endpoints[{index}].{what}")));
    }
}

/// OpenShell also takes globs that start with a wildcard, such as `**/curl`.
fn binary(text: &str) -> values::Checked<String> {
    let path = if text.starts_with("**") { values::path(&format!("/{text}")) } else { values::path(text) };
    Ok(values::simplified_glob(&path?))
}

/// Landlock is required unless the policy itself says otherwise.
pub fn landlock(node: &YamlNode, key: &str) -> Landlock {
    node.word(key).and_then(|word| Landlock::from_word(&word.value)).unwrap_or(Landlock::Required)
}

/// No program runs without a readable path, so a file that lists none relies on those that OpenShell supplies.
pub fn or_baseline(read_only: Vec<String>) -> Vec<String> {
    if read_only.is_empty() { OPENSHELL_BASELINE.map(String::from).into() } else { read_only }
}
