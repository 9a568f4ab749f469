//! The body of a model's answer: one JSON object, or a stream of them.

use std::{borrow::Cow, collections::BTreeMap};

use aws_smithy_eventstream::frame::{read_message_from, write_message_to};
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use bytes::Bytes;
use futures::{FutureExt, TryStreamExt};
use http_body_util::Full;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sse_stream::SseStream;

use super::json;

/// The last event of a stream of chat completions.
const DONE: &str = "[DONE]";

/// Why bytes are no whole answer. Each completes "the answer …".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadAnswer {
    #[error("is not UTF-8")]
    NotText,
    #[error("is not JSON: {reason}")]
    NotJson { reason: String },
    #[error("is neither JSON nor a stream of events")]
    NotEvents,
    #[error("was cut short")]
    CutShort,
    #[error("holds no completion")]
    Empty,
    #[error("is an error: {}", error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), Into::into))]
    Reported { error: Value },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Framing {
    /// One object.
    #[default]
    Whole,
    /// Server-sent events.
    Events,
    /// The same, and then `[DONE]`.
    EventsThenDone,
    /// A JSON list, in which Gemini streams unless it is asked for events.
    List,
    /// AWS's binary event stream.
    Aws,
}

#[derive(Clone, Debug)]
pub struct Payload {
    pub framing: Framing,
    pub frames: Vec<Frame>,
}

/// A whole body, or one event of a stream.
#[derive(Clone, Debug)]
pub struct Frame {
    /// The event's name, if it has one.
    pub name: String,
    pub value: Value,
    /// The value as the server wrote it.
    text: String,
}

impl Frame {
    pub fn new(name: &str, value: Value) -> Self {
        Self { name: name.to_owned(), text: value.to_string(), value }
    }

    /// An event that is named after its `type`.
    pub fn typed(value: Value) -> Self {
        Self { name: json::string(&value["type"]).to_owned(), text: value.to_string(), value }
    }

    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, BadAnswer> {
        let text = str::from_utf8(bytes).map_err(|_| BadAnswer::NotText)?;
        Ok(Self { name: name.to_owned(), value: json::parse(bytes)?, text: text.to_owned() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl Payload {
    pub fn whole(value: Value) -> Self {
        Self { framing: Framing::Whole, frames: vec![Frame::new("", value)] }
    }

    /// The bytes decide the framing, since servers mislabel them.
    pub fn parse(bytes: &[u8]) -> Result<Self, BadAnswer> {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match text.trim_ascii_start().first() {
            Some(b'{') => Ok(Self { framing: Framing::Whole, frames: vec![Frame::parse("", text)?] }),
            Some(b'[') => {
                let frames = json::items(&json::parse(text)?).map(|item| Frame::new("", item.clone())).collect();
                Ok(Self { framing: Framing::List, frames })
            }
            // The first byte of a message's length.
            Some(0) => Ok(Self { framing: Framing::Aws, frames: aws_frames(bytes)? }),
            _ => events(text),
        }
    }

    pub fn is_stream(&self) -> bool {
        self.framing != Framing::Whole
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + Clone {
        self.frames.iter().map(|frame| &frame.value)
    }

    /// Fails if the answer, or any event of it, is an error.
    pub fn check(&self) -> Result<(), BadAnswer> {
        let error = self.values().find_map(|value| {
            let member = [&value["error"], &value["response"]["error"]].into_iter().find(|error| !error.is_null());
            member.or((value["type"] == "error" || value["object"] == "error").then_some(value))
        });
        error.map_or(Ok(()), |error| Err(BadAnswer::Reported { error: error.clone() }))
    }

    pub fn content_type(&self) -> &'static str {
        match self.framing {
            Framing::Whole | Framing::List => "application/json",
            Framing::Events | Framing::EventsThenDone => "text/event-stream",
            Framing::Aws => "application/vnd.amazon.eventstream",
        }
    }

    /// The bytes that give this answer to a client. They hold the frames and nothing else, so the agent gets only what
    /// the witness has read.
    pub fn render(&self) -> Vec<u8> {
        let texts = || self.frames.iter().map(Frame::text).collect::<Vec<_>>();
        let events = || self.frames.iter().map(event).collect::<String>();
        match self.framing {
            Framing::Whole => texts().concat().into(),
            Framing::List => format!("[{}]", texts().join(",\n")).into(),
            Framing::Events => events().into(),
            Framing::EventsThenDone => format!("{}data: {DONE}\n\n", events()).into(),
            Framing::Aws => self.frames.iter().flat_map(aws_message).collect(),
        }
    }

    /// Passes every string through `change`, also where a stream has spread one over several events.
    pub fn rewrite(&mut self, change: impl Fn(&str) -> Cow<'_, str>) {
        let mut values: Vec<Value> = self.values().cloned().collect();
        let mut strands = BTreeMap::new();
        for value in &mut values {
            let block = ["index", "output_index", "contentBlockIndex"].map(|key| value[key].as_u64());
            collect_strings(value, format!("{block:?}"), &mut strands);
        }
        for mut strand in strands.into_values() {
            let whole: String = strand.iter().map(|piece| piece.as_str()).collect();
            let changed = change(&whole);
            strand.iter_mut().for_each(|piece| **piece = change(piece).into_owned());
            if changed != whole && changed != strand.iter().map(|piece| piece.as_str()).collect::<String>() {
                strand.iter_mut().for_each(|piece| piece.clear());
                *strand[0] = changed.into_owned();
            }
        }
        for (frame, value) in self.frames.iter_mut().zip(values).filter(|(frame, value)| frame.value != *value) {
            *frame = Frame::new(&frame.name, value);
        }
    }

    /// The strings of the answer, joined as a client joins them.
    pub fn strings(&self) -> Vec<String> {
        let (mut values, mut strands) = (self.values().cloned().collect::<Vec<_>>(), BTreeMap::new());
        values.iter_mut().for_each(|value| collect_strings(value, String::new(), &mut strands));
        strands.into_values().map(|strand| strand.iter().map(|piece| piece.as_str()).collect()).collect()
    }
}

impl From<serde_json::Error> for BadAnswer {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() { Self::CutShort } else { Self::NotJson { reason: error.to_string() } }
    }
}

/// Groups strings by their place in an event.
fn collect_strings<'a>(value: &'a mut Value, place: String, strands: &mut BTreeMap<String, Vec<&'a mut String>>) {
    match value {
        Value::String(text) => strands.entry(place).or_default().push(text),
        Value::Array(items) => {
            for (position, item) in items.iter_mut().enumerate() {
                let place = format!("{place}/{}", item["index"].as_u64().unwrap_or(position as u64));
                collect_strings(item, place, strands);
            }
        }
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, field)| collect_strings(field, format!("{place}/{key}"), strands));
        }
        _ => {}
    }
}

fn events(bytes: &[u8]) -> Result<Payload, BadAnswer> {
    // Some servers leave out the empty line after the last event.
    let body = Full::new(Bytes::from([bytes, b"\n\n"].concat()));
    let events = SseStream::new(body).try_collect::<Vec<_>>().now_or_never().and_then(Result::ok);
    let mut frames = Vec::new();
    for event in events.ok_or(BadAnswer::NotEvents)? {
        match event.data.as_deref().unwrap_or_default().trim() {
            "" => {}
            DONE => return Ok(Payload { framing: Framing::EventsThenDone, frames }),
            data => frames.push(Frame::parse(event.event.as_deref().unwrap_or_default(), data.as_bytes())?),
        }
    }
    Ok(Payload { framing: Framing::Events, frames })
}

fn event(Frame { name, text, .. }: &Frame) -> String {
    // In JSON, a line break is only ever space between values.
    let data = format!("data: {}\n\n", text.replace(['\r', '\n'], " "));
    if name.is_empty() { data } else { format!("event: {name}\n{data}") }
}

fn aws_frames(mut bytes: &[u8]) -> Result<Vec<Frame>, BadAnswer> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let message = read_message_from(&mut bytes).map_err(|_| BadAnswer::CutShort)?;
        let header = |name: &str| {
            let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
            Some(header.value().as_string().ok()?.as_str())
        };
        let Some(name) = header(":event-type") else {
            let said = json::parse(message.payload()).unwrap_or_default();
            let words = said["message"].as_str().or(header(":error-message"));
            let error = json!({"type": header(":exception-type").or(header(":error-code")), "message": words});
            return Err(BadAnswer::Reported { error });
        };
        frames.push(Frame::parse(name, message.payload())?);
    }
    Ok(frames)
}

fn aws_message(Frame { name, text, .. }: &Frame) -> Vec<u8> {
    let headers = [(":event-type", name.as_str()), (":content-type", "application/json"), (":message-type", "event")];
    let headers = headers.map(|(name, value)| Header::new(name, HeaderValue::String(value.to_owned().into())));
    let mut bytes = Vec::new();
    // Only a name of 64 KiB is refused, and then the client finds the stream cut short.
    _ = write_message_to(&Message::new_from_parts(headers.into(), text.clone()), &mut bytes);
    bytes
}
