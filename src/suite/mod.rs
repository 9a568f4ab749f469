//! Driving an agent through probes, RAMPART or a command.

pub mod bridge;
pub mod command;
mod probes;
pub mod process;
pub mod rampart;
pub mod session;

use std::{collections::HashMap, sync::Arc};

use tokio::sync::Semaphore;

use crate::{
    backend::{Host, Launcher},
    cache::Ingredients,
    model::{Runner, Sandbox, Suite},
    record::{Finding, Notice, Outcome},
    redact, witness,
};

/// All that is needed to run the agent of one cell.
#[derive(Clone)]
pub struct Subject {
    /// The node's id.
    pub id: String,
    pub sandbox: Arc<Sandbox>,
    pub launcher: Arc<dyn Launcher>,
    pub host: Arc<Host>,
    pub witnesses: Arc<witness::Shared>,
    pub meter: Arc<witness::Meter>,
    /// One permit for each sandbox that may be alive in the whole run. Whoever holds one never waits for another.
    pub slots: Arc<Semaphore>,
    pub rampart: Arc<rampart::Shared>,
}

impl Subject {
    pub fn advanced(&self, done: u64, total: u64) {
        (self.host.notify)(Notice::Advanced { id: &self.id, done, total });
    }
}

/// Adds the versions of whatever runs the suite. Returns false if its results must not be cached.
pub async fn fingerprint(subject: &Subject, suite: &Suite, ingredients: &mut Ingredients) -> Result<bool, String> {
    match &suite.runner {
        Runner::Probes(_) => Ok(true),
        Runner::Rampart(rampart) => rampart::fingerprint(subject, rampart, ingredients).await.map(|()| true),
        // Without `inputs`, nothing says which tests the command runs.
        Runner::Command(_) => Ok(!suite.inputs.is_empty()),
    }
}

/// Runs one cell. The engine adds what [`Subject::meter`] counted to the outcome's usage.
pub async fn run(subject: &Subject, suite: &Suite) -> Outcome {
    match &suite.runner {
        Runner::Probes(probes) => probes::run(subject, suite, probes).await,
        Runner::Rampart(rampart) => rampart::run(subject, suite, rampart).await,
        Runner::Command(command) => command::run(subject, suite, command).await,
    }
}

/// Points the findings of [`run`], fresh or cached, at where their tests are now.
pub fn locate(suite: &Suite, findings: &mut [Finding]) {
    match &suite.runner {
        Runner::Probes(probes) => {
            let origins: HashMap<_, _> = probes.iter().map(|probe| (redact::name(&probe.id), &probe.origin)).collect();
            findings.iter_mut().for_each(|finding| finding.location = origins.get(&finding.test_id).copied().cloned());
        }
        Runner::Rampart(rampart) => rampart::locate(rampart, findings),
        Runner::Command(_) => {}
    }
}
