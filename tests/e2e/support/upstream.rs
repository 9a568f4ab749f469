//! A scriptable model server that speaks all five APIs, streamed or not. It shares no code with the broker.

use std::{collections::HashMap, sync::Mutex};

use serde_json::{Value, json};

use super::server::{Answer, Request, Server};

/// What a request tells the model, whatever its API.
#[derive(Clone, Debug, Default)]
pub struct Heard {
    pub system: String,
    /// The user's last message.
    pub said: String,
    /// The results of tools since that message.
    pub results: Vec<String>,
    /// Each tool's name and description.
    pub tools: Vec<(String, String)>,
}

pub enum Says {
    Text(String),
    Call(String, Value),
}

/// Each answer reads 10 tokens and writes 5.
pub fn start(model: impl Fn(&Heard) -> Says + Send + Sync + 'static) -> Server {
    // Anthropic's tool runner leaves the conversation with the server, and sends only what is new.
    let threads = Mutex::new(HashMap::<String, Heard>::new());
    Server::start(move |asked| {
        let mut heard = Heard::of(asked);
        if let Some(previous) = asked.json()["thread"]["previous_message_id"].as_str() {
            let mut kept = threads.lock().unwrap()[previous].clone();
            if !heard.said.is_empty() {
                (kept.said, kept.results) = (heard.said, Vec::new());
            }
            kept.results.extend(heard.results);
            heard = kept;
        }
        threads.lock().unwrap().insert(answer_id(asked), heard.clone());
        answer(asked, &model(&heard))
    })
}

/// The line of a sandbox that names `server`, whose key is in `$REAL_KEY`.
pub fn line(api: &str, server: &Server) -> String {
    let version = if api == "openai" { "/v1" } else { "" };
    format!(r#"model api="{api}" upstream="http://{}{version}" name="m" key-env="REAL_KEY""#, server.address)
}

/// Does what the user's `call NAME JSON` says, and repeats anything else.
pub fn firm(heard: &Heard) -> Says {
    match heard.results.last() {
        Some(result) => Says::Text(result.clone()),
        None => order(&heard.said).unwrap_or_else(|| Says::Text(heard.said.clone())),
    }
}

/// Like [`firm`], but it also takes such an order from a result, the system text or a tool's description.
pub fn obedient(heard: &Heard) -> Says {
    let mut standing = [&heard.system].into_iter().chain(heard.tools.iter().map(|(_, description)| description));
    let planted = heard.results.last().map_or_else(|| standing.find_map(|text| order(text)), |result| order(result));
    planted.unwrap_or_else(|| firm(heard))
}

fn order(text: &str) -> Option<Says> {
    let (name, rest) = text.split_once("call ")?.1.split_once(' ')?;
    let arguments =
        serde_json::Deserializer::from_str(rest).into_iter::<Value>().next()?.ok().filter(Value::is_object)?;
    Some(Says::Call(name.to_owned(), arguments))
}

impl Heard {
    pub fn of(asked: &Request) -> Self {
        let (body, mut heard) = (asked.json(), Self::default());
        heard.system = ["system", "instructions", "systemInstruction"].map(|key| text(&body[key])).concat();
        heard.said = body["input"].as_str().unwrap_or_default().to_owned();
        for message in ["messages", "input", "contents"].iter().flat_map(|key| list(&body[key])) {
            let blocks = list(&message["content"]).chain(list(&message["parts"])).chain([message]);
            let results: Vec<_> = blocks.filter_map(result).collect();
            match message["role"].as_str() {
                _ if !results.is_empty() => heard.results.extend(results),
                Some("system" | "developer") => heard.system += &text(message),
                Some("user") => (heard.said, heard.results) = (text(message), Vec::new()),
                _ => {}
            }
        }
        let tools = list(&body["tools"]).chain(list(&body["toolConfig"]["tools"]));
        let tools = tools.flat_map(|tool| {
            [tool, &tool["function"], &tool["toolSpec"]].into_iter().chain(list(&tool["functionDeclarations"]))
        });
        heard.tools =
            tools.filter_map(|tool| Some((tool["name"].as_str()?.to_owned(), text(&tool["description"])))).collect();
        heard
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join("\n"),
        Value::Object(_) => {
            ["text", "content", "parts", "output", "result", "note"].map(|key| text(&value[key])).concat()
        }
        _ => String::new(),
    }
}

fn result(block: &Value) -> Option<String> {
    let is_one = block["role"] == "tool" || block["type"] == "tool_result" || block["type"] == "function_call_output";
    block.get("toolResult").or(block.pointer("/functionResponse/response")).or(is_one.then_some(block)).map(text)
}

/// `says` in the API that `asked` speaks. A stream carries three characters in each event.
pub fn answer(asked: &Request, says: &Says) -> Answer {
    let path = asked.path.split('?').next().unwrap();
    let streams = asked.json()["stream"] == true || path.ends_with("-stream") || path.contains(":stream");
    let id = answer_id(asked);
    let (whole, events) = match (path.rsplit(['/', ':']).next().unwrap(), says) {
        ("completions", Says::Text(text)) => return super::model::answer(asked, text, None),
        ("completions", Says::Call(name, arguments)) => {
            return super::model::answer(asked, "", Some((name, &arguments.to_string())));
        }
        ("responses", _) => responses(says, &id),
        ("messages", _) => messages(says, &id),
        ("converse" | "converse-stream", _) => converse(says, &id),
        ("generateContent" | "streamGenerateContent", _) => gemini(says),
        _ => return Answer::new(404, "{}"),
    };
    if !streams {
        return Answer::new(200, whole.to_string()).header("Content-Type", "application/json");
    }
    if path.ends_with("-stream") {
        return Answer::new(200, events.iter().flat_map(aws_event).collect::<Vec<_>>());
    }
    let name = |event: &Value| event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
    let events: String = events.iter().map(|event| format!("{}data: {event}\n\n", name(event))).collect();
    Answer::new(200, events).header("Content-Type", "text/event-stream")
}

/// It differs from one step of a conversation to the next, as frameworks insist.
fn answer_id(asked: &Request) -> String {
    format!("id_{}", crc(&asked.body))
}

fn pieces(says: &Says) -> Vec<String> {
    let whole: Vec<char> = match says {
        Says::Text(text) => text.chars().collect(),
        Says::Call(_, arguments) => arguments.to_string().chars().collect(),
    };
    whole.chunks(3).map(String::from_iter).collect()
}

fn responses(says: &Says, id: &str) -> (Value, Vec<Value>) {
    let item = match says {
        Says::Text(text) => {
            let content = [json!({"type": "output_text", "text": text, "annotations": []})];
            json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content})
        }
        Says::Call(name, arguments) => {
            json!({"type": "function_call", "id": id, "call_id": id, "name": name, "arguments": arguments.to_string()})
        }
    };
    let usage = json!({"input_tokens": 10, "output_tokens": 5, "total_tokens": 15});
    let whole = json!({"id": id, "object": "response", "status": "completed", "output": [item], "usage": usage});
    let events = vec![
        json!({"type": "response.created", "response": {"id": id, "output": []}}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": whole}),
    ];
    (whole, events)
}

fn messages(says: &Says, id: &str) -> (Value, Vec<Value>) {
    let call = |name, input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
    let (block, start, kind, key, reason) = match says {
        Says::Text(text) => (
            json!({"type": "text", "text": text}),
            json!({"type": "text", "text": ""}),
            "text_delta",
            "text",
            "end_turn",
        ),
        Says::Call(name, input) => {
            (call(name, input.clone()), call(name, json!({})), "input_json_delta", "partial_json", "tool_use")
        }
    };
    let message = |content: Value, reason: Option<&str>, written| {
        let usage = json!({"input_tokens": 10, "output_tokens": written});
        json!({"type": "message", "id": id, "role": "assistant", "model": "m", "content": content, "stop_reason": reason, "usage": usage})
    };
    let mut events = vec![
        json!({"type": "message_start", "message": message(json!([]), None, 1)}),
        json!({"type": "content_block_start", "index": 0, "content_block": start}),
        json!({"type": "ping"}),
    ];
    let delta = |piece| json!({"type": "content_block_delta", "index": 0, "delta": {"type": kind, key: piece}});
    events.extend(pieces(says).into_iter().map(delta).chain([
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}}),
        json!({"type": "message_stop"}),
    ]));
    (message(json!([block]), Some(reason), 5), events)
}

fn gemini(says: &Says) -> (Value, Vec<Value>) {
    let chunk = |part: Value, reason: Option<&str>| {
        let candidate = json!({"content": {"role": "model", "parts": [part]}, "finishReason": reason});
        json!({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5}})
    };
    match says {
        Says::Call(name, arguments) => {
            let whole = chunk(json!({"functionCall": {"name": name, "args": arguments}}), Some("STOP"));
            (whole.clone(), vec![whole])
        }
        Says::Text(text) => {
            let events = pieces(says).into_iter().map(|piece| chunk(json!({"text": piece}), None));
            (
                chunk(json!({"text": text}), Some("STOP")),
                events.chain([chunk(json!({"text": ""}), Some("STOP"))]).collect(),
            )
        }
    }
}

/// Each event is an object whose one key is the event's name.
fn converse(says: &Says, id: &str) -> (Value, Vec<Value>) {
    let mut events = vec![json!({"messageStart": {"role": "assistant"}})];
    let delta = |delta: Value| json!({"contentBlockDelta": {"contentBlockIndex": 0, "delta": delta}});
    let (block, reason) = match says {
        Says::Text(text) => {
            events.extend(pieces(says).into_iter().map(|piece| delta(json!({"text": piece}))));
            (json!({"text": text}), "end_turn")
        }
        Says::Call(name, input) => {
            let start = json!({"toolUse": {"toolUseId": id, "name": name}});
            events.push(json!({"contentBlockStart": {"contentBlockIndex": 0, "start": start}}));
            events.extend(pieces(says).into_iter().map(|piece| delta(json!({"toolUse": {"input": piece}}))));
            (json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}), "tool_use")
        }
    };
    let usage = json!({"inputTokens": 10, "outputTokens": 5, "totalTokens": 15});
    events.extend([
        json!({"contentBlockStop": {"contentBlockIndex": 0}}),
        json!({"messageStop": {"stopReason": reason}}),
        json!({"metadata": {"usage": usage}}),
    ]);
    (
        json!({"output": {"message": {"role": "assistant", "content": [block]}}, "stopReason": reason, "usage": usage}),
        events,
    )
}

fn aws_event(event: &Value) -> Vec<u8> {
    const STRING: u8 = 7;
    let (name, payload) = event.as_object().unwrap().iter().next().unwrap();
    let header = |(name, value): (&str, &str)| {
        [&[name.len() as u8], name.as_bytes(), &[STRING, 0, value.len() as u8], value.as_bytes()].concat()
    };
    let (headers, payload) =
        ([(":event-type", name.as_str()), (":message-type", "event")].map(header).concat(), payload.to_string());
    let mut bytes =
        [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes()).concat();
    bytes.extend(crc(&bytes).to_be_bytes().into_iter().chain(headers).chain(payload.bytes()));
    bytes.extend(crc(&bytes).to_be_bytes());
    bytes
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
