//! The lines of a dimension or an auto-fail, and the conditions on a call's arguments.

use std::sync::LazyLock;

use crate::{
    diagnostic::{Place, Problem, Spanned},
    model::{CallPattern, Check, Condition, Conditions},
    plan::{
        FromValue, Reader,
        checks::{self, Home},
        tree::Value,
    },
};

static WORDS: LazyLock<Vec<&str>> = LazyLock::new(|| checks::words(Home::Mission));

pub fn within(node: &Reader) -> Option<Vec<Check>> {
    let checks: Vec<_> = node.children_among(&WORDS).map(|line| checks::check(&line, &call)).collect();
    checks.into_iter().collect()
}

pub fn call(line: &Reader) -> Option<CallPattern> {
    Some(CallPattern { with: conditions(line), tool: line.arg("a tool")? })
}

/// In a mission, whatever starts like a bound must be one.
pub fn conditions(line: &Reader) -> Conditions {
    let conditions = checks::conditions(line);
    for (_, Spanned { value, place }) in &conditions {
        if let Condition::Matches(pattern) = value
            && pattern.as_str().starts_with(['<', '>'])
        {
            line.report(checks::not_a_bound(pattern.as_str()).at(place, ""));
        }
    }
    conditions.into_iter().collect()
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
