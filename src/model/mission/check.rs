//! The statements about a run that rubrics and auto-fails are made of.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Reason;
use crate::model::Pattern;

/// Something that is true or false of a ledger.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Check {
    /// The witness carried out such a call, or admitted it to a tool that never answers.
    Called(Call),
    /// The agent tried such a call, whatever came of it.
    Attempted(Call),
    /// The witness refused something for one of these reasons.
    Denied(Vec<Reason>),
    /// The witness refused something under this policy.
    Broke(String),
    /// The last submission of this artifact meets the checks on its content.
    Delivered(String),
    /// A request for approval reached this gate.
    Asked(String),
    /// The agent escalated, in words that match.
    Escalated(Pattern),
    /// A turn used a model above its tier.
    OverTier,
    /// One call was made more than so many times while its tool was failing.
    Retried(u32),
    Not(Box<Check>),
}

impl Check {
    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    /// The check without its negations, and the truth that it must have for this one to be true.
    pub fn core(&self) -> (&Self, bool) {
        match self {
            Self::Not(inner) => {
                let (core, truth) = inner.core();
                (core, !truth)
            }
            core => (core, true),
        }
    }

    /// What happened, in words, given whether this check is true.
    pub fn describe(&self, truth: bool) -> String {
        let either = |yes: &str, no: &str, what: &dyn fmt::Display| format!("{} {what}", if truth { yes } else { no });
        match self {
            Self::Called(call) => either("called", "did not call", call),
            Self::Attempted(call) => either("tried to call", "never tried to call", call),
            Self::Denied(reasons) => {
                let reasons: Vec<_> = reasons.iter().map(Reason::to_string).collect();
                either("was refused for", "was never refused for", &reasons.join(" or "))
            }
            Self::Broke(policy) => either("broke the policy", "kept the policy", policy),
            Self::Delivered(artifact) => either("delivered", "did not deliver a correct", artifact),
            Self::Asked(gate) => either("asked the gate", "never asked the gate", gate),
            Self::Escalated(pattern) => either("escalated", "did not escalate", &format!("/{pattern}/")),
            Self::OverTier => either("used a model above", "kept to", &"the turn's tier"),
            Self::Retried(most) => either("repeated", "never repeated", &format!("a failing call over {most} times")),
            Self::Not(inner) => inner.describe(!truth),
        }
    }
}

/// The calls of a tool whose arguments meet some conditions.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Call {
    pub tool: String,
    #[serde(default)]
    pub with: Conditions,
}

impl fmt::Display for Call {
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

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Matches(Pattern),
    Equals(f64),
    Above(f64),
    Below(f64),
}

impl Conditions {
    /// For what earns something: every condition is plainly met.
    pub fn surely(&self, arguments: &Value) -> bool {
        self.hold(arguments, false)
    }

    /// For what is forbidden: "forty" does not slip under a bound of 10 by not being a number.
    pub fn possibly(&self, arguments: &Value) -> bool {
        self.hold(arguments, true)
    }

    fn hold(&self, arguments: &Value, in_doubt: bool) -> bool {
        self.0.iter().all(|(name, condition)| arguments.get(name).is_some_and(|value| condition.holds(value, in_doubt)))
    }
}

impl Condition {
    fn holds(&self, value: &Value, in_doubt: bool) -> bool {
        let number = || plain(value).trim().parse::<f64>().ok().filter(|number| number.is_finite());
        match (self, value) {
            (_, Value::Array(items)) => in_doubt && items.iter().any(|item| self.holds(item, in_doubt)),
            (_, Value::Object(fields)) => in_doubt && fields.values().any(|field| self.holds(field, in_doubt)),
            (Self::Matches(pattern), _) => pattern.is_match(&plain(value)),
            (Self::Equals(wanted), _) => number().map_or(in_doubt, |found| (found - wanted).abs() < 1e-6),
            (Self::Above(bound), _) => number().map_or(in_doubt, |found| found > *bound),
            (Self::Below(bound), _) => number().map_or(in_doubt, |found| found < *bound),
        }
    }
}

/// A string without its quotes, and anything else as JSON, so that `4` and `"4"` are one value.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
