//! What all the model calls of one run share. Each part is made when it is first needed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use url::Url;

use super::{
    error::{RecordingError, UpstreamFault},
    overseer::Overseer,
    recording::{Recording, Tape},
    turnstile::Turnstile,
};
use crate::{digest::Digest, model::Model, net, sync::lock};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct ModelClient {
    tape: Tape,
    pub overseer: OnceLock<Arc<dyn Overseer>>,
    recording: OnceLock<Result<Option<Recording>, RecordingError>>,
    turnstiles: Mutex<HashMap<String, Arc<Turnstile>>>,
    /// Errors that waiting cannot mend, by the digest of the upstream, credentials and model that got them.
    halts: Mutex<HashMap<Digest, Arc<UpstreamFault>>>,
    local: OnceLock<Result<reqwest::Client, Arc<reqwest::Error>>>,
    remote: OnceLock<Result<reqwest::Client, Arc<reqwest::Error>>>,
}

impl ModelClient {
    pub fn new(tape: Tape) -> Arc<Self> {
        Arc::new(Self { tape, ..Self::default() })
    }

    /// `None` if calls are live.
    pub fn recording(&self) -> Result<Option<&Recording>, RecordingError> {
        self.recording.get_or_init(|| self.tape.open()).as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    pub fn turnstile(&self, model: &Model) -> Arc<Turnstile> {
        let upstream = net::web_url(&model.upstream).map(|url| url.as_str().trim_end_matches('/').to_owned());
        let turnstile = lock(&self.turnstiles).entry(upstream.unwrap_or_default()).or_default().clone();
        model.concurrency.into_iter().for_each(|limit| turnstile.narrow(limit));
        turnstile
    }

    /// How many calls the model's upstream is given at once.
    pub fn room(&self, model: &Model) -> usize {
        self.turnstile(model).room()
    }

    pub(super) fn halt(&self, callee: Digest, fault: Arc<UpstreamFault>) {
        lock(&self.halts).entry(callee).or_insert(fault);
    }

    pub(super) fn halted(&self, callee: Digest) -> Option<Arc<UpstreamFault>> {
        lock(&self.halts).get(&callee).cloned()
    }

    /// This machine's own loopback is never behind a proxy, whatever `NO_PROXY` leaves out.
    pub(super) fn http(&self, url: &Url) -> Result<&reqwest::Client, UpstreamFault> {
        let builder = || net::client().connect_timeout(CONNECT_TIMEOUT);
        let client = match net::is_loopback(url) {
            true => self.local.get_or_init(|| builder().no_proxy().build().map_err(Arc::new)),
            false => self.remote.get_or_init(|| builder().build().map_err(Arc::new)),
        };
        client.as_ref().map_err(|error| UpstreamFault::Unreachable(error.clone()))
    }
}
