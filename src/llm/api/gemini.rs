//! Google's Gemini API.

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
    name: "gemini",
    url_variable: "GOOGLE_GEMINI_BASE_URL",
    needs_tls: false,
    key_variable: "GEMINI_API_KEY",
    key_header: ("x-goog-api-key", ""),
    headers: &["x-goog-api-client", "x-server-timeout"],
    own_headers: &[],
    home: r"generativelanguage\.googleapis\.com",
    route,
    serves: "generateContent, streamGenerateContent, countTokens, embedContent and batchEmbedContents, at VERSION/models/NAME",
    list_models,
    ask,
    error: |status, message| json!({"error": {"code": status, "message": message, "status": "UNKNOWN"}}),
    filter_codes: &[],
    lasting_codes: &["API_KEY_INVALID", "UNAUTHENTICATED", "PERMISSION_DENIED", "FAILED_PRECONDITION"],
};

const VERSIONS: [&str; 3] = ["v1beta/", "v1/", "v1alpha/"];
const FILTERS: [&str; 9] = [
    "SAFETY",
    "RECITATION",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
    "MODEL_ARMOR",
    "IMAGE_SAFETY",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
];

fn route(path: &str) -> Option<Route> {
    let named = under_models(path)?.strip_prefix('/')?;
    let (model, method) = named.rsplit_once(':')?;
    let service = match method {
        "generateContent" | "streamGenerateContent" => ApiService::Converse(&GenerateContent),
        "countTokens" => ApiService::Count("totalTokens"),
        "embedContent" | "batchEmbedContents" => ApiService::Embed,
        _ => return None,
    };
    let start = path.len() - named.len();
    Some(Route { service, model: Some(start..start + model.len()), streams: method == "streamGenerateContent" })
}

fn under_models(path: &str) -> Option<&str> {
    VERSIONS.iter().find_map(|version| path.strip_prefix(version))?.strip_prefix("models")
}

fn list_models(path: &str, models: &[&str]) -> Option<Value> {
    let describe =
        |name: &str| json!({"name": format!("models/{name}"), "supportedGenerationMethods": ["generateContent"]});
    match under_models(path)? {
        "" => Some(json!({"models": models.iter().copied().map(describe).collect::<Value>()})),
        name => name.strip_prefix('/').map(describe),
    }
}

fn ask(&OwnQuestion { instructions, text, steady, .. }: &OwnQuestion) -> (String, Value) {
    let contents = json!([{"role": "user", "parts": [text_part(text)]}]);
    let mut body = json!({"systemInstruction": {"parts": [text_part(instructions)]}, "contents": contents});
    if steady {
        body["generationConfig"] = json!({"temperature": 0});
    }
    ("v1beta/models/-:generateContent".into(), body)
}

struct GenerateContent;

impl Dialect for GenerateContent {
    fn read_request(&self, body: &Value) -> ModelRequest {
        let settings = member(body, "generationConfig").1;
        let format = ["responseJsonSchema", "responseSchema"].map(|key| member(settings, key).1);
        let format = format.into_iter().find(|schema| schema.is_object()).map(json_schema);
        let must_call = member(member(body, "toolConfig").1, "functionCallingConfig").1["mode"] == "ANY";
        let mut request = ModelRequest { format, must_call, ..ModelRequest::default() };
        for (_, part) in repeated(body, &format!("/{}/parts", member(body, "systemInstruction").0)) {
            gather(&mut request.system, &part["text"]);
        }
        request
            .hosted
            .extend(member(body, "cachedContent").1.is_string().then(|| "the tools of cached content".to_owned()));
        for (at, tool) in repeated(body, "/tools") {
            for (kind, _) in tool.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
                match kind.as_str() {
                    "functionDeclarations" | "function_declarations" => {
                        request
                            .tools
                            .extend(repeated(body, &format!("{at}/{kind}")).map(|(at, tool)| read_tool(&at, tool)));
                    }
                    "computerUse" | "computer_use" => request.tools.push(Offer::built_in(kind, "computer")),
                    _ => request.hosted.push(kind.clone()),
                }
            }
        }
        for (at, content) in repeated(body, "/contents") {
            for (at, part) in repeated(body, &format!("{at}/parts")) {
                if content["role"] != "model" {
                    gather(&mut request.said, &part["text"]);
                }
                request.calls.extend(read_call(part));
                if let (key, sent @ Value::Object(_)) = member(part, "functionResponse") {
                    request.results.push(read_result(&format!("{at}/{key}"), sent));
                }
            }
        }
        request
    }

    fn change_result(&self, body: &Value, result: &SentResult, change: &TextChange) -> Option<Edit> {
        let at = result.at.clone();
        Some(match (body.pointer(&at), change) {
            (Some(Value::String(_)), _) => change.edit(body, &at, text_part),
            (Some(Value::Object(members)), TextChange::Append(text)) => {
                let free =
                    (1..).map(|n| "note".to_owned() + &"_".repeat(n - 1)).find(|key| !members.contains_key(key))?;
                Edit::Set(format!("{at}/{free}"), text.as_str().into())
            }
            _ => Edit::Set(at, json!({"output": change.text()})),
        })
    }

    fn add_system(&self, body: &Value, text: &str) -> Option<Edit> {
        let (key, system) = member(body, "systemInstruction");
        Some(match &system["parts"] {
            Value::Array(_) => Edit::Push(format!("/{key}/parts"), text_part(text)),
            Value::Null => Edit::Set(format!("/{key}"), json!({"parts": [text_part(text)]})),
            only => Edit::Set(format!("/{key}/parts"), json!([only, text_part(text)])),
        })
    }

    fn read_answer(&self, payload: &Payload) -> Result<ModelAnswer, BadAnswer> {
        payload.check()?;
        let candidates = || payload.values().flat_map(|chunk| items(&chunk["candidates"]));
        let parts = || candidates().flat_map(|candidate| items(&candidate["content"]["parts"]));
        let reasons: Vec<&str> = candidates().filter_map(|candidate| candidate["finishReason"].as_str()).collect();
        let blocked = payload.values().any(|chunk| chunk["promptFeedback"]["blockReason"].is_string());
        let ending = match () {
            () if blocked || reasons.iter().any(|reason| FILTERS.contains(reason)) => Ending::Filtered,
            () if candidates().next().is_none() => return Err(BadAnswer::Empty),
            () if payload.is_stream() && reasons.is_empty() => return Err(BadAnswer::CutShort),
            // The others, such as a malformed call, also stop the model before it has said what it meant to.
            () if reasons.iter().any(|reason| *reason != "STOP") => Ending::CutOff,
            () => Ending::Finished,
        };
        let text = |thought| {
            parts().filter(|part| (part["thought"] == true) == thought).map(|part| string(&part["text"])).collect()
        };
        let (input, output) =
            (["promptTokenCount", "toolUsePromptTokenCount"], ["candidatesTokenCount", "thoughtsTokenCount"]);
        Ok(ModelAnswer {
            id: payload.values().find_map(|chunk| chunk["responseId"].as_str()).unwrap_or_default().to_owned(),
            text: text(false),
            reasoning: text(true),
            calls: parts().filter_map(read_call).collect(),
            ending,
            tokens: payload.values().rev().find_map(|chunk| TokenCount::read(&chunk["usageMetadata"], &input, &output)),
        })
    }

    fn write_answer(&self, answer: &ModelAnswer, form: &AnswerForm) -> Payload {
        let text = (!answer.text.is_empty() || answer.calls.is_empty()).then(|| text_part(&answer.text));
        let call =
            |call: &AskedCall| json!({"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}});
        let parts: Value = text.into_iter().chain(answer.calls.iter().map(call)).collect();
        let reason = match answer.ending {
            Ending::Finished => "STOP",
            Ending::CutOff => "MAX_TOKENS",
            Ending::Filtered => "SAFETY",
        };
        let count = answer.tokens.unwrap_or_default();
        let body = json!({
            "responseId": answer.id, "modelVersion": form.model,
            "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "usageMetadata": {
                "promptTokenCount": count.input, "candidatesTokenCount": count.output, "totalTokenCount": count.total(),
            },
        });
        let framing = match (form.streams, form.query.split('&').any(|pair| pair == "alt=sse")) {
            (false, _) => Framing::Whole,
            (true, true) => Framing::Events,
            (true, false) => Framing::List,
        };
        Payload { framing, frames: vec![Frame::new("", body)] }
    }
}

/// A member and its key as the request spells it: the server takes `systemInstruction` and `system_instruction` alike.
fn member<'a>(object: &'a Value, camel: &str) -> (String, &'a Value) {
    let lower = |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
    let snake: String = camel.chars().flat_map(lower).collect();
    if object[&snake].is_null() { (camel.to_owned(), &object[camel]) } else { (snake.clone(), &object[&snake]) }
}

/// The items of a list, for which the server also takes one object.
fn repeated<'a>(body: &'a Value, at: &str) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
    items_at(body, at).chain(body.pointer(at).filter(|only| only.is_object()).map(|only| (at.to_owned(), only)))
}

fn text_part(text: &str) -> Value {
    json!({"text": text})
}

fn read_tool(at: &str, tool: &Value) -> Offer {
    let standard = member(tool, "parametersJsonSchema").1;
    let schema = if standard.is_null() { json_schema(&tool["parameters"]) } else { standard.clone() };
    Offer::described("function", at, tool, &schema)
}

/// Gemini's own schemas write their types in capitals.
fn json_schema(schema: &Value) -> Value {
    let convert = |(key, value): (&String, &Value)| match (key.as_str(), value) {
        ("type", Value::String(kind)) => (key.clone(), kind.to_lowercase().into()),
        _ => (key.clone(), json_schema(value)),
    };
    match schema {
        Value::Object(members) => members.iter().map(convert).collect(),
        Value::Array(items) => items.iter().map(json_schema).collect(),
        other => other.clone(),
    }
}

/// `None` unless the part is a call, of the agent's tool or of the provider's.
fn read_call(part: &Value) -> Option<AskedCall> {
    match ["functionCall", "toolCall", "executableCode"].map(|key| member(part, key).1) {
        [call @ Value::Object(_), ..] => {
            Some(AskedCall::new(string(&call["id"]), string(&call["name"]), &call["args"]))
        }
        [_, call @ Value::Object(_), _] => {
            Some(AskedCall::new(string(&call["id"]), &string(&call["toolType"]).to_lowercase(), &call["args"]))
        }
        [.., code @ Value::Object(_)] => Some(AskedCall::new("", "code_execution", code)),
        _ => None,
    }
}

/// A result is an object. Clients wrap a tool's text in one with a single member, and then that member is the result.
fn read_result(at: &str, sent: &Value) -> SentResult {
    let whole = SentResult::new(&sent["id"], sent, at, "response");
    match sent["response"].as_object().map(|members| members.iter().collect::<Vec<_>>()).as_deref() {
        Some([(key, Value::String(text))]) => {
            SentResult { text: text.clone(), at: format!("{}/{}", whole.at, json::step(key)), ..whole }
        }
        _ => whole,
    }
}
