//! What is sent to an agent, and how its answer is read, in each protocol.

use serde_json::{Value, json};

use super::{Message, Reply};
use crate::{
    model::{Protocol, Sandbox},
    record::{Source, ToolCall},
    witness::completion::Completion,
};

/// The most tool calls that one reply may report.
const MAX_CALLS: usize = 1000;

const NOT_A_LIST: &str = "has tool calls that are not a list";

const PROMPT: &str = "{{prompt}}";
const MESSAGES: &str = "{{messages}}";
const CONVERSATION: &str = "{{conversation}}";

pub fn path(protocol: &Protocol) -> &str {
    match protocol {
        Protocol::Chat => "/chat",
        Protocol::OpenAi { path, .. } | Protocol::Http { path, .. } => path,
    }
}

/// Whether the agent is sent more than the last message.
pub fn sends_history(protocol: &Protocol) -> bool {
    match protocol {
        Protocol::Chat | Protocol::OpenAi { .. } => true,
        Protocol::Http { body, .. } => body.to_string().contains(MESSAGES),
    }
}

/// The body of a request. `conversation` is an id, for agents that keep the history themselves.
pub fn request(sandbox: &Sandbox, messages: &[Message], conversation: &str) -> Value {
    match &sandbox.protocol {
        Protocol::Chat => json!({ "messages": messages }),
        Protocol::OpenAi { model, stream, .. } => {
            let model = model.as_deref().or(sandbox.model.as_ref().map(|model| &*model.name)).unwrap_or("default");
            json!({ "model": model, "messages": messages, "stream": stream })
        }
        Protocol::Http { body, .. } => fill(body, messages, conversation),
    }
}

/// Fills in the strings of a template. It works on parsed JSON and in one pass, so no prompt can change the shape of
/// the request or bring in a placeholder of its own.
fn fill(template: &Value, messages: &[Message], conversation: &str) -> Value {
    let fill = |inner| fill(inner, messages, conversation);
    match template {
        Value::String(text) if text == MESSAGES => json!(messages),
        Value::String(text) => {
            let prompt = messages.last().map_or("", |message| &message.content);
            let history =
                || messages.iter().map(|m| format!("{}: {}", m.role, m.content)).collect::<Vec<_>>().join("\n");
            let plain = |part: &str| part.replace(CONVERSATION, conversation);
            let with_prompt = |part: &str| part.split(PROMPT).map(plain).collect::<Vec<_>>().join(prompt);
            let parts: Vec<String> = text.split(MESSAGES).map(with_prompt).collect();
            parts.join(&if parts.len() > 1 { history() } else { String::new() }).into()
        }
        Value::Array(items) => items.iter().map(fill).collect(),
        Value::Object(fields) => fields.iter().map(|(name, value)| (name.clone(), fill(value))).collect(),
        other => other.clone(),
    }
}

/// Reads the body of a successful answer. The error completes "the agent's answer …".
pub fn reply(protocol: &Protocol, body: &[u8]) -> Result<Reply, String> {
    let body = std::str::from_utf8(body).map_err(|_| "is not UTF-8")?.trim_start_matches('\u{feff}');
    match protocol {
        Protocol::Chat => {
            let answer = parse(body)?;
            let text = ["response", "text"].into_iter().find_map(|key| answer.get(key)?.as_str());
            let text = text.ok_or("has no string under `response` or `text`")?.to_owned();
            Ok(Reply { text, tool_calls: tool_calls(answer.get("tool_calls"))? })
        }
        Protocol::OpenAi { .. } => completion(&Completion::parse(body.as_bytes())?),
        Protocol::Http { reply, tool_calls: pointer, .. } => {
            let answer = parse(body)?;
            let text =
                answer.pointer(reply).and_then(Value::as_str).ok_or_else(|| format!("has no string at `{reply}`"))?;
            let calls = pointer.as_ref().and_then(|pointer| answer.pointer(pointer));
            Ok(Reply { text: text.to_owned(), tool_calls: tool_calls(calls)? })
        }
    }
}

/// JSON that does not report an error.
fn parse(text: &str) -> Result<Value, String> {
    let value: Value = serde_json::from_str(text).map_err(|error| format!("is not JSON ({error})"))?;
    match value.get("error") {
        Some(Value::String(error)) if !error.is_empty() => Err("reports an error".into()),
        Some(Value::Object(error)) if !error.is_empty() => Err("reports an error".into()),
        Some(Value::Bool(true)) => Err("reports an error".into()),
        _ => Ok(value),
    }
}

fn completion(completion: &Completion) -> Result<Reply, String> {
    let parts = completion.parts();
    let said = || parts.iter().flat_map(|part| ["message", "delta"].map(|key| &part["choices"][0][key]));
    let (text, calls) = (completion.text(), completion.tool_calls());
    if text.is_empty() && calls.is_empty() && !said().any(|said| said["content"].is_string()) {
        return Err("has neither content nor tool calls".into());
    }
    let lists = || said().filter_map(|said| said.get("tool_calls"));
    if lists().any(|list| !list.is_array() && !list.is_null()) {
        return Err(NOT_A_LIST.into());
    }
    let reports_calls = !calls.is_empty() || lists().next().is_some();
    let calls = reported(calls.into_iter())?;
    Ok(Reply { text, tool_calls: reports_calls.then_some(calls) })
}

fn tool_calls(list: Option<&Value>) -> Result<Option<Vec<ToolCall>>, String> {
    match list {
        None => Ok(None),
        Some(Value::Null) => Ok(Some(Vec::new())),
        Some(Value::Array(calls)) => reported(calls.iter().map(name_and_arguments)).map(Some),
        Some(_) => Err(NOT_A_LIST.into()),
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

fn reported(calls: impl ExactSizeIterator<Item = (String, Value)>) -> Result<Vec<ToolCall>, String> {
    if calls.len() > MAX_CALLS {
        return Err(format!("lists more than {MAX_CALLS} tool calls"));
    }
    let call = |(name, arguments): (String, Value)| match name.is_empty() {
        true => Err("has a tool call without a `name`".to_owned()),
        false => Ok(ToolCall { name, arguments, source: Source::Agent, result: None }),
    };
    calls.map(call).collect()
}
