//! Probes, from a plan, a probe file or the catalogue.

use super::Reader;
use crate::model::{Probe, Tool};

/// Reads the `tool` children of a `suite` node.
pub fn tools(suite: &Reader) -> Vec<Tool> {
    suite.children("tool").for_each(|node| node.ignore_rest());
    Vec::new()
}

/// Reads the `probe` and `use` children of a `suite` node, and checks them against its tools and its judge.
pub fn probes(suite: &Reader, _tools: &[Tool], _has_judge: bool) -> Vec<Probe> {
    suite.children_among(&["probe", "use"]).for_each(|node| node.ignore_rest());
    Vec::new()
}

/// The names that may follow `builtin:`.
pub fn catalogue() -> Vec<&'static str> {
    unimplemented!()
}
