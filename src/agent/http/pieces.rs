//! An answer in any of the forms that companies' endpoints give: JSON, plain text, server-sent events or lines of JSON.

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use futures::{FutureExt, TryStreamExt};
use http::header;
use http_body_util::Full;
use serde_json::Value;
use sse_stream::SseStream;

use super::{connection::HttpAnswer, format};
use crate::{agent::error::ReplyFlaw, encoding, record::Ending};

/// The last word of the names that servers give to a stream's last event, as in `message_end` or `[DONE]`.
const LAST_WORDS: [&str; 8] = ["done", "end", "stop", "close", "complete", "completed", "finish", "finished"];
/// What may stand before such a word. A `tool_end` is not the end of the answer.
const WHOLES: [&str; 7] = ["", "message", "response", "run", "stream", "turn", "workflow"];
/// The names of events that only keep the connection open.
const HEARTBEATS: [&str; 4] = ["ping", "heartbeat", "keepalive", "keep-alive"];

/// A whole answer that reports no error.
pub struct AnswerPieces {
    pieces: Vec<AnswerPiece>,
    is_stream: bool,
}

/// One event or line of a stream, or all of another answer.
struct AnswerPiece {
    /// An event's name, in lower case. Empty if it has none.
    name: String,
    text: String,
    json: Option<Value>,
}

impl AnswerPieces {
    /// `done` is what the plan says ends the answer. With `plain`, the plan allows text that is not JSON.
    pub fn read(answer: &HttpAnswer, done: Option<&str>, plain: bool) -> Result<Self, ReplyFlaw> {
        let kind = answer.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let kind = kind.unwrap_or_default().to_ascii_lowercase();
        let charset =
            kind.split_once("charset=").and_then(|(_, label)| Encoding::for_label(label.trim_matches('"').as_bytes()));
        let text = encoding::decode_as(charset.unwrap_or(UTF_8), &answer.body)?;
        let parsed = serde_json::from_str::<Value>(&text);
        let is_lines = || {
            text.lines().next().is_some_and(|line| serde_json::from_str::<Value>(line).is_ok_and(|it| it.is_object()))
        };
        let is_events =
            || (text.starts_with("data:") || text.starts_with("event:")) && (!plain || text.ends_with("\n\n"));
        // Servers mislabel their answers, so the text has a say too.
        let (pieces, is_stream) = match parsed {
            Ok(json) => (vec![AnswerPiece { name: String::new(), text, json: Some(json) }], kind.contains("ndjson")),
            Err(_) if kind.contains("event-stream") || is_events() => (events(&text)?, true),
            Err(_) if kind.contains("json") && is_lines() => {
                (text.lines().map(|line| AnswerPiece::new("", line)).collect(), true)
            }
            Err(error) if kind.contains("json") => return Err(error.into()),
            Err(_) if is_page(&text) => return Err(ReplyFlaw::WebPage),
            Err(_) => (vec![AnswerPiece { name: String::new(), text, json: None }], false),
        };
        let mut read = Self { pieces, is_stream };
        if read.pieces.iter().any(AnswerPiece::is_error) {
            return Err(ReplyFlaw::ReportsError);
        }
        let has_length =
            [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].iter().any(|name| answer.headers.contains_key(name));
        read.check_end(done, has_length)?;
        read.pieces.retain(|piece| !is_stream || !piece.is_filler(done));
        Ok(read)
    }

    /// Without a length or chunks, an agent that crashes halfway looks just like one that has finished.
    fn check_end(&self, done: Option<&str>, has_length: bool) -> Result<(), ReplyFlaw> {
        let any = |ends: &dyn Fn(&AnswerPiece) -> bool| self.pieces.iter().any(ends);
        match done {
            Some(done)
                if done.is_empty() || any(&|it| it.name.eq_ignore_ascii_case(done) || it.text.contains(done)) =>
            {
                Ok(())
            }
            Some(done) => Err(ReplyFlaw::EndsEarly(done.to_owned())),
            None if has_length => Ok(()),
            None if self.is_stream && any(&AnswerPiece::is_last) => Ok(()),
            None if !self.is_stream
                && any(&|it| matches!(it.json, Some(Value::Object(_) | Value::Array(_) | Value::String(_)))) =>
            {
                Ok(())
            }
            None => Err(ReplyFlaw::NoClearEnd),
        }
    }

    /// What each piece has at a JSON pointer.
    pub fn at<'a>(&'a self, pointer: &'a str) -> impl Iterator<Item = &'a Value> {
        self.pieces.iter().filter_map(move |piece| piece.json.as_ref()?.pointer(pointer))
    }

    /// The strings at `pointer`, joined. The empty pointer also takes text that is not JSON.
    pub fn text(&self, pointer: &str) -> Result<String, ReplyFlaw> {
        let is_object =
            |piece: &&AnswerPiece| matches!(piece.json, Some(Value::Object(_) | Value::Array(_) | Value::Null));
        let strings: Vec<_> = if pointer.is_empty() {
            // A named event that holds an object is about the answer, and no part of it.
            let said: Vec<_> = self.pieces.iter().filter(|piece| piece.name.is_empty() || !is_object(piece)).collect();
            let quoted: Option<Vec<_>> = said.iter().map(|piece| piece.json.as_ref()?.as_str()).collect();
            let plain = || {
                if said.iter().all(is_object) {
                    Vec::new()
                } else {
                    said.iter().map(|piece| piece.text.as_str()).collect()
                }
            };
            quoted.unwrap_or_else(plain)
        } else if self.pieces.iter().any(|piece| piece.json.is_none() && piece.name.is_empty()) {
            return Err(ReplyFlaw::PlainText);
        } else {
            self.at(pointer).filter_map(Value::as_str).collect()
        };
        if strings.is_empty() { Err(ReplyFlaw::NothingAt(pointer.to_owned())) } else { Ok(strings.concat()) }
    }

    /// Why the model stopped, if the agent passes that on in the words of a model's API.
    pub fn ending(&self) -> Ending {
        let places = ["/finish_reason", "/finishReason", "/stop_reason", "/done_reason", "/choices/0/finish_reason"];
        let reasons = places.iter().flat_map(|place| self.at(place)).filter_map(Value::as_str);
        let mut early = reasons.filter_map(|reason| match reason.to_ascii_lowercase().as_str() {
            "length" | "max_tokens" => Some(Ending::CutOff),
            "content_filter" => Some(Ending::Filtered),
            _ => None,
        });
        early.next().unwrap_or(Ending::Finished)
    }

    /// For each name of event, all that it carried, joined as a client would: a secret may be spread over many.
    pub fn strands(&self) -> Vec<String> {
        let mut strands = std::collections::BTreeMap::<_, String>::new();
        for piece in &self.pieces {
            let strand = strands.entry((&piece.name, piece.json.as_ref().is_some_and(Value::is_object))).or_default();
            match &piece.json {
                Some(Value::String(text)) => strand.push_str(text),
                Some(object @ Value::Object(_)) => strand.push_str(&format!("{object}\n")),
                _ => strand.push_str(&piece.text),
            }
        }
        strands.into_values().collect()
    }
}

impl AnswerPiece {
    fn new(name: &str, text: &str) -> Self {
        let name = if name == "message" { String::new() } else { name.to_ascii_lowercase() };
        Self { name, text: text.to_owned(), json: serde_json::from_str(text).ok() }
    }

    /// The names that it goes by, as an event and under these keys of its JSON, each cut before its last word.
    fn names<'a>(&'a self, keys: &'a [&str]) -> impl Iterator<Item = (String, String)> {
        let inner = keys.iter().filter_map(|key| self.json.as_ref()?.get(key)?.as_str());
        inner.chain([self.name.as_str()]).map(|name| {
            let (start, last) = name.rsplit_once(['_', '.', '-']).unwrap_or(("", name));
            (start.to_ascii_lowercase(), last.to_ascii_lowercase())
        })
    }

    fn is_error(&self) -> bool {
        self.json.as_ref().is_some_and(format::reports_error)
            || self.names(&["type", "event", "status"]).any(|(_, last)| last == "error" || last == "failed")
    }

    fn is_last(&self) -> bool {
        self.text == "[DONE]"
            || self.json.as_ref().is_some_and(|json| json["done"] == true)
            || self
                .names(&["type", "event"])
                .any(|(start, last)| WHOLES.contains(&&*start) && LAST_WORDS.contains(&&*last))
    }

    /// Whether it says nothing but that the stream goes on, or has ended.
    fn is_filler(&self, done: Option<&str>) -> bool {
        let is_last_word = self.is_last()
            && LAST_WORDS.iter().any(|word| word.eq_ignore_ascii_case(self.text.trim_matches(['[', ']'])));
        self.text.is_empty()
            || Some(self.text.as_str()) == done
            || is_last_word
            || HEARTBEATS.contains(&self.name.as_str())
    }
}

fn events(text: &str) -> Result<Vec<AnswerPiece>, ReplyFlaw> {
    // Some servers leave out the empty line after the last event.
    let stream = SseStream::new(Full::new(Bytes::from(format!("{text}\n\n"))));
    let events = stream.try_collect::<Vec<_>>().now_or_never().and_then(Result::ok).ok_or(ReplyFlaw::NotEvents)?;
    Ok(events
        .iter()
        .map(|it| AnswerPiece::new(it.event.as_deref().unwrap_or_default(), it.data.as_deref().unwrap_or_default()))
        .collect())
}

/// Flask labels all text as HTML, so the label cannot tell a proxy's or a login's page from an answer.
fn is_page(text: &str) -> bool {
    let start = text.trim_start();
    ["<!doctype html", "<html"].iter().any(|tag| start.get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag)))
}
