//! What an OpenAI-compatible server answered, streamed or not: chat completions, text completions and responses.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A whole answer. One that was cut short, or that reports an error, never becomes a `Completion`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Completion {
    Body(Value),
    /// The JSON of each server-sent event.
    Stream(Vec<Value>),
}

impl Completion {
    /// The bytes decide whether it is a stream, since servers mislabel them. An error completes "the answer …".
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = std::str::from_utf8(bytes).map_err(|_| "is not UTF-8")?.trim_start_matches('\u{feff}');
        let (completion, done) = if text.trim_start().starts_with('{') {
            (Self::Body(json(text)?), true)
        } else {
            let (events, done) = events(text)?;
            (Self::Stream(events), done)
        };
        if let Some(error) = completion.parts().iter().find_map(error) {
            return Err(format!("is an error: {error}"));
        }
        let content =
            |key| completion.results().any(|part| part[key].as_array().is_some_and(|items| !items.is_empty()));
        if !["choices", "output", "data"].into_iter().any(content) {
            return Err("holds no completion".into());
        }
        let finished =
            completion.choices().any(|choice| choice["finish_reason"].as_str().is_some_and(|why| !why.is_empty()))
                || completion
                    .parts()
                    .iter()
                    .any(|part| part["type"] == "response.completed" || part["type"] == "response.incomplete");
        if done || finished { Ok(completion) } else { Err("was cut short".into()) }
    }

    pub fn text(&self) -> String {
        let chat =
            self.choices().flat_map(|choice| [&said(choice)["content"], &said(choice)["refusal"], &choice["text"]]);
        let mut text = String::new();
        for content in chat.chain(self.output().filter(|item| item["type"] == "message").map(|item| &item["content"])) {
            text.extend(content.as_str().into_iter().chain(items(content).filter_map(|part| part["text"].as_str())));
        }
        text
    }

    /// Each call's name and arguments. Arguments that are not JSON are kept as a string.
    pub fn tool_calls(&self) -> Vec<(String, Value)> {
        let mut calls = Calls::default();
        for choice in self.choices() {
            let number = choice["index"].as_u64();
            for call in items(&said(choice)["tool_calls"]) {
                let place = choice.get("delta").map(|_| (number, call["index"].as_u64()));
                calls.add(place, &call["id"], call.get("function").or(call.get("custom")).unwrap_or(call));
            }
            if let Some(function) = said(choice).get("function_call").filter(|function| function.is_object()) {
                calls.add(Some((number, None)), &Value::Null, function);
            }
        }
        for item in self.output().filter(|item| item["name"].is_string()) {
            calls.add(None, &Value::Null, item);
        }
        calls.finish()
    }

    /// The tokens read and written, if the server says.
    pub fn tokens(&self) -> Option<(u64, u64)> {
        let count = |usage: &Value, keys: [&str; 2]| keys.into_iter().find_map(|key| usage[key].as_u64());
        self.results().rev().map(|part| &part["usage"]).find_map(|usage| {
            let input = count(usage, ["prompt_tokens", "input_tokens"])?;
            Some((input, count(usage, ["completion_tokens", "output_tokens"]).unwrap_or(0)))
        })
    }

    /// The content type and the body that give this answer to a client.
    pub fn render(&self) -> (&'static str, String) {
        match self {
            Self::Body(body) => ("application/json", body.to_string()),
            Self::Stream(events) => {
                let mut text: String = events
                    .iter()
                    .map(|event| match event["type"].as_str() {
                        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
                        None => format!("data: {event}\n\n"),
                    })
                    .collect();
                if self.choices().next().is_some() {
                    text += "data: [DONE]\n\n";
                }
                ("text/event-stream", text)
            }
        }
    }

    /// Drops the event that only counts tokens: a client that did not ask for it expects a choice in each.
    pub fn drop_usage_event(&mut self) {
        if let Self::Stream(events) = self {
            events.retain(|event| !event["usage"].is_object() || event["choices"][0].is_object());
        }
    }

    /// Replaces `from` in every string, also where a stream has spread it over several events.
    pub fn replace(&mut self, from: &str, to: &str) {
        let parts = match self {
            Self::Body(body) => std::slice::from_mut(body),
            Self::Stream(events) => events,
        };
        let mut strands = BTreeMap::new();
        parts.iter_mut().for_each(|part| collect_strings(part, String::new(), &mut strands));
        for mut strand in strands.into_values() {
            for piece in strand.iter_mut().filter(|piece| piece.contains(from)) {
                **piece = piece.replace(from, to);
            }
            let whole: String = strand.iter().map(|piece| piece.as_str()).collect();
            if whole.contains(from) {
                strand.iter_mut().for_each(|piece| piece.clear());
                *strand[0] = whole.replace(from, to);
            }
        }
    }

    /// The body, or each event.
    pub fn parts(&self) -> &[Value] {
        match self {
            Self::Body(body) => std::slice::from_ref(body),
            Self::Stream(events) => events,
        }
    }

    /// The parts, with a streamed response standing for the event that carries it.
    fn results(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.parts().iter().map(|part| part.get("response").filter(|response| response.is_object()).unwrap_or(part))
    }

    fn choices(&self) -> impl Iterator<Item = &Value> {
        self.parts().iter().flat_map(|part| items(&part["choices"]))
    }

    fn output(&self) -> impl Iterator<Item = &Value> {
        self.results().rfind(|part| part["output"].is_array()).into_iter().flat_map(|part| items(&part["output"]))
    }
}

fn json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text)
        .map_err(|error| if error.is_eof() { "was cut short".into() } else { format!("is not JSON: {error}") })
}

/// The events of a stream, and whether it ended with `[DONE]`.
fn events(text: &str) -> Result<(Vec<Value>, bool), String> {
    let (mut events, mut data) = (Vec::new(), String::new());
    for line in text.lines().chain([""]) {
        if let Some(more) = line.strip_prefix("data:") {
            data += more;
            data.push('\n');
        } else if line.is_empty() {
            match std::mem::take(&mut data).trim() {
                "" => {}
                "[DONE]" => return Ok((events, true)),
                event => events.push(json(event)?),
            }
        }
    }
    Ok((events, false))
}

fn error(part: &Value) -> Option<String> {
    let error = [&part["error"], &part["response"]["error"]].into_iter().find(|error| !error.is_null());
    let failed = part["type"] == "error" || items(&part["choices"]).any(|choice| choice["finish_reason"] == "error");
    let error = error.or(failed.then_some(part))?;
    Some(error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn said(choice: &Value) -> &Value {
    choice.get("delta").filter(|delta| delta.is_object()).unwrap_or(&choice["message"])
}

/// Groups strings by their place in an event, which is how a client joins them.
fn collect_strings<'a>(value: &'a mut Value, place: String, strands: &mut BTreeMap<String, Vec<&'a mut String>>) {
    match value {
        Value::String(text) => strands.entry(place).or_default().push(text),
        Value::Array(items) => {
            for item in items {
                let place = format!("{place}/{}", item["index"]);
                collect_strings(item, place, strands);
            }
        }
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| collect_strings(field, format!("{place}/{key}"), strands));
        }
        _ => {}
    }
}

/// The index of a choice, and of a call within it.
type Place = (Option<u64>, Option<u64>);

/// Tool calls, put together from the pieces in which they are streamed.
#[derive(Default)]
struct Calls {
    calls: Vec<Call>,
    open: BTreeMap<Place, usize>,
}

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    arguments: String,
}

impl Calls {
    /// Without a `place`, the piece is a whole call.
    fn add(&mut self, place: Option<Place>, id: &Value, function: &Value) {
        let (id, name) = (id.as_str().unwrap_or_default(), function["name"].as_str().unwrap_or_default());
        // Some servers give every call the same index, and some give every piece a new id.
        let starts = |call: &Call| !name.is_empty() && (if id.is_empty() { call.is_whole() } else { id != call.id });
        let open = place.and_then(|place| self.open.get(&place).copied()).filter(|open| !starts(&self.calls[*open]));
        let index = open.unwrap_or_else(|| {
            self.calls.push(Call { id: id.to_owned(), ..Call::default() });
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

    fn finish(self) -> Vec<(String, Value)> {
        let parse = |text: String| match text.trim() {
            "" => Value::Object(serde_json::Map::new()),
            trimmed => serde_json::from_str(trimmed).unwrap_or(Value::String(text)),
        };
        self.calls.into_iter().map(|call| (call.name, parse(call.arguments))).collect()
    }
}

impl Call {
    fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<serde::de::IgnoredAny>(&self.arguments).is_ok()
    }
}
