//! What outlives a sandbox. Each part is made when it is first needed.

use std::sync::{Arc, OnceLock};

use super::{
    egress::{Authority, Dialer},
    error::WitnessError,
};
use crate::{
    cache::Ingredients,
    llm::{ModelClient, RecordingError, Tape},
};

/// What the witnesses of one run share: the CA, the way to other hosts and the way to models.
pub struct Witnesses {
    pub models: Arc<ModelClient>,
    authority: OnceLock<Result<Authority, WitnessError>>,
    pub(super) dialer: Dialer,
}

impl Witnesses {
    /// Cheap: a run that is wholly cached pays nothing for it.
    pub fn new(tape: Tape) -> Arc<Self> {
        Arc::new(Self { models: ModelClient::new(tape), authority: OnceLock::new(), dialer: Dialer::default() })
    }

    /// Adds what of the tape can change a verdict. Returns false if the cache must not answer, as when recording.
    pub fn fingerprint(&self, ingredients: &mut Ingredients) -> Result<bool, RecordingError> {
        match self.models.recording()? {
            Some(recording) if recording.replays() => ingredients.add("the recording", recording.digest()?.0),
            Some(_) => return Ok(false),
            None => {}
        }
        Ok(true)
    }

    pub(super) fn authority(&self) -> Result<&Authority, WitnessError> {
        self.authority.get_or_init(Authority::new).as_ref().map_err(Clone::clone)
    }
}
