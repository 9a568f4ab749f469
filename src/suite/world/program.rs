//! A world program, for as long as a cell runs. It starts when it is first needed, and again if it breaks.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::process::Command;

use super::{
    error::{WorldError, WorldFault},
    link::WorldLink,
    protocol::{CaseList, ListedCase, WorldRequest},
};
use crate::sync::lock;

/// A program that has broken this often is not started again, and the trials that are left get its last fault.
const MOST_STARTS: u32 = 3;
/// The least time for a program's first answer, which includes its start.
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub struct WorldProgram {
    /// The subject of a sentence about it.
    name: String,
    command: Box<dyn Fn() -> Command + Send + Sync>,
    /// For each answer.
    pub(super) timeout: Duration,
    /// The latest process, and how many there have been.
    link: Mutex<Option<(Arc<WorldLink>, u32)>>,
    trials: AtomicU64,
}

impl WorldProgram {
    pub fn new(name: String, timeout: Duration, command: impl Fn() -> Command + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { name, command: Box::new(command), timeout, link: Mutex::default(), trials: 1.into() })
    }

    pub(super) async fn list(&self) -> Result<Vec<ListedCase>, WorldError> {
        let listed = self.running(|_| {})?.ask::<CaseList>(&WorldRequest::LIST, self.start_timeout()).await;
        Ok(listed.map_err(|fault| self.blame(fault))?.cases)
    }

    pub async fn close(&self) {
        let last = lock(&self.link).take();
        if let Some((link, _)) = last {
            link.close().await;
        }
    }

    /// A process that has been asked `list` first, as every one is.
    pub(super) fn link(&self) -> Result<Arc<WorldLink>, WorldError> {
        self.running(|new| drop(new.tell::<CaseList>(&WorldRequest::LIST, self.start_timeout())))
    }

    fn running(&self, greet: impl FnOnce(&WorldLink)) -> Result<Arc<WorldLink>, WorldError> {
        let mut latest = lock(&self.link);
        let starts = match &*latest {
            Some((link, starts)) if !link.is_broken() || *starts == MOST_STARTS => return Ok(link.clone()),
            Some((_, starts)) => starts + 1,
            None => 1,
        };
        tracing::debug!(starts, "starting {}", self.name);
        let link =
            WorldLink::open((self.command)()).map_err(|error| self.blame(WorldFault::NotStarted(error).into()))?;
        greet(&link);
        Ok(latest.insert((Arc::new(link), starts)).0.clone())
    }

    /// A number that no other trial has.
    pub(super) fn next_trial(&self) -> u64 {
        self.trials.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn blame(&self, fault: Arc<WorldFault>) -> WorldError {
        WorldError::Program { name: self.name.clone(), fault }
    }

    fn start_timeout(&self) -> Duration {
        self.timeout.max(START_TIMEOUT)
    }
}
