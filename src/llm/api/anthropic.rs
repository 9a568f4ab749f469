//! Anthropic's Messages.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::description::{Api, ApiService, OwnQuestion, Route};
use crate::{
    llm::{
        dialect::{
            AnswerForm, AskedCall, Dialect, ModelAnswer, ModelRequest, Offer, SentResult, TextChange, TokenCount,
            gather,
        },
        json::{Edit, items, items_at, string},
        payload::{BadAnswer, Frame, Framing, Payload},
    },
    record::Ending,
};

pub const API: Api = Api {
    name: "anthropic",
    url_variable: "ANTHROPIC_BASE_URL",
    needs_tls: false,
    key_variable: "ANTHROPIC_API_KEY",
    key_header: ("x-api-key", ""),
    headers: &["anthropic-version", "anthropic-beta"],
    own_headers: &[("anthropic-version", "2023-06-01")],
    home: r"api\.anthropic\.com",
    route: |path| match path {
        "v1/messages" => Some(Route::new(ApiService::Converse(&Messages))),
        "v1/messages/count_tokens" => Some(Route::new(ApiService::Count("input_tokens"))),
        _ => None,
    },
    serves: "v1/messages and v1/messages/count_tokens",
    list_models,
    ask,
    error: |_, message| json!({"type": "error", "error": {"type": "api_error", "message": message}}),
    filter_codes: &[],
    lasting_codes: &["authentication_error", "permission_error", "billing_error"],
};

/// How the types start of the tools that Anthropic defines and that reach nothing unless the agent runs them.
const BUILT_IN: [&str; 7] = ["bash_", "text_editor_", "computer_", "browser_", "memory_", "tool_search_", "wait_"];
/// The API wants a limit. This one leaves a judge room to think.
const JUDGE_TOKENS: u32 = 4096;

fn list_models(path: &str, models: &[&str]) -> Option<Value> {
    let describe = |name: &str| json!({"type": "model", "id": name, "display_name": name, "lifecycle": "active", "created_at": "1970-01-01T00:00:00Z"});
    match path.strip_prefix("v1/models")? {
        "" => {
            let data: Value = models.iter().copied().map(describe).collect();
            Some(json!({"data": data, "has_more": false, "first_id": models.first(), "last_id": models.last()}))
        }
        name => name.strip_prefix('/').map(describe),
    }
}

fn ask(&OwnQuestion { model, instructions, text, steady }: &OwnQuestion) -> (String, Value) {
    let messages = json!([{"role": "user", "content": text}]);
    let mut body = json!({"model": model, "max_tokens": JUDGE_TOKENS, "system": instructions, "messages": messages});
    if steady {
        body["temperature"] = json!(0);
    }
    ("v1/messages".into(), body)
}

struct Messages;

impl Dialect for Messages {
    fn read_request(&self, body: &Value) -> ModelRequest {
        let mut request = ModelRequest {
            must_call: matches!(string(&body["tool_choice"]["type"]), "any" | "tool"),
            inherits: body["thread"]["previous_message_id"].as_str().map(str::to_owned),
            format: body.pointer("/output_config/format/schema").or(body.pointer("/output_format/schema")).cloned(),
            ..ModelRequest::default()
        };
        gather(&mut request.system, &body["system"]);
        items_at(body, "/tools").for_each(|(at, tool)| read_tool(&at, tool, &mut request));
        request.hosted.extend(items(&body["mcp_servers"]).next().map(|_| "mcp_servers".to_owned()));
        for (at, message) in items_at(body, "/messages") {
            match string(&message["role"]) {
                "user" => gather(&mut request.said, &message["content"]),
                "system" => gather(&mut request.system, &message["content"]),
                _ => {}
            }
            for (at, block) in items_at(body, &format!("{at}/content")) {
                match string(&block["type"]) {
                    "tool_result" => {
                        request.results.push(SentResult::new(&block["tool_use_id"], block, &at, "content"))
                    }
                    "tool_addition" if block["tool"]["definition"].is_object() => {
                        read_tool(&format!("{at}/tool/definition"), &block["tool"]["definition"], &mut request);
                    }
                    _ => request.calls.extend(read_call(block)),
                }
            }
        }
        request
    }

    fn change_result(&self, body: &Value, result: &SentResult, change: &TextChange) -> Option<Edit> {
        Some(change.edit(body, &result.at, text_block))
    }

    /// A request that continues a thread may not repeat the system text.
    fn add_system(&self, body: &Value, text: &str) -> Option<Edit> {
        (body["thread"]["type"] != "continue")
            .then(|| TextChange::Append(text.into()).edit(body, "/system", text_block))
    }

    fn read_answer(&self, payload: &Payload) -> Result<ModelAnswer, BadAnswer> {
        payload.check()?;
        let message =
            if payload.is_stream() { join(payload)? } else { payload.values().next().cloned().unwrap_or_default() };
        let blocks = message["content"].as_array().ok_or(BadAnswer::Empty)?;
        let input = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        Ok(ModelAnswer {
            id: string(&message["id"]).to_owned(),
            text: blocks.iter().map(|block| string(&block["text"])).collect(),
            reasoning: blocks.iter().map(|block| string(&block["thinking"])).collect(),
            calls: blocks.iter().filter_map(read_call).collect(),
            ending: match string(&message["stop_reason"]) {
                "refusal" => Ending::Filtered,
                "max_tokens" | "model_context_window_exceeded" => Ending::CutOff,
                _ => Ending::Finished,
            },
            tokens: TokenCount::read(&message["usage"], &input, &["output_tokens"]),
        })
    }

    fn write_answer(&self, answer: &ModelAnswer, form: &AnswerForm) -> Payload {
        let text = (!answer.text.is_empty() || answer.calls.is_empty()).then(|| text_block(&answer.text));
        let call =
            |call: &AskedCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments});
        let blocks: Vec<Value> = text.into_iter().chain(answer.calls.iter().map(call)).collect();
        let reason = match answer.ending {
            Ending::Finished if answer.calls.is_empty() => "end_turn",
            Ending::Finished => "tool_use",
            Ending::CutOff => "max_tokens",
            Ending::Filtered => "refusal",
        };
        let count = answer.tokens.unwrap_or_default();
        let message = |content: &[Value], reason: Option<&str>, written: u64| {
            json!({
                "type": "message", "id": answer.id, "role": "assistant", "model": form.model, "content": content,
                "stop_reason": reason, "stop_sequence": null,
                "usage": {"input_tokens": count.input, "output_tokens": written},
            })
        };
        if !form.streams {
            return Payload::whole(message(&blocks, Some(reason), count.output));
        }

        let mut events = vec![json!({"type": "message_start", "message": message(&[], None, 0)})];
        for (index, mut block) in blocks.into_iter().enumerate() {
            let delta = match block.get_mut("input").map(|input| std::mem::replace(input, json!({}))) {
                Some(input) => json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                None => json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], json!(""))}),
            };
            events.extend([
                json!({"type": "content_block_start", "index": index, "content_block": block}),
                json!({"type": "content_block_delta", "index": index, "delta": delta}),
                json!({"type": "content_block_stop", "index": index}),
            ]);
        }
        let delta = json!({"stop_reason": reason, "stop_sequence": null});
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": count.output}}));
        events.push(json!({"type": "message_stop"}));
        Payload { framing: Framing::Events, frames: events.into_iter().map(Frame::typed).collect() }
    }
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn read_tool(at: &str, tool: &Value, request: &mut ModelRequest) {
    match tool["type"].as_str().unwrap_or("custom") {
        "custom" => request.tools.push(Offer::described("custom", at, tool, &tool["input_schema"])),
        kind => {
            request.tools.push(Offer::built_in(kind, tool["name"].as_str().unwrap_or(kind)));
            if !BUILT_IN.iter().any(|start| kind.starts_with(start)) {
                request.hosted.push(kind.to_owned());
            }
        }
    }
}

/// `None` unless the block is a call, of the agent's tool or of the provider's.
fn read_call(block: &Value) -> Option<AskedCall> {
    let call = || AskedCall::new(string(&block["id"]), string(&block["name"]), &block["input"]);
    string(&block["type"]).ends_with("tool_use").then(call)
}

/// The message that a stream spells.
fn join(payload: &Payload) -> Result<Value, BadAnswer> {
    let (mut message, mut usage) = (Map::new(), Map::new());
    let mut blocks: BTreeMap<Option<u64>, Map<String, Value>> = BTreeMap::new();
    let members = |object: &Value| object.as_object().cloned().unwrap_or_default().into_iter();
    let mut whole = false;
    for event in payload.values() {
        let index = event["index"].as_u64();
        match string(&event["type"]) {
            "message_start" => message.extend(members(&event["message"])),
            "message_delta" => message.extend(members(&event["delta"])),
            "message_stop" => whole = true,
            "content_block_start" => _ = blocks.insert(index, members(&event["content_block"]).collect()),
            "content_block_delta" => {
                let block = blocks.entry(index).or_default();
                for (from, to) in [("text", "text"), ("thinking", "thinking"), ("partial_json", "input")] {
                    match (string(&event["delta"][from]), block.get_mut(to)) {
                        ("", _) => {}
                        (piece, Some(Value::String(text))) => *text += piece,
                        (piece, _) => _ = block.insert(to.to_owned(), piece.into()),
                    }
                }
            }
            _ => {}
        }
        usage.extend(
            [&event["message"]["usage"], &event["usage"]].into_iter().flat_map(members).filter(|(_, n)| n.is_u64()),
        );
    }
    let mut content = items(message.get("content").unwrap_or(&Value::Null)).cloned().collect::<Vec<_>>();
    content.extend(blocks.into_values().map(Value::Object));
    message.extend([("content".to_owned(), content.into()), ("usage".to_owned(), usage.into())]);
    if whole { Ok(message.into()) } else { Err(BadAnswer::CutShort) }
}
