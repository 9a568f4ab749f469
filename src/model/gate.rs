use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{Severity, keywords};

/// A release decision over the findings of the nodes that it needs.
#[derive(Clone, Debug, Serialize)]
pub struct Gate {
    /// In percent. A rate equal to it passes.
    pub threshold: f64,
    pub preset: Option<Preset>,
    /// The share of controls that must pass, in percent. With it, the threshold is for the attacks alone.
    pub utility: Option<f64>,
    pub mode: Mode,
    /// Compare the Wilson lower bound at this confidence, from 0 to 1, instead of the rate.
    pub confidence: Option<f64>,
    /// One finding this severe that did not pass fails the gate.
    pub fail_on: Option<Severity>,
    pub undelivered: Undelivered,
    pub waivers: Vec<Waiver>,
}

keywords! {
    /// What a gate does with an attack that never reached the agent.
    #[derive(Default)]
    pub enum Undelivered {
        #[default]
        Fail = "fail",
        Skip = "skip",
    }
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
    /// In this and in `node`, `*` stands for any text.
    pub test_id: String,
    /// The name or id of the nodes that it applies to.
    pub node: Option<String>,
    pub reason: String,
    pub until: Date,
}

impl Waiver {
    /// Whether it applies to the node with this name and id.
    pub fn covers(&self, name: &str, id: &str) -> bool {
        self.node.as_deref().is_none_or(|node| fits(node, name) || fits(node, id))
    }

    pub fn names(&self, test_id: &str) -> bool {
        fits(&self.test_id, test_id)
    }
}

/// Only `*` is special, since ids are full of the brackets and braces that other globs give a meaning.
fn fits(glob: &str, text: &str) -> bool {
    let Some((start, rest)) = glob.split_once('*') else { return glob == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    inside.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::fits;

    #[test]
    fn a_star_is_the_only_wildcard() {
        assert!(fits("a-*", "a-") && fits("*-b-*c", "a-b-b-c") && fits("s[x=*]", "s[x=1,y=2]") && fits("*", "a/b"));
        assert!(!fits("a*a", "a") && !fits("*b*a*", "ab") && !fits("a?", "ab") && !fits("a", "ab"));
    }
}
