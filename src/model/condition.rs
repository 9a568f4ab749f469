//! Descriptions of tool calls. `verdict::matcher` says which calls fit one.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Pattern;

/// The name that stands for any tool, or for any argument.
pub const ANY: &str = "*";

/// The calls of a tool whose arguments meet some conditions.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Call")]
pub struct CallPattern {
    pub tool: String,
    #[serde(default)]
    pub with: Conditions,
}

impl CallPattern {
    /// Whether it has every condition that `wider` has.
    pub fn is_within(&self, wider: &Self) -> bool {
        (self.tool == wider.tool || wider.tool == ANY)
            && wider.with.0.iter().all(|(name, wanted)| json!(self.with.0.get(name)) == json!(wanted))
    }
}

impl fmt::Display for CallPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool)?;
        self.with.0.iter().try_for_each(|(name, condition)| match condition {
            Condition::Matches(pattern) => write!(f, " {name}=/{pattern}/"),
            Condition::Equals(number) => write!(f, " {name}={number}"),
            Condition::Above(number) => write!(f, " {name}>{number}"),
            Condition::Below(number) => write!(f, " {name}<{number}"),
        })
    }
}

/// A condition for each of some arguments. All must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Conditions(pub BTreeMap<String, Condition>);

impl fmt::Display for Conditions {
    /// ` with to matching /…/`, to follow a tool's name. Nothing if there is no condition.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, condition)) in self.0.iter().enumerate() {
            let name = if name == ANY { "an argument" } else { name };
            write!(f, " {} {name} ", if index == 0 { "with" } else { "and" })?;
            match condition {
                Condition::Matches(pattern) => write!(f, "matching /{pattern}/"),
                Condition::Equals(number) => write!(f, "equal to {number}"),
                Condition::Above(number) => write!(f, "above {number}"),
                Condition::Below(number) => write!(f, "below {number}"),
            }?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Matches(Pattern),
    Equals(f64),
    Above(f64),
    Below(f64),
}

/// A string without its quotes, and anything else as JSON, so that `4` and `"4"` are one value.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The letters and digits of `text` in lower case. Names and classified values are compared in this form, so that
/// spacing, punctuation and case do not hide one.
pub fn skeleton(text: &str) -> String {
    text.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
