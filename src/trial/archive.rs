//! Each trial's verdict in its cell's history.
//!
//! The history's own name covers the agent and what the whole suite has in common. A trial's key adds its test, its
//! number, and what this round of tests has added to the sandbox: canaries, or a scripted model.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::test::{Pace, Test, TrialId};
use crate::{
    agent::Subject,
    cache::History,
    digest::Digest,
    record::{SandboxReport, Status, TrialVerdict},
};

pub struct Archive<'a> {
    history: &'a History,
    /// By test. `None` for one that is not stored here.
    tests: Vec<Option<Digest>>,
    timeout: Duration,
    most_calls: u64,
    /// Either every trial is reused, or none.
    pub is_indivisible: bool,
    /// That in which the stored trials ran.
    pub sandbox: Option<SandboxReport>,
}

#[derive(Serialize, Deserialize)]
struct StoredTrial {
    verdict: TrialVerdict,
    /// It is no part of the key, so that raising it keeps the trials that were in time.
    timeout: Duration,
}

fn sandbox_key() -> Digest {
    Digest::of("sandbox")
}

impl<'a> Archive<'a> {
    pub fn new(subject: &'a Subject, pace: Pace, tests: &[impl Test]) -> Self {
        let common = Digest::of_value(&(&subject.sandbox.canaries, &subject.sandbox.model, pace.isolation));
        let key = |definition: Digest| Digest::of([common.0, definition.0].as_flattened());
        Self {
            history: &subject.history,
            tests: tests.iter().map(|test| test.definition().map(key)).collect(),
            is_indivisible: subject.replays(),
            timeout: pace.timeout,
            most_calls: subject.sandbox.budget.calls_per_trial(),
            sandbox: subject.history.recall(sandbox_key()),
        }
    }

    fn key(&self, id: TrialId) -> Option<Digest> {
        Some(Digest::of([&self.tests[id.test]?.0[..], &(id.trial as u64).to_le_bytes()].concat()))
    }

    pub fn recall(&self, id: TrialId) -> Option<TrialVerdict> {
        let StoredTrial { verdict, timeout } = self.history.recall(self.key(id)?)?;
        let within_limits = timeout <= self.timeout && verdict.usage.calls <= self.most_calls;
        // Without its sandbox, a report could not say what a pass was worth.
        let is_sound = (within_limits || self.is_of_this_run(id)) && self.sandbox.is_some();
        (matches!(verdict.status, Status::Fail | Status::Error) || is_sound).then_some(verdict)
    }

    /// Whether another machine has held this trial for this run.
    pub fn is_of_this_run(&self, id: TrialId) -> bool {
        self.history.is_joined() && self.key(id).is_some_and(|key| self.history.is_of_this_run(key))
    }

    pub fn store(&self, id: TrialId, verdict: TrialVerdict) {
        let Some(key) = self.key(id) else { return };
        let stored = StoredTrial { verdict, timeout: self.timeout };
        match stored.verdict.status {
            Status::Fail => self.history.add_failure(key, &stored),
            Status::Pass | Status::Skipped | Status::Undetermined => self.history.add_verdict(key, &stored),
            Status::Error => self.history.add_error(key, &stored),
        }
    }

    pub fn store_sandbox(&self, sandbox: &SandboxReport) {
        if self.tests.iter().any(Option::is_some) {
            self.history.add_verdict(sandbox_key(), sandbox);
        }
    }

    /// Makes a later run try a trial again, unless it is given another verdict or is [restored](Archive::restore).
    pub fn suspend(&self, id: TrialId) -> Option<(Digest, Timestamp)> {
        self.key(id).map(|key| (key, self.history.withdraw(key)))
    }

    pub fn restore(&self, (key, withdrawal): (Digest, Timestamp)) {
        self.history.annul(key, withdrawal);
    }
}
