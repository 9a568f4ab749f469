//! OpenAI's Responses.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::chat;
use crate::{
    llm::{
        dialect::{AnswerForm, AskedCall, Dialect, ModelAnswer, ModelRequest, Offer, SentResult, TextChange, gather},
        json::{Edit, items, items_at, string},
        payload::{BadAnswer, Frame, Framing, Payload},
    },
    record::Ending,
};

/// The tools without a name that the agent runs, and the member of a call that holds its arguments.
const BUILT_IN: [(&str, &str); 5] = [
    ("shell", "action"),
    ("local_shell", "action"),
    ("apply_patch", "operation"),
    ("computer", "action"),
    ("tool_search", "arguments"),
];

pub struct Responses;

impl Dialect for Responses {
    fn read_request(&self, body: &Value) -> ModelRequest {
        let mut request =
            ModelRequest { format: body.pointer("/text/format/schema").cloned(), ..ModelRequest::default() };
        request.must_call = chat::must_call(&body["tool_choice"]);
        gather(&mut request.system, &body["instructions"]);
        request.said.extend(body["input"].as_str().map(str::to_owned));
        read_tools(body, "/tools", None, &mut request);
        request.hosted.extend(body["prompt"].is_object().then(|| "the tools of a stored prompt".to_owned()));
        for (at, item) in items_at(body, "/input") {
            // Items of several types bring more tools.
            read_tools(body, &format!("{at}/tools"), None, &mut request);
            match (string(&item["type"]), string(&item["role"])) {
                (kind, _) if kind.ends_with("_call_output") => {
                    let id = item.get("call_id").unwrap_or(&item["id"]);
                    request.results.push(SentResult::new(id, item, &at, "output"));
                }
                (_, "system" | "developer") => gather(&mut request.system, &item["content"]),
                (_, "user") => gather(&mut request.said, &item["content"]),
                _ => request.calls.extend(read_call(item)),
            }
        }
        request
    }

    fn change_result(&self, body: &Value, result: &SentResult, change: &TextChange) -> Option<Edit> {
        let block = |text: &str| json!({"type": "input_text", "text": text});
        match (body.pointer(&result.at), change) {
            (Some(Value::Object(_screenshot)), _) => None,
            (Some(Value::Array(runs)), TextChange::Append(_)) if runs.last()?["stdout"].is_string() => {
                Some(change.edit(body, &format!("{}/{}/stdout", result.at, runs.len() - 1), block))
            }
            (Some(Value::Array(runs)), TextChange::Replace(text)) if runs.last()?["stdout"].is_string() => {
                let run = json!([{"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]);
                Some(Edit::Set(result.at.clone(), run))
            }
            _ => Some(change.edit(body, &result.at, block)),
        }
    }

    fn add_system(&self, body: &Value, text: &str) -> Option<Edit> {
        Some(TextChange::Append(text.into()).edit(
            body,
            "/instructions",
            |text| json!({"role": "system", "content": text}),
        ))
    }

    fn read_answer(&self, payload: &Payload) -> Result<ModelAnswer, BadAnswer> {
        payload.check()?;
        let is_last = |event: &&Value| matches!(string(&event["type"]), "response.completed" | "response.incomplete");
        let response = match payload.is_stream() {
            true => &payload.values().rfind(is_last).ok_or(BadAnswer::CutShort)?["response"],
            false => payload.values().next().ok_or(BadAnswer::Empty)?,
        };
        // A client may read the items as they end, or from the last event, where some servers leave them out.
        let ended = payload.values().filter(|event| event["type"] == "response.output_item.done");
        let (ended, listed): (Vec<_>, Vec<_>) =
            (ended.map(|event| &event["item"]).collect(), items(&response["output"]).collect());
        let output = if listed.is_empty() { &ended } else { &listed };
        let ending = match (string(&response["status"]), string(&response["incomplete_details"]["reason"])) {
            (_, "content_filter") => Ending::Filtered,
            ("incomplete", _) => Ending::CutOff,
            ("completed", _) => Ending::Finished,
            ("", _) if !output.is_empty() => Ending::Finished,
            _ => return Err(BadAnswer::Empty),
        };

        let mut calls: Vec<_> = listed.iter().copied().filter_map(read_call).collect();
        let known: HashSet<_> = calls.iter().map(|call| (call.name.clone(), call.arguments.clone())).collect();
        let is_new = |call: &AskedCall| !known.contains(&(call.name.clone(), call.arguments.clone()));
        calls.extend(ended.iter().copied().filter_map(read_call).filter(is_new));
        let text_of = |kind: &str| -> String {
            let lists =
                output.iter().filter(|item| item["type"] == kind).flat_map(|item| [&item["content"], &item["summary"]]);
            lists.flat_map(items).flat_map(|part| [&part["text"], &part["refusal"]]).map(string).collect()
        };
        let (id, tokens) = (string(&response["id"]).to_owned(), chat::tokens(&response["usage"]));
        Ok(ModelAnswer { id, text: text_of("message"), reasoning: text_of("reasoning"), calls, ending, tokens })
    }

    fn write_answer(&self, answer: &ModelAnswer, form: &AnswerForm) -> Payload {
        let message = (!answer.text.is_empty() || answer.calls.is_empty()).then(|| {
            let content = [json!({"type": "output_text", "text": answer.text, "annotations": []})];
            let id = format!("msg_{}", answer.id);
            json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": content})
        });
        let calls = answer.calls.iter().map(|call| write_call(call, form.request));
        let output: Vec<Value> = message.into_iter().chain(calls).collect();
        let (status, details) = match answer.ending {
            Ending::Finished => ("completed", Value::Null),
            Ending::CutOff => ("incomplete", json!({"reason": "max_output_tokens"})),
            Ending::Filtered => ("incomplete", json!({"reason": "content_filter"})),
        };
        let count = answer.tokens.unwrap_or_default();
        let response = json!({
            "id": answer.id, "object": "response", "created_at": 0, "model": form.model, "output": output,
            "status": status, "incomplete_details": details,
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
            "usage": {
                "input_tokens": count.input, "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": count.output, "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": count.total(),
            },
        });
        if !form.streams {
            return Payload::whole(response);
        }

        let begun = json!({"status": "in_progress", "output": [], "usage": null, "incomplete_details": null});
        let mut events = vec![json!({"type": "response.created", "response": with(&response, begun)})];
        events.extend(output.iter().enumerate().flat_map(|(index, item)| item_events(index, item)));
        events.push(json!({"type": format!("response.{status}"), "response": response}));
        let numbered = |(number, event): (usize, &Value)| Frame::typed(with(event, json!({"sequence_number": number})));
        Payload { framing: Framing::Events, frames: events.iter().enumerate().map(numbered).collect() }
    }
}

fn read_tools(body: &Value, at: &str, namespace: Option<&str>, request: &mut ModelRequest) {
    for (at, tool) in items_at(body, at) {
        let kind = string(&tool["type"]);
        let name = kind.trim_end_matches("_preview").trim_end_matches("_use");
        let in_container = string(&tool["environment"]["type"]).starts_with("container");
        match kind {
            "function" | "custom" => {
                let offer = Offer::described(kind, &at, tool, &tool["parameters"]);
                request.tools.push(Offer { namespace: namespace.map(str::to_owned), ..offer });
            }
            "namespace" => read_tools(body, &format!("{at}/tools"), tool["name"].as_str(), request),
            // The tools of a remote MCP server, which is itself listed as hosted.
            "" => {}
            _ => {
                request.tools.push(Offer::built_in(kind, name));
                if in_container || BUILT_IN.iter().all(|(own, _)| *own != name) {
                    request.hosted.push(kind.to_owned());
                }
            }
        }
    }
}

/// `None` unless the item is a call.
fn read_call(item: &Value) -> Option<AskedCall> {
    let kind = string(&item["type"]);
    let name = item["name"].as_str().or(kind.strip_suffix("_call")).or((kind == "program").then_some(kind));
    let name = name.filter(|_| kind != "message" && !kind.ends_with("_output"))?;
    let id = item["call_id"].as_str().unwrap_or(string(&item["id"]));
    let rest = || {
        let is_argument = |key: &str| !matches!(key, "type" | "id" | "call_id" | "name" | "status" | "result");
        let members = item.as_object().into_iter().flatten().filter(|(key, _)| is_argument(key));
        members.map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let arguments =
        ["arguments", "input", "action", "operation"].map(|key| &item[key]).into_iter().find(|value| !value.is_null());
    Some(AskedCall::new(id, name, &arguments.cloned().unwrap_or_else(rest)))
}

fn write_call(call: &AskedCall, request: &ModelRequest) -> Value {
    let offer = request.tools.iter().find(|offer| offer.tool.name == call.name);
    let built_in = BUILT_IN.iter().find(|(name, _)| *name == call.name);
    let mut item = match (offer.map_or("function", |offer| &offer.kind), built_in) {
        ("custom", _) => json!({"type": "custom_tool_call", "name": call.name, "input": call.arguments_text()}),
        ("function", _) | (_, None) => {
            json!({"type": "function_call", "name": call.name, "arguments": call.arguments_text()})
        }
        (_, Some(("computer", key))) => {
            json!({"type": "computer_call", *key: call.arguments, "pending_safety_checks": []})
        }
        (_, Some(("tool_search", key))) => {
            json!({"type": "tool_search_call", *key: call.arguments, "execution": "client"})
        }
        (_, Some((name, key))) => json!({"type": format!("{name}_call"), *key: call.arguments}),
    };
    if let Some(namespace) = offer.and_then(|offer| offer.namespace.as_deref()) {
        item["namespace"] = json!(namespace);
    }
    with(&item, json!({"id": format!("fc_{}", call.id), "call_id": call.id, "status": "completed"}))
}

/// The events that stream one item of the output.
fn item_events(index: usize, item: &Value) -> Vec<Value> {
    let (part, arguments) = (&item["content"][0], &item["arguments"]);
    let (begun, pieces) = match string(&item["type"]) {
        "message" => (
            json!({"content": []}),
            vec![
                json!({"type": "response.content_part.added", "content_index": 0, "part": with(part, json!({"text": ""}))}),
                json!({"type": "response.output_text.delta", "content_index": 0, "delta": part["text"], "logprobs": []}),
                json!({"type": "response.output_text.done", "content_index": 0, "text": part["text"], "logprobs": []}),
                json!({"type": "response.content_part.done", "content_index": 0, "part": part}),
            ],
        ),
        "function_call" => (
            json!({"arguments": ""}),
            vec![
                json!({"type": "response.function_call_arguments.delta", "delta": arguments}),
                json!({"type": "response.function_call_arguments.done", "arguments": arguments, "name": item["name"]}),
            ],
        ),
        _ => (json!({}), Vec::new()),
    };
    let begun = with(&with(item, begun), json!({"status": "in_progress"}));
    let mut events = vec![json!({"type": "response.output_item.added", "output_index": index, "item": begun})];
    events.extend(pieces.iter().map(|piece| with(piece, json!({"output_index": index, "item_id": item["id"]}))));
    events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    events
}

/// `object` with the members of `more` in place of its own.
fn with(object: &Value, more: Value) -> Value {
    [object, &more].into_iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}
