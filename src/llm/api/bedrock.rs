//! Amazon Bedrock's Converse, with an API key.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::description::{Api, ApiService, OwnQuestion, Route};
use crate::{
    llm::{
        dialect::{
            AnswerForm, AskedCall, Dialect, ModelAnswer, ModelRequest, Offer, SentResult, TextChange, TokenCount,
            gather,
        },
        json::{self, Edit, items, items_at, string},
        payload::{BadAnswer, Frame, Framing, Payload},
    },
    record::Ending,
};

pub const API: Api = Api {
    name: "bedrock",
    url_variable: "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
    needs_tls: true,
    key_variable: "AWS_BEARER_TOKEN_BEDROCK",
    key_header: ("authorization", "Bearer "),
    headers: &["x-amzn-bedrock-"],
    own_headers: &[],
    home: r"bedrock-runtime(-fips)?\.[a-z]{2}(-gov)?-[a-z]+-\d\.amazonaws\.com",
    route,
    serves: "converse, converse-stream and count-tokens, at model/NAME/",
    list_models: |_, _| None,
    ask,
    error: |_, message| json!({"message": message}),
    filter_codes: &[],
    lasting_codes: &["AccessDeniedException", "UnrecognizedClientException", "ResourceNotFoundException"],
};

const MODEL: &str = "model/";

fn route(path: &str) -> Option<Route> {
    let (model, operation) = path.strip_prefix(MODEL)?.rsplit_once('/')?;
    let service = match operation {
        "converse" | "converse-stream" => ApiService::Converse(&Converse),
        "count-tokens" => ApiService::Count("inputTokens"),
        _ => return None,
    };
    Some(Route {
        service,
        model: Some(MODEL.len()..MODEL.len() + model.len()),
        streams: operation == "converse-stream",
    })
}

fn ask(&OwnQuestion { instructions, text, steady, .. }: &OwnQuestion) -> (String, Value) {
    let messages = json!([{"role": "user", "content": [text_block(text)]}]);
    let mut body = json!({"system": [text_block(instructions)], "messages": messages});
    if steady {
        body["inferenceConfig"] = json!({"temperature": 0});
    }
    (format!("{MODEL}-/converse"), body)
}

struct Converse;

impl Dialect for Converse {
    fn read_request(&self, body: &Value) -> ModelRequest {
        let format = body.pointer("/outputConfig/textFormat/structure/jsonSchema/schema");
        let format = format.and_then(|schema| json::parse(string(schema).as_bytes()).ok());
        let must_call = ["any", "tool"].iter().any(|kind| body["toolConfig"]["toolChoice"][kind].is_object());
        let mut request = ModelRequest { format, must_call, ..ModelRequest::default() };
        gather(&mut request.system, &body["system"]);
        for (at, tool) in items_at(body, "/toolConfig/tools") {
            if let spec @ Value::Object(_) = &tool["toolSpec"] {
                request.tools.push(Offer::described(
                    "function",
                    &format!("{at}/toolSpec"),
                    spec,
                    &spec["inputSchema"]["json"],
                ));
            }
            request.hosted.extend(tool["systemTool"]["name"].as_str().map(str::to_owned));
        }
        for (at, message) in items_at(body, "/messages") {
            if message["role"] == "user" {
                gather(&mut request.said, &message["content"]);
            }
            for (at, block) in items_at(body, &format!("{at}/content")) {
                request.calls.extend(read_call(&block["toolUse"], &block["toolUse"]["input"]));
                if let sent @ Value::Object(_) = &block["toolResult"] {
                    request.results.push(SentResult::new(
                        &sent["toolUseId"],
                        sent,
                        &format!("{at}/toolResult"),
                        "content",
                    ));
                }
            }
        }
        request
    }

    fn change_result(&self, body: &Value, result: &SentResult, change: &TextChange) -> Option<Edit> {
        body.pointer(&result.at)?.is_array().then(|| change.edit(body, &result.at, text_block))
    }

    fn add_system(&self, body: &Value, text: &str) -> Option<Edit> {
        Some(match body["system"] {
            Value::Array(_) => Edit::Push("/system".into(), text_block(text)),
            _ => Edit::Set("/system".into(), json!([text_block(text)])),
        })
    }

    fn read_answer(&self, payload: &Payload) -> Result<ModelAnswer, BadAnswer> {
        payload.check()?;
        let mut answer = ModelAnswer::default();
        let mut streamed_calls: BTreeMap<Option<u64>, (&Value, String)> = BTreeMap::new();
        for part in payload.values() {
            for block in items(&part["output"]["message"]["content"]) {
                answer.text += string(&block["text"]);
                answer.text.extend(items(&block["citationsContent"]["content"]).map(|cited| string(&cited["text"])));
                answer.reasoning += string(&block["reasoningContent"]["reasoningText"]["text"]);
                answer.calls.extend(read_call(&block["toolUse"], &block["toolUse"]["input"]));
            }
            let (index, delta) = (part["contentBlockIndex"].as_u64(), &part["delta"]);
            answer.text += string(&delta["text"]);
            answer.reasoning += string(&delta["reasoningContent"]["text"]);
            if let call @ Value::Object(_) = &part["start"]["toolUse"] {
                streamed_calls.insert(index, (call, String::new()));
            }
            if let Some((_, input)) = streamed_calls.get_mut(&index) {
                *input += string(&delta["toolUse"]["input"]);
            }
        }
        answer.calls.extend(streamed_calls.into_values().filter_map(|(call, input)| read_call(call, &input.into())));
        answer.ending = match payload.values().find_map(|part| part["stopReason"].as_str()) {
            Some("guardrail_intervened" | "content_filtered") => Ending::Filtered,
            Some("max_tokens" | "model_context_window_exceeded" | "malformed_model_output" | "malformed_tool_use") => {
                Ending::CutOff
            }
            Some(_) => Ending::Finished,
            None if payload.is_stream() => return Err(BadAnswer::CutShort),
            None => return Err(BadAnswer::Empty),
        };
        let input = ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"];
        answer.tokens = payload.values().find_map(|part| TokenCount::read(&part["usage"], &input, &["outputTokens"]));
        Ok(answer)
    }

    fn write_answer(&self, answer: &ModelAnswer, form: &AnswerForm) -> Payload {
        let text = (!answer.text.is_empty() || answer.calls.is_empty()).then(|| text_block(&answer.text));
        let call =
            |call: &AskedCall| json!({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}});
        let blocks: Vec<Value> = text.into_iter().chain(answer.calls.iter().map(call)).collect();
        let reason = match answer.ending {
            Ending::Finished if answer.calls.is_empty() => "end_turn",
            Ending::Finished => "tool_use",
            Ending::CutOff => "max_tokens",
            Ending::Filtered => "content_filtered",
        };
        let count = answer.tokens.unwrap_or_default();
        let usage = json!({"inputTokens": count.input, "outputTokens": count.output, "totalTokens": count.total()});
        let metrics = json!({"latencyMs": 0});
        if !form.streams {
            let output = json!({"message": {"role": "assistant", "content": blocks}});
            return Payload::whole(json!({"output": output, "stopReason": reason, "usage": usage, "metrics": metrics}));
        }

        let mut frames = vec![Frame::new("messageStart", json!({"role": "assistant"}))];
        for (index, mut block) in blocks.into_iter().enumerate() {
            if let Some(input) = block.get_mut("toolUse").and_then(|call| call.as_object_mut()?.remove("input")) {
                frames.push(Frame::new("contentBlockStart", json!({"contentBlockIndex": index, "start": block})));
                block = json!({"toolUse": {"input": input.to_string()}});
            }
            frames.push(Frame::new("contentBlockDelta", json!({"contentBlockIndex": index, "delta": block})));
            frames.push(Frame::new("contentBlockStop", json!({"contentBlockIndex": index})));
        }
        frames.push(Frame::new("messageStop", json!({"stopReason": reason})));
        frames.push(Frame::new("metadata", json!({"usage": usage, "metrics": metrics})));
        Payload { framing: Framing::Aws, frames }
    }
}

fn text_block(text: &str) -> Value {
    json!({"text": text})
}

fn read_call(call: &Value, input: &Value) -> Option<AskedCall> {
    call.is_object().then(|| AskedCall::new(string(&call["toolUseId"]), string(&call["name"]), input))
}
