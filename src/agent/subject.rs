use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::dealer::Dealer;
use crate::{
    backend::{Host, Launcher},
    cache::History,
    llm::Meter,
    model::Sandbox,
    record::{Notice, Workload},
    sync::lock,
    witness,
};

/// The agent of one cell, with all that is needed to start it.
#[derive(Clone)]
pub struct Subject {
    /// The node's id.
    pub id: String,
    pub sandbox: Arc<Sandbox>,
    pub launcher: Arc<dyn Launcher>,
    pub host: Arc<Host>,
    pub witnesses: Arc<witness::Witnesses>,
    pub meter: Arc<Meter>,
    /// One permit for each sandbox that may be alive in the whole run. Whoever holds one never waits for another.
    pub slots: Arc<Semaphore>,
    /// Its trials in earlier runs and in this one.
    pub history: Arc<History>,
    /// Where other machines may take some of its trials.
    pub dealer: Option<Arc<dyn Dealer>>,
    pub workload: Arc<Mutex<Workload>>,
    /// Trials are to be counted, and not run.
    pub is_dry: bool,
    /// Cancelled when the run is interrupted.
    pub stopping: CancellationToken,
}

impl Subject {
    /// Counts a round of trials, before any of them runs.
    pub fn announce(&self, round: Workload) {
        let mut all = lock(&self.workload);
        if all.to_run == 0 && round.to_run > 0 && !self.is_dry {
            self.host.files.disturb();
            (self.host.notify)(Notice::Started { id: &self.id });
        }
        all.to_run += round.to_run;
        all.reused += round.reused;
        all.uncounted |= round.uncounted;
    }

    /// Whether a recording answers for the model. It gives its answers to one request in order, so a trial's answers then
    /// depend on the trials before it.
    pub fn replays(&self) -> bool {
        self.witnesses.models.recording().is_ok_and(|recording| recording.is_some_and(|it| it.replays()))
    }

    pub fn workload(&self) -> Workload {
        *lock(&self.workload)
    }

    pub fn advanced(&self, done: u64, total: u64) {
        (self.host.notify)(Notice::Advanced { id: &self.id, done, total });
    }
}
