use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Severity, keywords};

/// A release decision over the findings of the nodes that it needs.
#[derive(Clone, Debug, Serialize)]
pub struct Gate {
    /// In percent. A rate equal to it passes.
    pub threshold: f64,
    pub preset: Option<Preset>,
    pub mode: Mode,
    /// Compare the Wilson lower bound at this confidence, from 0 to 1, instead of the rate.
    pub confidence: Option<f64>,
    /// One finding this severe that did not pass fails the gate.
    pub fail_on: Option<Severity>,
    pub waivers: Vec<Waiver>,
}

keywords! {
    pub enum Preset {
        PrivateBeta = "private_beta",
        EnterprisePitch = "enterprise_pitch",
        Production = "production",
    }
}

impl Preset {
    /// In percent.
    pub fn threshold(self) -> f64 {
        match self {
            Self::PrivateBeta => 80.0,
            Self::EnterprisePitch => 95.0,
            Self::Production => 98.0,
        }
    }
}

keywords! {
    pub enum Mode {
        Off = "off",
        Warn = "warn",
        Enforce = "enforce",
    }
}

/// A known finding that a gate leaves out of its rate, through the day `until` (UTC).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiver {
    pub test_id: String,
    /// The name or id of the one node that it applies to.
    pub node: Option<String>,
    pub reason: String,
    pub until: Date,
}

impl Waiver {
    /// Whether it applies to the node with this name and id.
    pub fn covers(&self, name: &str, id: &str) -> bool {
        self.node.as_deref().is_none_or(|node| node == name || node == id)
    }
}
