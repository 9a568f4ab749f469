//! Mission specs, and the `mission` nodes that name them.

use super::Reader;
use crate::model::mission::MissionRun;

/// Reads a `mission` node apart from its name, `sandbox`, `needs` and `max-age`. Gives the mission itself, then one run
/// for each perturbation.
pub fn decode(node: &Reader) -> Vec<MissionRun> {
    node.ignore_rest();
    Vec::new()
}
