use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::{
    backend::{Host, Launcher},
    llm::Meter,
    model::Sandbox,
    record::Notice,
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
}

impl Subject {
    pub fn advanced(&self, done: u64, total: u64) {
        (self.host.notify)(Notice::Advanced { id: &self.id, done, total });
    }
}
