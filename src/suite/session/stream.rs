//! A chat completion that arrives as server-sent events.

use serde_json::{Value, json};

use super::protocol::{MAX_CALLS, parse};

pub fn is_stream(body: &[u8]) -> bool {
    let body = &body[body.iter().take(16).take_while(|byte| byte.is_ascii_whitespace()).count()..];
    ["data:", "event:", "id:", "retry:", ":"].iter().any(|field| body.starts_with(field.as_bytes()))
}

/// Whether `body` is a stream that has just said its last word.
pub fn is_done(body: &[u8]) -> bool {
    let tail = body[body.len().saturating_sub(32)..].trim_ascii_end();
    is_stream(body) && (tail.ends_with(b"\ndata: [DONE]") || tail.ends_with(b"\ndata:[DONE]"))
}

/// The message that the chunks add up to. The error completes "the agent's answer …".
pub fn message(body: &str) -> Result<Value, String> {
    let mut message = Message::default();
    let (mut data, mut finished) = (String::new(), false);
    for line in body.lines().chain([""]) {
        if let Some(part) = line.strip_prefix("data:") {
            data.extend([part, "\n"]);
        } else if line.strip_prefix("event:").is_some_and(|event| event.trim() == "error") {
            return Err("reports an error".into());
        } else if line.is_empty() {
            match std::mem::take(&mut data).trim() {
                "" => {}
                "[DONE]" => finished = true,
                chunk => {
                    let chunk = parse(chunk).map_err(|why| format!("is a stream with a chunk that {why}"))?;
                    let choice = &chunk["choices"][0];
                    if choice["finish_reason"] == "error" {
                        return Err("reports an error".into());
                    }
                    message.add(&choice["delta"])?;
                    finished |= choice["finish_reason"].as_str().is_some_and(|reason| !reason.is_empty());
                }
            }
        }
    }
    if finished { Ok(message.finish()) } else { Err("is a stream that was cut short".into()) }
}

#[derive(Default)]
struct Message {
    content: Option<String>,
    calls: Option<Vec<PartialCall>>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    name: String,
    arguments: String,
}

impl Message {
    fn add(&mut self, delta: &Value) -> Result<(), String> {
        for key in ["content", "refusal"] {
            match &delta[key] {
                Value::String(text) => self.content.get_or_insert_default().push_str(text),
                Value::Null => {}
                _ => return Err(format!("is a stream whose `{key}` is not a string")),
            }
        }
        let parts = match delta.get("tool_calls") {
            None => return Ok(()),
            Some(Value::Null) => &[][..],
            Some(parts) => parts.as_array().ok_or("has tool calls that are not a list")?,
        };
        let calls = self.calls.get_or_insert_default();
        for part in parts {
            let (index, function) = (part["index"].as_u64(), &part["function"]);
            let name = function["name"].as_str().unwrap_or_default();
            // Some servers give every call the same index, or none. A second name starts another call.
            let continued = calls.iter().rposition(|call| call.index == index);
            let position = continued.filter(|at| name.is_empty() || calls[*at].name.is_empty());
            let position = position.unwrap_or_else(|| {
                calls.push(PartialCall { index, ..PartialCall::default() });
                calls.len() - 1
            });
            if calls.len() > MAX_CALLS {
                return Err(format!("lists more than {MAX_CALLS} tool calls"));
            }
            calls[position].name.push_str(name);
            match &function["arguments"] {
                Value::String(text) => calls[position].arguments.push_str(text),
                Value::Null => {}
                whole => calls[position].arguments.push_str(&whole.to_string()),
            }
        }
        Ok(())
    }

    fn finish(self) -> Value {
        let mut message = json!({ "content": self.content });
        if let Some(calls) = self.calls {
            let whole = |call: PartialCall| json!({ "name": call.name, "arguments": call.arguments });
            message["tool_calls"] = calls.into_iter().map(whole).collect();
        }
        message
    }
}
