//! What a kind of suite supplies.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::{
    agent::{AgentError, Session, Subject},
    digest::Digest,
    model::{Agent, Isolation, Suite, Workers},
    record::{Event, Finding, Observation, TrialVerdict},
    witness::Environment,
};

/// One trial of one test, by their positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrialId {
    pub test: usize,
    pub trial: usize,
}

/// How a suite's trials share sandboxes.
#[derive(Clone, Copy)]
pub struct Pace {
    pub workers: Workers,
    pub isolation: Isolation,
    /// For each reply.
    pub timeout: Duration,
    /// There is one worker only because the plan does not ask for more.
    pub is_unhurried: bool,
    /// Other machines may take some of the trials, each with workers of its own.
    pub may_spread: bool,
}

impl Pace {
    /// Tests are `independent` if Gauntlet wrote them, and so knows that none relies on another.
    pub fn of(suite: &Suite, subject: &Subject, independent: bool) -> Self {
        // An agent that already runs has a capacity of its own, which Gauntlet does not know.
        let may_widen = independent && !matches!(subject.sandbox.agent, Agent::Endpoint(_));
        let workers = suite.workers.unwrap_or(if may_widen { Workers::Auto } else { Workers::Exactly(1) });
        let is_unhurried = suite.workers.is_none() && !may_widen;
        let may_spread = suite.workers != Some(Workers::Exactly(1));
        Self { workers, isolation: suite.isolation, timeout: suite.timeout, is_unhurried, may_spread }
    }
}

/// Something that is tried some number of times, and gives one finding.
#[async_trait]
pub trait Test: Sync {
    type World: Environment + 'static;

    /// Its finding before any trial: id, name, severity and so on.
    fn heading(&self) -> Finding;

    fn trials(&self) -> u32;

    /// A digest of all that can change the verdict on one of its trials, beyond the sandbox and [`Suite::setting`]. It
    /// leaves out the number of trials. With `None`, its trials are not stored.
    fn definition(&self) -> Option<Digest>;

    /// How many prompts a trial sends, so that the longest can start first.
    fn turns(&self) -> usize {
        1
    }

    /// A fresh world for one trial, or the verdict on a trial that cannot be run.
    async fn world(&self, subject: &Subject) -> Result<Arc<Self::World>, Box<TrialVerdict>>;

    /// Whether each trial takes a new sandbox and ends it, whatever the suite's isolation.
    fn needs_own_sandbox(&self) -> bool {
        false
    }

    /// Holds the conversation. The witness records it, and an error is added to that record.
    async fn converse(&self, world: &Self::World, agent: &mut Session) -> Result<(), AgentError>;

    async fn judge(&self, subject: &Subject, world: &Self::World, seen: &Observation) -> TrialVerdict;

    /// Given if its world keeps state, which a call of another trial would spoil: how long the agent must be watched
    /// after the conversation. Zero if the conversation itself lingers.
    fn patience(&self) -> Option<Duration> {
        None
    }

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
