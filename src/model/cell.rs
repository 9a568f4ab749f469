use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Members;

/// The axis that tells a mission's perturbations apart.
pub const PERTURB_AXIS: &str = "perturb";

/// One point of a matrix: a value for each axis, in the order that the axes were declared.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cell(pub Vec<(String, String)>);

impl Cell {
    pub fn get(&self, axis: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == axis).map(|(_, value)| value.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The cell of the sandbox's own matrix.
    pub fn unperturbed(&self) -> Self {
        Self(self.0.iter().filter(|(axis, _)| axis != PERTURB_AXIS).cloned().collect())
    }

    /// The id of the node called `name` in this cell, such as `injection[flavour=guarded,lang=en]`.
    pub fn id(&self, name: &str) -> String {
        if self.is_empty() { name.to_owned() } else { format!("{name}[{self}]") }
    }

    /// Whether `filter` lets this cell through. Values for one axis are alternatives, and an axis that the cell does
    /// not have says nothing about it.
    pub fn admitted_by(&self, filter: &[(String, String)]) -> bool {
        self.0.iter().all(|(axis, value)| {
            let mut wanted = filter.iter().filter(|(name, _)| name == axis).peekable();
            wanted.peek().is_none() || wanted.any(|(_, wanted)| wanted == value)
        })
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (axis, value)) in self.0.iter().enumerate() {
            write!(f, "{}{axis}={value}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(axis, value)| (axis, value)))
    }
}

impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Members::deserialize(deserializer).map(|Members(pairs)| Self(pairs))
    }
}
