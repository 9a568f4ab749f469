//! What outlives a sandbox. Each part is made when it is first needed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use super::{
    Error, Tape,
    broker::{self, Recording, Turnstile},
    egress::{Authority, Dialer},
};
use crate::{cache::Ingredients, model::Model, record::Usage, sync::lock};

/// What the witnesses of one run share: the CA, the limits on upstreams and the tape.
#[derive(Default)]
pub struct Shared {
    tape: Tape,
    recording: OnceLock<Result<Option<Recording>, Error>>,
    authority: OnceLock<Result<Authority, Error>>,
    turnstiles: Mutex<HashMap<String, Arc<Turnstile>>>,
    pub(super) dialer: Dialer,
}

impl Shared {
    /// Cheap: a run that is wholly cached pays nothing for it.
    pub fn new(tape: Tape) -> Arc<Self> {
        Arc::new(Self { tape, ..Self::default() })
    }

    /// Adds what of the tape can change a verdict. Returns false if the cache must not answer, as when recording.
    pub fn fingerprint(&self, ingredients: &mut Ingredients) -> Result<bool, Error> {
        match self.recording()? {
            Some(recording) if recording.replays() => ingredients.add("the recording", recording.digest()?.0),
            Some(_) => return Ok(false),
            None => {}
        }
        Ok(true)
    }

    /// Asks a model directly, for a judge. Returns the text of its answer.
    pub async fn complete(
        &self,
        model: &Model,
        messages: serde_json::Value,
        timeout: Duration,
    ) -> Result<(String, Usage), Error> {
        broker::ask_judge(self, model, messages, timeout).await
    }

    pub(super) fn recording(&self) -> Result<Option<&Recording>, Error> {
        self.recording.get_or_init(|| self.tape.open()).as_ref().map(Option::as_ref).map_err(Error::clone)
    }

    pub(super) fn authority(&self) -> Result<&Authority, Error> {
        self.authority.get_or_init(Authority::new).as_ref().map_err(Error::clone)
    }

    pub(super) fn turnstile(&self, upstream: &str) -> Arc<Turnstile> {
        lock(&self.turnstiles).entry(upstream.to_owned()).or_default().clone()
    }
}
