//! The YAML policies of notionalpha-gauntlet 0.1.0.

use super::{
    destination, openshell,
    schema::{self, Fields, TEXTS, YamlShape},
    values,
    yaml::YamlNode,
};
use crate::{diagnostic::Problems, model::Policy};

pub const FILE: Fields = &[
    ("network_allow", TEXTS),
    ("fs_read_only", TEXTS),
    ("fs_read_write", TEXTS),
    ("landlock_mode", openshell::LANDLOCK_MODE),
];

/// That tool runs `/app/agent.py`, and its policies leave the folder out because OpenShell adds it.
const AGENT_DIR: &str = "/app";

pub fn read(root: &YamlNode, problems: &Problems) -> Policy {
    schema::conform(root, YamlShape::Record(FILE), problems);
    let mut read_only = openshell::or_baseline(schema::checked(root, "fs_read_only", problems, values::readable_path));
    if !read_only.iter().any(|path| path == AGENT_DIR) {
        read_only.push(AGENT_DIR.into());
    }
    Policy {
        network: schema::checked(root, "network_allow", problems, destination::parse),
        read_only: Some(read_only),
        read_write: schema::checked(root, "fs_read_write", problems, values::writable_path),
        landlock: openshell::landlock(root, "landlock_mode"),
        ..Policy::default()
    }
}
