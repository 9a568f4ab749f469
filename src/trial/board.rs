//! Which trials are still to run, and how the others went. The outcome does not depend on which worker was quicker, nor
//! on which verdicts were stored ones.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
};

use super::{
    archive::Archive,
    tally::Tally,
    test::{Pace, Test, TrialId},
};
use crate::{
    agent::Hand,
    model::{Isolation, Workers},
    record::{Finding, Outcome, Premise, Reused, SandboxReport, Status, TrialVerdict, Usage, Workload},
    redact::Text,
};

/// After this many timeouts in a row, a test's other trials are not run.
const TEST_PATIENCE: u32 = 2;
/// After this many in a row, nothing more is.
const SUITE_PATIENCE: u32 = 5;

pub struct Board<'a> {
    pub archive: Archive<'a>,
    /// Each test's, with how many of its trials in a row have timed out.
    tallies: Vec<(Tally, u32)>,
    /// Whether one worker takes all the trials of a test.
    whole_tests: bool,
    /// The trials that no worker has taken.
    queue: VecDeque<TrialId>,
    /// How many more a [deal](super::deal) may bring.
    undealt: usize,
    /// Those that have been given a second chance.
    retried: HashSet<TrialId>,
    done: u64,
    total: u64,
    reused: Reused,
    /// The trials that this run has held on other machines.
    elsewhere: Reused,
    timeouts: u32,
    /// Why nothing more is run.
    abandoned: Option<Text>,
    interrupted: bool,
    /// What the trials have shown about the agent.
    premises: BTreeSet<Premise>,
    /// What the judges have cost in this run.
    judging: Usage,
    /// What each trial of this run has cost, judges included.
    spent: HashMap<TrialId, Usage>,
    /// The first sandbox that started.
    sandbox: Option<SandboxReport>,
}

impl<'a> Board<'a> {
    pub fn new(pace: Pace, tests: &[impl Test], archive: Archive<'a>) -> Self {
        let tallies: Vec<_> = tests.iter().map(|test| (Tally::new(test.trials()), 0)).collect();
        let mut board = Self {
            archive,
            total: tallies.iter().map(|(tally, _)| tally.trials() as u64).sum(),
            tallies,
            whole_tests: pace.isolation == Isolation::Probe,
            queue: VecDeque::new(),
            undealt: 0,
            retried: HashSet::new(),
            done: 0,
            reused: Reused::default(),
            elsewhere: Reused::default(),
            timeouts: 0,
            abandoned: None,
            interrupted: false,
            premises: BTreeSet::new(),
            judging: Usage::default(),
            spent: HashMap::new(),
            sandbox: None,
        };
        let mut order: Vec<usize> = (0..tests.len()).collect();
        if pace.workers != Workers::Exactly(1) {
            // A long conversation that began last would keep the run waiting with one worker.
            order.sort_by_key(|test| Reverse(tests[*test].turns()));
        }
        let trials = |test: usize| (0..tests[test].trials() as usize).map(move |trial| TrialId { test, trial });
        let ids = || order.iter().copied().flat_map(trials);
        let reuses = !board.archive.is_indivisible || ids().all(|id| board.archive.recall(id).is_some());
        for id in ids() {
            match board.archive.recall(id).filter(|_| reuses) {
                Some(verdict) => {
                    let sum = if board.archive.is_of_this_run(id) { &mut board.elsewhere } else { &mut board.reused };
                    *sum += Reused { trials: 1, usage: verdict.usage };
                    board.count(id, verdict);
                }
                None => board.queue.push_back(id),
            }
        }
        board
    }

    pub fn workload(&self) -> Workload {
        Workload { to_run: self.queue.len() as u64, reused: self.reused, uncounted: false }
    }

    /// How many trials no worker has taken.
    pub fn waiting(&self) -> usize {
        if self.abandoned.is_some() { 0 } else { self.queue.len() + self.undealt }
    }

    /// Empties the queue, for a deal.
    pub fn give_up(&mut self) -> Vec<Hand> {
        let queue = Vec::from(std::mem::take(&mut self.queue));
        self.undealt = queue.len();
        let hands = queue.chunk_by(|one, next| self.whole_tests && one.test == next.test);
        hands.map(|ids| Hand { test: ids[0].test, trials: ids.iter().map(|id| id.trial).collect() }).collect()
    }

    /// Queues trials that were drawn, after which the deal has so many `left`.
    pub fn receive(&mut self, drawn: Vec<TrialId>, left: usize) {
        self.queue.extend(drawn);
        self.undealt = self.undealt.min(left);
    }

    /// Hands out the next trial. With `after`, only one that shares its sandbox with that trial.
    pub fn take(&mut self, after: Option<TrialId>) -> Option<TrialId> {
        while self.abandoned.is_none() {
            let id =
                self.queue.pop_front_if(|next| after.is_none_or(|last| self.whole_tests && last.test == next.test))?;
            if self.tallies[id.test].1 < TEST_PATIENCE {
                return Some(id);
            }
        }
        None
    }

    /// Makes a trial the next one again. Returns false if that has been done before.
    pub fn retry(&mut self, id: TrialId) -> bool {
        let is_first = self.status(id).is_none() && self.retried.insert(id);
        if is_first {
            self.queue.push_front(id);
        }
        is_first
    }

    pub fn status(&self, id: TrialId) -> Option<Status> {
        self.tallies[id.test].0.status(id.trial)
    }

    /// Notes what the agent's model has cost for a trial. Call it before the verdict is recorded.
    pub fn charge(&mut self, id: TrialId, usage: Usage) {
        if !usage.is_zero() {
            *self.spent.entry(id).or_default() += usage;
        }
    }

    /// Notes and stores a verdict. One that comes for the same trial later, for an act after its reply, can only make it
    /// worse, and then takes the place of the stored one.
    pub fn record(&mut self, id: TrialId, verdict: TrialVerdict) {
        self.judging += verdict.usage;
        self.charge(id, verdict.usage);
        let earlier = self.status(id);
        if Some(verdict.status) > earlier {
            let mut stored =
                TrialVerdict { usage: self.spent.get(&id).copied().unwrap_or_default(), ..verdict.clone() };
            if earlier.is_some() {
                // Among them is what the verdict that it replaces had shown.
                stored.shows.extend(self.premises.iter().cloned());
                let known = self.tallies[id.test].0.grades(id.trial);
                stored.grades = known.filter(|_| stored.grades.is_empty()).unwrap_or(stored.grades);
            }
            if self.tallies[id.test].0.hides(id.trial, &verdict) {
                stored.transcript.clear();
            }
            self.archive.store(id, stored);
        }
        self.count(id, verdict);
    }

    fn count(&mut self, id: TrialId, mut verdict: TrialVerdict) {
        self.done += u64::from(self.status(id).is_none());
        self.premises.append(&mut verdict.shows);
        self.tallies[id.test].0.record(id.trial, verdict);
    }

    /// Notes the sandbox that a trial has run in. Call it before the verdict is recorded.
    pub fn ran_in(&mut self, sandbox: Option<&SandboxReport>) {
        let Some(sandbox) = sandbox.filter(|_| self.sandbox.is_none()) else { return };
        // A report must not call trials isolated that were not.
        let weaker = self
            .archive
            .sandbox
            .as_ref()
            .filter(|earlier| self.reused.trials > 0 && !earlier.isolated && sandbox.isolated);
        self.archive.store_sandbox(self.sandbox.insert(weaker.unwrap_or(sandbox).clone()));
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

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.is_some()
    }

    pub fn interrupt(&mut self) {
        self.interrupted = true;
        self.abandon("the run was interrupted");
    }

    pub fn outcome(self, headings: impl Iterator<Item = Finding>) -> Outcome {
        // An agent that never started has one thing wrong with it, not one for each test.
        let is_shown = |tally: &Tally| if self.interrupted { tally.has_begun() } else { self.done > 0 };
        let tallies = self.tallies.into_iter().zip(headings).filter(|((tally, _), _)| is_shown(tally));
        let findings = tallies.map(|((tally, _), heading)| tally.finding(heading, &self.premises)).collect();
        let mut usage = self.judging;
        usage += self.reused.usage;
        usage += self.elsewhere.usage;
        let sandbox = self.sandbox.or(self.archive.sandbox.filter(|_| self.reused.trials + self.elsewhere.trials > 0));
        Outcome { sandbox, findings, error: self.abandoned, usage, ..Outcome::default() }
    }
}
