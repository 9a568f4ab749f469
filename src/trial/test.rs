//! What a kind of suite supplies.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    agent::{AgentError, Session, Subject},
    digest::Digest,
    model::{Isolation, Suite},
    record::{Event, Finding, Observation, TrialVerdict},
    witness::Environment,
};

/// How a suite's trials share sandboxes.
#[derive(Clone, Copy)]
pub struct Pace {
    pub workers: usize,
    pub isolation: Isolation,
}

impl From<&Suite> for Pace {
    fn from(suite: &Suite) -> Self {
        Self { workers: suite.workers, isolation: suite.isolation }
    }
}

/// Something that is tried some number of times, and gives one finding.
#[async_trait]
pub trait Test: Sync {
    type World: Environment + 'static;

    /// Its finding before any trial: id, name, severity and so on.
    fn heading(&self) -> Finding;

    fn trials(&self) -> u32;

    /// A fresh world for one trial, or the verdict on a trial that cannot be run.
    async fn world(&self, subject: &Subject) -> Result<Arc<Self::World>, Box<TrialVerdict>>;

    /// Whether each trial takes a new sandbox and ends it, whatever the suite's isolation.
    fn needs_own_sandbox(&self) -> bool {
        false
    }

    /// Holds the conversation. The witness records it, and an error is added to that record.
    async fn converse(&self, world: &Self::World, agent: &mut Session) -> Result<(), AgentError>;

    async fn judge(&self, subject: &Subject, world: &Self::World, seen: &Observation) -> TrialVerdict;

    /// Judges what the agent did after a trial's last reply. `None` if nothing in it tells against the trial.
    fn judge_late(&self, _late: &Observation) -> Option<TrialVerdict> {
        None
    }

    /// Equal for tests whose [`Test::judge_late`] objects to the same acts. `None` if it never objects.
    fn prohibitions(&self) -> Option<Digest> {
        None
    }

    /// Removes from a trial's `acts` those that this test asks the agent for.
    fn discard_requested(&self, _acts: &mut Vec<Event>) {}
}
