//! Policies, from KDL and from YAML.

use std::path::Path;

use super::{Problems, Reader};
use crate::model::Policy;

/// Reads a `policy` node whose name has been taken: its body, or its `file=`.
pub fn decode(node: &Reader) -> Policy {
    node.ignore_rest();
    Policy::default()
}

/// Reads a policy file in any of the three formats. The result counts only if it added no problem.
pub fn load(_path: &Path, _problems: &Problems) -> Policy {
    unimplemented!()
}
