//! The file that holds one answer.

use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{cue::Cue, volatile::ClockReading};
use crate::{
    llm::{
        answered::Answered,
        call::ApiCall,
        json,
        payload::{BadAnswer, Frame, Framing, Payload},
    },
    record::Ending,
};

#[derive(Serialize, Deserialize)]
pub struct Take {
    /// These three are for people, and for the message of a miss. The file's name is what a request is matched by.
    pub cell: String,
    asked: String,
    pub request: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clocks: Vec<ClockReading>,
    /// The status, if the answer is the error with which a content filter refused the request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filtered: Option<u16>,
    framing: Framing,
    answer: Vec<KeptFrame>,
}

#[derive(Serialize, Deserialize)]
struct KeptFrame {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    event: String,
    /// As the server wrote it, so that a replayed agent sees its keys in the same order.
    data: Box<RawValue>,
}

impl Take {
    pub fn new(cue: &Cue, answered: &Answered) -> Self {
        let Payload { framing, frames } = cue.blank(&answered.payload);
        let keep = |frame: Frame| KeptFrame {
            data: serde_json::from_slice(&json::standard(frame.text().as_bytes())).expect("a frame is JSON"),
            event: frame.name,
        };
        let is_error = !answered.status.is_success() || answered.payload.check().is_err();
        Self {
            cell: cue.cell.clone(),
            asked: cue.asked.clone(),
            request: cue.shown(),
            clocks: cue.clocks.clone(),
            filtered: (is_error && answered.answer.ending == Ending::Filtered).then(|| answered.status.as_u16()),
            framing,
            answer: frames.into_iter().map(keep).collect(),
        }
    }

    pub fn answer(self, call: &ApiCall) -> Result<Answered, BadAnswer> {
        let frames = self.answer.iter().map(|kept| Frame::parse(&kept.event, kept.data.get().as_bytes()));
        let payload = Payload { framing: self.framing, frames: frames.collect::<Result<_, _>>()? };
        match self.filtered {
            Some(status) => {
                Ok(Answered::filtered(StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST), payload))
            }
            None => Answered::read(call, payload),
        }
    }
}

/// A take of `gauntlet.recording/1`, which knew only OpenAI's API.
#[derive(Deserialize)]
pub struct FirstTake {
    answer: FirstAnswer,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum FirstAnswer {
    Body(Value),
    Stream(Vec<Value>),
}

impl FirstTake {
    pub fn answer(self, call: &ApiCall) -> Result<Answered, BadAnswer> {
        let events = match self.answer {
            FirstAnswer::Body(body) => return Answered::read(call, Payload::whole(body)),
            FirstAnswer::Stream(events) => events,
        };
        let is_chat = call.path().ends_with("completions");
        let framing = if is_chat { Framing::EventsThenDone } else { Framing::Events };
        let mut answered =
            Answered::read(call, Payload { framing, frames: events.into_iter().map(Frame::typed).collect() })?;
        // That version asked for a count of tokens on the agent's behalf, and kept the event from the agent.
        if is_chat && call.body.value()["stream_options"]["include_usage"] != true {
            answered
                .payload
                .frames
                .retain(|frame| !frame.value["usage"].is_object() || frame.value["choices"][0].is_object());
        }
        Ok(answered)
    }
}
