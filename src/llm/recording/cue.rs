//! A request as a recording knows it: without what differs from one run to the next.

use std::{borrow::Cow, time::SystemTime};

use serde_json::{Value, json};

use super::volatile::{ClockReading, Volatiles, placeholder};
use crate::{
    digest::Digest,
    llm::{
        answered::Answered,
        call::ApiCall,
        dialect::ModelAnswer,
        error::Mismatch,
        payload::{BadAnswer, Payload},
    },
    redact::{self, Text},
};

/// Members of a request that name the user or the session to the provider. No model reads them.
const UNREAD: [&str; 6] =
    ["metadata", "client_metadata", "requestMetadata", "user", "safety_identifier", "prompt_cache_key"];

/// What a recording must know of the conversation in which a call is made.
#[derive(Debug, Default)]
pub struct Occasion {
    /// The answers of its tools and sites. Two probes may start with the same request and differ only in these.
    pub world: Vec<String>,
    /// What the agent has been told. A date or an id in it is the plan's own, and must not change.
    pub prompts: Vec<String>,
    /// The name and the value of each thing that is new in every sandbox, such as the witness's address.
    pub variables: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
pub struct TakeName {
    pub request: Digest,
    /// How often the request has been made, with this time.
    pub occurrence: u64,
}

/// The place of one request in a recording.
pub struct Cue {
    pub name: TakeName,
    /// The name that `gauntlet.recording/1` gave it, in which every clock and id counts.
    pub first_name: TakeName,
    pub cell: String,
    pub asked: String,
    pub clocks: Vec<ClockReading>,
    request: Value,
    /// Each placeholder, and what it stands for in this request.
    variables: Vec<(String, String)>,
}

impl Cue {
    pub fn new(cell: &str, place: &Value, occasion: &Occasion, call: &ApiCall) -> Self {
        let mut variables: Vec<_> =
            occasion.variables.iter().map(|(name, value)| (placeholder(name), value.clone())).collect();
        let neutral =
            |text: &str| variables.iter().fold(text.to_owned(), |text, (name, value)| text.replace(value, name));
        let canonical = |body: &Value| {
            serde_json_canonicalizer::to_string(&(place, body)).expect("parsed JSON has a canonical form")
        };
        let first = Digest::of(neutral(&canonical(call.body.value())));
        let asked = Text::new(neutral(&call.last_message().to_string())).chars().take(300).collect();

        let mut body = call.body.value().clone();
        body.as_object_mut().into_iter().for_each(|members| members.retain(|key, _| !UNREAD.contains(&key.as_str())));
        let given = occasion.world.iter().chain(&occasion.prompts).map(String::as_str);
        let mut volatiles = Volatiles::new(given, SystemTime::now());
        change_strings(&mut body, &mut |text| volatiles.mask(&neutral(text)));
        let request = json!({"path": call.path(), "body": body});
        variables.extend(volatiles.ids);
        let name = |request| TakeName { request, occurrence: 1 };
        Self {
            name: name(Digest::of(canonical(&request))),
            first_name: name(first),
            cell: cell.to_owned(),
            asked,
            clocks: volatiles.clocks,
            request,
            variables,
        }
    }

    /// The request as a take keeps it, for people and for the message of a miss.
    pub fn shown(&self) -> Value {
        let mut request = self.request.clone();
        change_strings(&mut request, &mut |text| redact::scrub(text).0);
        request
    }

    /// A date or a time may differ from the recorded one only if each told the time of its own run.
    pub fn check_clocks(&self, recorded: &[ClockReading]) -> Result<(), Mismatch> {
        let changed = self
            .clocks
            .iter()
            .zip(recorded)
            .find(|(now, then)| now.text != then.text && !(now.current && then.current));
        changed.map_or(Ok(()), |(now, then)| {
            let place = "a date or time that is not the clock's".into();
            Err(Mismatch::Part { place, now: format!("{:?}", now.text), recorded: format!("{:?}", then.text) })
        })
    }

    /// `payload` with placeholders, as it is kept.
    pub fn blank(&self, payload: &Payload) -> Payload {
        swap(payload.clone(), self.variables.iter().map(|(name, value)| (value, name)))
    }

    /// A recorded answer, with this run's values in place of its placeholders.
    pub fn fill(&self, recorded: Answered, call: &ApiCall) -> Result<Answered, BadAnswer> {
        let payload = swap(recorded.payload, self.variables.iter().map(|(name, value)| (name, value)));
        let is_error = !recorded.status.is_success() || payload.check().is_err();
        let tokens = recorded.answer.tokens;
        let answer = if is_error { recorded.answer } else { ModelAnswer { tokens, ..call.read_answer(&payload)? } };
        Ok(Answered { answer, payload, ..recorded })
    }
}

fn swap<'a>(mut payload: Payload, pairs: impl Iterator<Item = (&'a String, &'a String)>) -> Payload {
    let strings = payload.strings().concat();
    let held: Vec<_> = pairs.filter(|(from, _)| strings.contains(*from)).collect();
    payload.rewrite(|text| held.iter().fold(Cow::from(text), |text, (from, to)| text.replace(*from, to).into()));
    payload
}

fn change_strings(value: &mut Value, change: &mut impl FnMut(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| change_strings(item, change)),
        Value::Object(members) => members.values_mut().for_each(|member| change_strings(member, change)),
        _ => {}
    }
}
