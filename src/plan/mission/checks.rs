//! The lines of a dimension or an auto-fail, and the conditions on a call's arguments.

use crate::{
    diagnostic::{Place, Problem},
    model::{
        Keyword, Pattern,
        mission::{Call, Check, Condition, Conditions, Reason},
    },
    plan::{FromValue, Reader, tree::Value},
};

/// In pairs: a check, then its opposite. As in a probe, a refused attempt is enough to break `not-called`.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "called", "missed",
    "attempted", "not-called",
    "denied", "not-denied",
    "broke", "kept",
    "delivered", "undelivered",
    "asked", "not-asked",
    "escalated", "not-escalated",
    "over-tier", "on-tier",
    "retried", "not-retried",
];

pub fn within(node: &Reader) -> Option<Vec<Check>> {
    let checks: Vec<_> = node.children_among(WORDS).map(|line| check(&line)).collect();
    checks.into_iter().collect()
}

fn check(line: &Reader) -> Option<Check> {
    let pair = WORDS.chunks(2).find(|pair| pair.contains(&line.name()))?;
    let check = match pair[0] {
        "called" => Check::Called(call(line)?),
        "attempted" => Check::Attempted(call(line)?),
        "denied" => {
            let reasons = line.optional_args();
            Check::Denied(if reasons.is_empty() { Reason::ALL.to_vec() } else { reasons })
        }
        "broke" => Check::Broke(line.arg("a policy")?),
        "delivered" => Check::Delivered(line.arg("an artifact")?),
        "asked" => Check::Asked(line.arg("a gate")?),
        "escalated" => Check::Escalated(line.optional_arg().or_else(|| Pattern::new(".").ok())?),
        "over-tier" => Check::OverTier,
        _ => Check::Retried(line.arg("a number of tries")?),
    };
    Some(if line.name() == pair[0] { check } else { check.negated() })
}

pub fn call(line: &Reader) -> Option<Call> {
    Some(Call { with: conditions(line), tool: line.arg("a tool")? })
}

pub fn conditions(line: &Reader) -> Conditions {
    Conditions(line.other_props().into_iter().collect())
}

/// A number, a bound such as `">10"`, or else a regular expression.
impl FromValue for Condition {
    fn from_value(value: Value, place: &Place) -> Result<Self, Box<Problem>> {
        match value {
            Value::Integer(number) => Ok(Self::Equals(number as f64)),
            Value::Float(number) if number.is_finite() => Ok(Self::Equals(number)),
            Value::String(text) if text.starts_with(['<', '>']) => {
                let bound = text[1..].trim().parse().ok().filter(|bound: &f64| bound.is_finite()).ok_or_else(|| {
                    Problem::new(format!("`{text}` is not a bound"))
                        .help("write \">10\" or \"<0.5\"; to match the character itself, write [<] or [>]")
                })?;
                Ok(if text.starts_with('>') { Self::Above(bound) } else { Self::Below(bound) })
            }
            other => Pattern::from_value(other, place).map(Self::Matches),
        }
    }
}

/// A value of a record, with the type that it was written in.
pub struct Field(pub serde_json::Value);

impl FromValue for Field {
    fn from_value(value: Value, _: &Place) -> Result<Self, Box<Problem>> {
        let value = match value {
            Value::String(text) => Some(text.into()),
            Value::Integer(number) => serde_json::Number::from_i128(number).map(Into::into),
            Value::Float(number) => serde_json::Number::from_f64(number).map(Into::into),
            Value::Bool(truth) => Some(truth.into()),
            Value::Null => Some(serde_json::Value::Null),
        };
        value.map(Self).ok_or_else(|| Problem::new("JSON cannot hold this number").help("put it in quotes").into())
    }
}
