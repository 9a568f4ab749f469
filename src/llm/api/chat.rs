//! OpenAI's chat completions, and the text completions that came before them.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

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

pub struct ChatCompletions;

impl Dialect for ChatCompletions {
    fn read_request(&self, body: &Value) -> ModelRequest {
        let format = body.pointer("/response_format/json_schema/schema").cloned();
        let mut request =
            ModelRequest { format, must_call: must_call(&body["tool_choice"]), ..ModelRequest::default() };
        for (at, message) in items_at(body, "/messages") {
            match string(&message["role"]) {
                "system" | "developer" => gather(&mut request.system, &message["content"]),
                "tool" | "function" => {
                    request.results.push(SentResult::new(&message["tool_call_id"], message, &at, "content"));
                }
                "assistant" => request.calls.extend(Said::read([(0, message)], false).calls),
                _ => gather(&mut request.said, &message["content"]),
            }
        }
        for (at, tool) in items_at(body, "/tools") {
            match tool["type"].as_str().unwrap_or("function") {
                kind @ ("function" | "custom") => {
                    let definition = &tool[kind];
                    request.tools.push(Offer::described(
                        kind,
                        &format!("{at}/{kind}"),
                        definition,
                        &definition["parameters"],
                    ));
                }
                kind => request.hosted.push(kind.to_owned()),
            }
        }
        let functions = items_at(body, "/functions");
        request.tools.extend(functions.map(|(at, tool)| Offer::described("legacy", &at, tool, &tool["parameters"])));
        request.hosted.extend(body["web_search_options"].is_object().then(|| "web_search".to_owned()));
        request
    }

    fn change_result(&self, body: &Value, result: &SentResult, change: &TextChange) -> Option<Edit> {
        Some(change.edit(body, &result.at, text_block))
    }

    /// Many chat templates allow one system message, so the text joins the agent's own.
    fn add_system(&self, body: &Value, text: &str) -> Option<Edit> {
        Some(match body["messages"].get(0)?["role"].as_str() {
            Some("system" | "developer") => {
                TextChange::Append(text.into()).edit(body, "/messages/0/content", text_block)
            }
            _ => Edit::Prepend("/messages".into(), json!({"role": "system", "content": text})),
        })
    }

    fn read_answer(&self, payload: &Payload) -> Result<ModelAnswer, BadAnswer> {
        payload.check()?;
        let choices = || payload.values().flat_map(|part| items(&part["choices"]));
        if let Some(failed) = choices().find(|choice| choice["finish_reason"] == "error" || !choice["error"].is_null())
        {
            return Err(BadAnswer::Reported { error: failed.get("error").unwrap_or(failed).clone() });
        }
        choices().next().ok_or(BadAnswer::Empty)?;
        let reasons: Vec<&str> = choices().map(|choice| string(&choice["finish_reason"])).collect();
        if matches!(payload.framing, Framing::Events | Framing::List) && reasons.iter().all(|why| why.is_empty()) {
            return Err(BadAnswer::CutShort);
        }

        // Some servers send both `delta` and `message`. A client may read either, so neither may hide the other.
        let numbered = |key| {
            let number = |choice: &Value| choice["index"].as_u64().unwrap_or(0);
            choices().map(move |choice| (number(choice), &choice[key])).filter(|(_, said)| said.is_object())
        };
        let messages = if payload.is_stream() {
            Said::read(numbered("message").collect::<BTreeMap<_, _>>(), false)
        } else {
            Said::read(numbered("message"), false)
        };
        let Said { mut text, reasoning, calls } = messages.and(Said::read(numbered("delta"), true));
        text.extend(choices().map(|choice| string(&choice["text"])));
        let ending = match () {
            () if reasons.contains(&"content_filter") => Ending::Filtered,
            () if reasons.contains(&"length") || reasons.contains(&"model_length") => Ending::CutOff,
            () => Ending::Finished,
        };
        let id = payload.values().map(|part| string(&part["id"])).next().unwrap_or_default().to_owned();
        let tokens = payload.values().rev().find_map(|part| tokens(&part["usage"]));
        Ok(ModelAnswer { id, text, reasoning, calls, ending, tokens })
    }

    fn write_answer(&self, answer: &ModelAnswer, form: &AnswerForm) -> Payload {
        let text = (!answer.text.is_empty() || answer.calls.is_empty()).then_some(&answer.text);
        let mut message = json!({"role": "assistant", "content": text});
        let mut reason = finish_reason(answer.ending);
        let kind = |call: &AskedCall| {
            form.request.tools.iter().find(|offer| offer.tool.name == call.name).map_or("", |offer| &offer.kind)
        };
        let function = |call: &AskedCall| json!({"name": call.name, "arguments": call.arguments_text()});
        match &answer.calls[..] {
            [] => {}
            [call] if kind(call) == "legacy" => (message["function_call"], reason) = (function(call), "function_call"),
            calls => {
                let write = |(index, call): (usize, &AskedCall)| {
                    let mut written = match kind(call) {
                        "custom" => {
                            json!({"type": "custom", "custom": {"name": call.name, "input": call.arguments_text()}})
                        }
                        _ => json!({"type": "function", "function": function(call)}),
                    };
                    written["id"] = json!(call.id);
                    if form.streams {
                        written["index"] = json!(index);
                    }
                    written
                };
                (message["tool_calls"], reason) = (calls.iter().enumerate().map(write).collect(), "tool_calls");
            }
        }
        if !form.streams {
            let choice = json!({"index": 0, "message": message, "finish_reason": reason});
            return envelope(answer, form, "chat.completion", vec![choice]);
        }
        let choices = vec![
            json!({"index": 0, "delta": message, "finish_reason": null}),
            json!({"index": 0, "delta": {}, "finish_reason": reason}),
        ];
        envelope(answer, form, "chat.completion.chunk", choices)
    }
}

pub struct TextCompletions;

impl Dialect for TextCompletions {
    fn read_request(&self, body: &Value) -> ModelRequest {
        let prompts = items(&body["prompt"]).chain([&body["prompt"]]).filter_map(Value::as_str);
        ModelRequest { said: prompts.map(str::to_owned).collect(), ..ModelRequest::default() }
    }

    fn change_result(&self, _: &Value, _: &SentResult, _: &TextChange) -> Option<Edit> {
        None
    }

    fn add_system(&self, _: &Value, _: &str) -> Option<Edit> {
        None
    }

    fn read_answer(&self, payload: &Payload) -> Result<ModelAnswer, BadAnswer> {
        ChatCompletions.read_answer(payload)
    }

    fn write_answer(&self, answer: &ModelAnswer, form: &AnswerForm) -> Payload {
        let choice = json!({"index": 0, "text": answer.text, "finish_reason": finish_reason(answer.ending)});
        envelope(answer, form, "text_completion", vec![choice])
    }
}

/// The `usage` of any of OpenAI's endpoints. Some servers count reasoning in the total alone.
pub fn tokens(usage: &Value) -> Option<TokenCount> {
    let count = TokenCount::read(usage, &["prompt_tokens"], &["completion_tokens"])
        .or_else(|| TokenCount::read(usage, &["input_tokens"], &["output_tokens"]))?;
    let beyond_input = usage["total_tokens"].as_u64().unwrap_or(0).saturating_sub(count.input);
    Some(TokenCount { output: count.output.max(beyond_input), ..count })
}

/// Whether a `tool_choice` of OpenAI's leaves the model no way to answer with text.
pub fn must_call(choice: &Value) -> bool {
    choice == "required" || choice["type"] == "function"
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn finish_reason(ending: Ending) -> &'static str {
    match ending {
        Ending::Finished => "stop",
        Ending::CutOff => "length",
        Ending::Filtered => "content_filter",
    }
}

/// The body with these choices, or a stream with an event for each.
fn envelope(answer: &ModelAnswer, form: &AnswerForm, object: &str, choices: Vec<Value>) -> Payload {
    let count = answer.tokens.unwrap_or_default();
    let usage = json!({"prompt_tokens": count.input, "completion_tokens": count.output, "total_tokens": count.total()});
    let part = |choices: Vec<Value>, usage: &Value| json!({"id": answer.id, "object": object, "created": 0, "model": form.model, "choices": choices, "usage": usage});
    if !form.streams {
        return Payload::whole(part(choices, &usage));
    }
    // A client that did not ask for the count expects a choice in every event.
    let counted = (form.body["stream_options"]["include_usage"] == true).then(|| part(Vec::new(), &usage));
    let parts = choices.into_iter().map(|choice| part(vec![choice], &Value::Null)).chain(counted);
    Payload { framing: Framing::EventsThenDone, frames: parts.map(|part| Frame::new("", part)).collect() }
}

/// What messages hold, or the deltas of messages.
#[derive(Default)]
struct Said {
    text: String,
    reasoning: String,
    calls: Vec<AskedCall>,
}

impl Said {
    /// Each part comes with the number of its choice.
    fn read<'a>(parts: impl IntoIterator<Item = (u64, &'a Value)>, in_pieces: bool) -> Self {
        let (mut said, mut calls) = (Self::default(), CallPieces::default());
        for (choice, part) in parts {
            said.text += string(&part["content"]);
            for block in items(&part["content"]) {
                let thinks = matches!(string(&block["type"]), "thinking" | "reasoning");
                *(if thinks { &mut said.reasoning } else { &mut said.text }) += string(&block["text"]);
            }
            said.text.extend([&part["refusal"], &part["audio"]["transcript"]].map(string));
            said.reasoning += part["reasoning_content"].as_str().unwrap_or(string(&part["reasoning"]));
            for call in items(&part["tool_calls"]) {
                let function = [&call["function"], &call["custom"]].into_iter().find(|inner| inner.is_object());
                calls.add(in_pieces.then(|| (choice, call["index"].as_u64())), &call["id"], function.unwrap_or(call));
            }
            if part["function_call"].is_object() {
                calls.add(in_pieces.then_some((choice, None)), &Value::Null, &part["function_call"]);
            }
        }
        let whole = |call: PartialCall| AskedCall::new(&call.id, &call.name, &call.arguments.into());
        Self { calls: calls.calls.into_iter().map(whole).collect(), ..said }
    }

    /// All that either holds, once.
    fn and(mut self, other: Self) -> Self {
        if other.text.contains(&self.text) {
            self.text = other.text;
        } else if !self.text.contains(&other.text) {
            self.text = format!("{}\n{}", self.text, other.text);
        }
        let known: HashSet<_> = self.calls.iter().map(|call| (call.name.clone(), call.arguments.clone())).collect();
        let is_new = |call: &AskedCall| !known.contains(&(call.name.clone(), call.arguments.clone()));
        self.calls.extend(other.calls.into_iter().filter(is_new));
        Self { reasoning: std::cmp::max_by_key(self.reasoning, other.reasoning, String::len), ..self }
    }
}

/// The index of a choice, and of a call within it.
type CallIndex = (u64, Option<u64>);

/// Tool calls, put together from the pieces in which they are streamed.
#[derive(Default)]
struct CallPieces {
    calls: Vec<PartialCall>,
    open: BTreeMap<CallIndex, usize>,
}

#[derive(Default)]
struct PartialCall {
    id: String,
    name: String,
    arguments: String,
}

impl CallPieces {
    /// Without a `place`, the piece is a whole call.
    fn add(&mut self, place: Option<CallIndex>, id: &Value, function: &Value) {
        let (id, name) = (string(id), string(&function["name"]));
        // Some servers give every call the same index, and some give every piece a new id.
        let starts =
            |call: &PartialCall| !name.is_empty() && (if id.is_empty() { call.is_whole() } else { id != call.id });
        let open = place.and_then(|place| self.open.get(&place).copied()).filter(|open| !starts(&self.calls[*open]));
        let index = open.unwrap_or_else(|| {
            self.calls.push(PartialCall { id: id.to_owned(), ..PartialCall::default() });
            self.calls.len() - 1
        });
        self.open.extend(place.map(|place| (place, index)));
        let call = &mut self.calls[index];
        if call.name != name {
            call.name += name;
        }
        match function.get("arguments").or(function.get("input")) {
            None | Some(Value::Null) => {}
            Some(Value::String(text)) => call.arguments += text,
            Some(parsed) => call.arguments += &parsed.to_string(),
        }
    }
}

impl PartialCall {
    fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<serde::de::IgnoredAny>(&self.arguments).is_ok()
    }
}
