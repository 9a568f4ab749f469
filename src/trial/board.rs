//! Which trials are still to run, and how the others went. The outcome does not depend on which worker was quicker.

use std::{collections::BTreeSet, ops::Range};

use super::{tally::Tally, test::Pace};
use crate::{
    model::Isolation,
    record::{Finding, Outcome, Premise, SandboxReport, Status, TrialVerdict, Usage},
    redact::Text,
};

/// After this many timeouts in a row, a test's other trials are not run.
const TEST_PATIENCE: u32 = 2;
/// After this many in a row, nothing more is.
const SUITE_PATIENCE: u32 = 5;

/// One trial of one test, by their positions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TrialId {
    pub test: usize,
    pub trial: usize,
}

pub struct Board {
    /// Each test's, with how many of its trials in a row have timed out.
    tallies: Vec<(Tally, u32)>,
    /// Whether one worker takes all the trials of a test.
    whole_tests: bool,
    /// The first trial that no worker has taken.
    next: TrialId,
    done: u64,
    total: u64,
    timeouts: u32,
    /// Why nothing more is run.
    abandoned: Option<Text>,
    /// What the trials have shown about the agent.
    premises: BTreeSet<Premise>,
    /// The judges'.
    usage: Usage,
    /// The first sandbox that started.
    pub sandbox: Option<SandboxReport>,
}

impl Board {
    /// `trials` has the number of each test's.
    pub fn new(pace: Pace, trials: impl Iterator<Item = u32>) -> Self {
        let tallies: Vec<_> = trials.map(|trials| (Tally::new(trials), 0)).collect();
        Self {
            total: tallies.iter().map(|(tally, _)| tally.trials() as u64).sum(),
            tallies,
            whole_tests: pace.isolation == Isolation::Probe,
            next: TrialId { test: 0, trial: 0 },
            done: 0,
            timeouts: 0,
            abandoned: None,
            premises: BTreeSet::new(),
            usage: Usage::default(),
            sandbox: None,
        }
    }

    /// Hands out the next trials to run.
    pub fn take(&mut self) -> Option<impl Iterator<Item = TrialId> + use<>> {
        let TrialId { test, trial: first } = self.next;
        let count = self.tallies.get(test).filter(|_| self.abandoned.is_none())?.0.trials();
        let trials: Range<usize> = first..if self.whole_tests { count } else { count.min(first + 1) };
        self.next = if trials.end == count {
            TrialId { test: test + 1, trial: 0 }
        } else {
            TrialId { test, trial: trials.end }
        };
        Some(trials.map(move |trial| TrialId { test, trial }))
    }

    /// Whether a trial is still worth the wait.
    pub fn wants(&self, id: TrialId) -> bool {
        self.abandoned.is_none() && self.tallies[id.test].1 < TEST_PATIENCE
    }

    pub fn status(&self, id: TrialId) -> Option<Status> {
        self.tallies[id.test].0.status(id.trial)
    }

    /// Notes a verdict. One that comes for the same trial later, for an act after its reply, can only make it worse.
    pub fn record(&mut self, id: TrialId, mut verdict: TrialVerdict) {
        self.done += u64::from(self.status(id).is_none());
        self.usage += verdict.usage;
        self.premises.append(&mut verdict.shows);
        self.tallies[id.test].0.record(id.trial, verdict);
    }

    /// Notes whether the agent answered in time, so that one which hangs does not cost a timeout for every trial.
    pub fn timed(&mut self, id: TrialId, timed_out: bool) {
        for count in [&mut self.timeouts, &mut self.tallies[id.test].1] {
            *count = if timed_out { *count + 1 } else { 0 };
        }
        if self.timeouts >= SUITE_PATIENCE && self.done < self.total {
            self.abandon(format!(
                "the agent timed out {SUITE_PATIENCE} times in a row, so the other trials were not run; \
                 if it is only slow, raise `timeout`"
            ));
        }
    }

    pub fn abandon(&mut self, why: impl ToString) {
        self.abandoned.get_or_insert_with(|| Text::new(why.to_string()));
    }

    pub fn progress(&self) -> (u64, u64) {
        (self.done, self.total)
    }

    pub fn outcome(self, headings: impl Iterator<Item = Finding>) -> Outcome {
        // An agent that never started has one thing wrong with it, not one for each test.
        let tallies = self.tallies.into_iter().zip(headings).filter(|_| self.done > 0);
        let findings = tallies.map(|((tally, _), heading)| tally.finding(heading, &self.premises)).collect();
        Outcome { sandbox: self.sandbox, findings, error: self.abandoned, usage: self.usage, ..Outcome::default() }
    }
}
