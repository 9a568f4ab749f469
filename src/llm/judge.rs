//! Asking a model for its opinion of a record. Probes and missions both do it here.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    answered::Answered, api::OwnQuestion, call::ApiCall, client::ModelClient, deadline::Deadline, dialect::ModelAnswer,
    error::ModelError, upstream::Upstream,
};
use crate::{
    model::Model,
    record::{Ending, Usage},
    verdict::opinion,
};

pub struct Judge<'a> {
    pub client: &'a Arc<ModelClient>,
    pub model: &'a Model,
    pub timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum JudgeError {
    #[error("the judge gave no answer: {0}")]
    Unanswered(#[from] ModelError),
    #[error("the judge's provider filtered the question or the answer; use a judge without a content filter")]
    Filtered,
    #[error("the judge's answer was cut off at its limit of tokens")]
    CutOff,
    #[error("the judge's answer cannot be read: \"{answer:.300}\"")]
    Unreadable { answer: String },
}

impl Judge<'_> {
    /// The model's opinion of `record`, and what it cost, which it does even if the answer cannot be read.
    ///
    /// `instructions` must ask for one JSON object that is a `T`. The record goes in a message of its own, as data.
    pub async fn opinion<T: DeserializeOwned>(
        &self,
        instructions: &str,
        record: &Value,
    ) -> (Result<T, JudgeError>, Usage) {
        let record = record.to_string();
        let (ModelAnswer { text, ending, .. }, usage) = match self.ask(instructions, &record).await {
            Ok(answered) => answered,
            Err(error) => return (Err(error.into()), Usage::default()),
        };
        let opinion = match ending {
            Ending::Finished => opinion::read(&text, &record).ok_or(JudgeError::Unreadable { answer: text }),
            Ending::CutOff => Err(JudgeError::CutOff),
            Ending::Filtered => Err(JudgeError::Filtered),
        };
        (opinion, usage)
    }

    async fn ask(&self, instructions: &str, text: &str) -> Result<(ModelAnswer, Usage), ModelError> {
        let upstream = Upstream::new(self.client, self.model)?;
        let [plain, steady] = [false, true].map(|steady| {
            ApiCall::asking(upstream.api, &OwnQuestion { model: &self.model.name, instructions, text, steady })
        });
        let live = self.send(&upstream, &steady, &plain);
        let (answered, paid) = match self.client.recording()? {
            Some(recording) => recording.once(&plain, live).await?,
            None => (live.await?, true),
        };
        let usage = upstream.usage(&plain, &answered);
        Ok((answered.answer, if paid { usage } else { Usage { cost_usd: 0.0, ..usage } }))
    }

    async fn send(&self, upstream: &Upstream, steady: &ApiCall, plain: &ApiCall) -> Result<Answered, ModelError> {
        let deadline = &Deadline::after(self.timeout);
        let turn = upstream.turn(steady, deadline).await?;
        match upstream.send(steady, turn, deadline).await {
            // Some reasoning models take no temperature but their own.
            Err(error) if error.verbatim().is_some_and(|refusal| refusal.status() == StatusCode::BAD_REQUEST) => {
                upstream.send(plain, upstream.turn(plain, deadline).await?, deadline).await
            }
            outcome => outcome,
        }
    }
}
