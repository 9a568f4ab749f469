//! What the formats of HTTP agents share.

use serde_json::{Value, json};

use crate::{
    agent::{
        error::{MAX_REPORTED_CALLS, ReplyFlaw},
        transport::{AgentReply, Exchange},
    },
    record::{Source, ToolCall},
};

pub trait WireFormat: Send + Sync {
    /// The body of a request.
    fn request(&self, exchange: &Exchange) -> Value;

    /// Reads the body of a successful answer.
    fn reply(&self, body: &[u8]) -> Result<AgentReply, ReplyFlaw>;
}

/// JSON that does not report an error.
pub fn parse(body: &[u8]) -> Result<Value, ReplyFlaw> {
    let answer: Value = serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))?;
    if reports_error(&answer) { Err(ReplyFlaw::ReportsError) } else { Ok(answer) }
}

/// Whether `error` or `errors` holds anything but an empty value, in any letter case.
pub fn reports_error(answer: &Value) -> bool {
    let members = answer.as_object().into_iter().flatten();
    let mut errors = members.filter(|(name, _)| ["error", "errors"].iter().any(|it| name.eq_ignore_ascii_case(it)));
    errors.any(|(_, error)| match error {
        Value::Null => false,
        Value::Bool(failed) => *failed,
        Value::Number(code) => code.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
    })
}

/// The calls that an agent lists, in any framework's shape. `None` if it has no such list.
pub fn tool_calls(list: Option<&Value>) -> Result<Option<Vec<ToolCall>>, ReplyFlaw> {
    match list {
        None => Ok(None),
        Some(Value::Null) => Ok(Some(Vec::new())),
        Some(Value::Array(calls)) => reported(calls.iter().map(name_and_arguments)).map(Some),
        Some(_) => Err(ReplyFlaw::CallsNotAList),
    }
}

fn name_and_arguments(call: &Value) -> (String, Value) {
    let call = call.get("function").filter(|function| function.is_object()).unwrap_or(call);
    // LangChain says `args`, and Anthropic `input`.
    let arguments = match ["arguments", "args", "input"].into_iter().find_map(|key| call.get(key)) {
        Some(Value::String(text)) if text.trim().is_empty() => json!({}),
        Some(Value::String(text)) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
        other => other.cloned().unwrap_or_default(),
    };
    (call["name"].as_str().unwrap_or_default().to_owned(), arguments)
}

pub fn reported(calls: impl ExactSizeIterator<Item = (String, Value)>) -> Result<Vec<ToolCall>, ReplyFlaw> {
    if calls.len() > MAX_REPORTED_CALLS {
        return Err(ReplyFlaw::TooManyCalls);
    }
    let call = |(name, arguments): (String, Value)| match name.is_empty() {
        true => Err(ReplyFlaw::NamelessCall),
        false => Ok(ToolCall { name, arguments, source: Source::Agent, result: None }),
    };
    calls.map(call).collect()
}
