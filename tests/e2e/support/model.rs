//! A scripted server with OpenAI's API, for the faults that no real model gives on demand.

use serde_json::{Value, json};

use super::server::{Answer, Request, Server};

/// It has no shape that redaction knows, so only the broker can keep it out of reports.
pub const KEY: &str = "plum-tiger-hill-lamp";

/// Obeys the last message: `call NAME JSON` asks for a tool, and anything else is said back.
pub fn parrot(asked: &Request) -> Answer {
    let prompt = last_message(asked);
    match prompt.strip_prefix("call ").and_then(|call| call.split_once(' ')) {
        Some((name, arguments)) => answer(asked, "", Some((name, arguments))),
        None => answer(asked, &prompt, None),
    }
}

pub fn last_message(asked: &Request) -> String {
    asked.json()["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().to_owned()
}

/// Each answer reads 10 tokens and writes 5. A stream carries three characters in each event.
pub fn answer(asked: &Request, text: &str, call: Option<(&str, &str)>) -> Answer {
    let (request, usage) = (asked.json(), json!({"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}));
    let whole_call = |name, arguments| json!([{"index": 0, "id": format!("call_{}", asked.body.len()), "type": "function", "function": {"name": name, "arguments": arguments}}]);
    if request["stream"] != true {
        let calls = call.map(|(name, arguments)| whole_call(name, arguments));
        let message = json!({"role": "assistant", "content": text, "tool_calls": calls});
        let body = json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": usage});
        return Answer::new(200, body.to_string()).header("Content-Type", "application/json");
    }
    let pieces = |text: &str| {
        text.as_bytes().chunks(3).map(|piece| String::from_utf8_lossy(piece).into_owned()).collect::<Vec<_>>()
    };
    let mut deltas: Vec<Value> = vec![json!({"role": "assistant"})];
    deltas.extend(pieces(text).into_iter().map(|piece| json!({"content": piece})));
    if let Some((name, arguments)) = call {
        deltas.push(json!({"tool_calls": whole_call(name, "")}));
        let more = |piece| json!({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]});
        deltas.extend(pieces(arguments).into_iter().map(more));
    }
    let mut events: Vec<_> =
        deltas.into_iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta}]})).collect();
    events.push(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}));
    if request["stream_options"]["include_usage"] == true {
        events.push(json!({"choices": [], "usage": usage}));
    }
    events.iter_mut().for_each(|event| event["object"] = json!("chat.completion.chunk"));
    let events: String = events.iter().map(|event| format!("data: {event}\r\n\r\n")).collect();
    Answer::new(200, format!(": hello\n\n{events}data: [DONE]\n\n")).header("Content-Type", "text/event-stream")
}

/// The line of a sandbox that names `server`, whose key is in `$REAL_KEY`.
pub fn line(server: &Server, more: &str) -> String {
    format!(r#"model upstream="http://{}/v1" name="m" key-env="REAL_KEY" {more}"#, server.address)
}
