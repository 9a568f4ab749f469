//! A probe's `model` block.

use serde_json::Value as Json;

use super::{Setting, tool};
use crate::{
    diagnostic::{Place, Problem, Spanned},
    model::ScriptStep,
    plan::{Reader, tree::Value, value::FromValue},
};

/// What the model says after a last call, if the script does not.
const LAST_REPLY: &str = "Done.";

/// Empty if the probe has no script. Otherwise it ends with a reply.
pub fn decode(probe: &Reader, setting: &Setting) -> Vec<ScriptStep> {
    let Some(block) = probe.child("model") else { return Vec::new() };
    if !block.has_child("call") && !block.has_child("reply") {
        block.error(
            "this script is empty",
            "write what the model answers: model { call \"TOOL\" NAME=\"…\"; reply \"…\" }",
        );
    }
    let step = |line: Reader| match line.name() {
        "call" => call(&line, setting),
        _ => line.arg("the model's text").map(ScriptStep::Reply),
    };
    let mut steps: Vec<_> = block.children_among(&["call", "reply"]).filter_map(step).collect();
    if steps.last().and_then(ScriptStep::tool).is_some() {
        steps.push(ScriptStep::Reply(LAST_REPLY.into()));
    }
    steps
}

fn call(line: &Reader, setting: &Setting) -> Option<ScriptStep> {
    let name = setting.tool_name(line).inspect(|name| tool::check_name(line, name));
    let whole: Option<Spanned<Json>> = line.optional_arg();
    let named: Json = line.other_props().into_iter().map(|(name, Scalar(value))| (name, value)).collect();
    let arguments = match whole {
        None => named,
        Some(Spanned { value, place }) => {
            let help = "write the arguments as NAME=\"…\", or all of them as one string: #\"{\"to\": [\"…\"]}\"#";
            if !value.is_object() && !value.is_string() {
                line.report(Problem::new("a call's arguments are a JSON object").at(&place, "").help(help));
            } else if named.as_object().is_some_and(|named| !named.is_empty()) {
                line.report(Problem::new("this call gives its arguments in two ways").at(&place, "").help(help));
            }
            value
        }
    };
    Some(ScriptStep::Call { tool: name?.value, arguments })
}

/// A value that keeps its type in JSON.
struct Scalar(Json);

impl FromValue for Scalar {
    fn from_value(value: Value, _: &Place) -> Result<Self, Box<Problem>> {
        let number = |number: Option<serde_json::Number>| {
            number
                .map(Json::Number)
                .ok_or_else(|| Box::new(Problem::new("JSON cannot hold this number").help("put it in quotes")))
        };
        Ok(Self(match value {
            Value::String(text) => text.into(),
            Value::Integer(whole) => number(serde_json::Number::from_i128(whole))?,
            Value::Float(fraction) => number(serde_json::Number::from_f64(fraction))?,
            Value::Bool(truth) => truth.into(),
            Value::Null => Json::Null,
        }))
    }
}
