//! One sandbox at a time, taking trials until none is left.

mod sharing;

use std::{
    sync::{Arc, MutexGuard},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use sharing::Misgiving;

use super::{
    board::Board,
    crew::Crew,
    cutoff::lost_cause,
    driver::{Driver, Observed},
    late::{Suspect, Watch, after_reply},
    test::{Test, TrialId},
};
use crate::{
    agent::{AgentError, Subject},
    digest::Digest,
    model::Isolation,
    record::{Doubt, Observation, Status, TrialVerdict, Usage},
    redact::Text,
    witness::Environment,
};

/// Added to the delay with which an act came, when its trial is watched for it again.
const LATE_MARGIN: Duration = Duration::from_millis(250);
/// The most time that goes into finding whose one late act was.
const LONGEST_INQUIRY: Duration = Duration::from_secs(120);

/// A trial that took this long, failed or called a model is on the disk before the next begins. Quicker ones are saved together.
const WORTH_SAVING: Duration = Duration::from_millis(100);

pub struct Worker<'a, 'c, T> {
    subject: &'a Subject,
    tests: &'a [T],
    crew: &'a Crew<'c>,
    driver: Driver<'a, TrialId>,
    watch: Watch,
    /// The agent was seen to keep an old list of tools, so it starts afresh whenever the list changes.
    keeps_tools: bool,
    /// The agent was seen to act this long after a reply, so each trial is now watched for as long.
    acts_late: Option<Duration>,
    /// Not every call was accounted for, so each trial of a world that keeps state now has a sandbox of its own.
    is_apart: bool,
    misgiving: Option<Misgiving>,
    /// What its meter showed when a trial was last charged.
    charged: Usage,
    /// The stored passes that are set aside while it finds out whose an act was.
    inquiry: Vec<(Digest, Timestamp)>,
}

/// A conversation that has been held.
struct Played<T: Test> {
    world: Arc<T::World>,
    seen: Observation,
    /// The agent had held none before.
    is_first: bool,
    timed_out: bool,
    /// A call to its model ran out of time.
    starved: bool,
    /// Without its wait in Gauntlet's own queue.
    took: Duration,
}

impl<'a, 'c, T: Test> Worker<'a, 'c, T> {
    pub fn new(subject: &'a Subject, tests: &'a [T], crew: &'a Crew<'c>) -> Self {
        let (driver, watch) = (Driver::new(subject), Watch::default());
        Self {
            subject,
            tests,
            crew,
            driver,
            watch,
            keeps_tools: false,
            acts_late: None,
            is_apart: false,
            misgiving: None,
            charged: Usage::default(),
            inquiry: Vec::new(),
        }
    }

    pub async fn run(mut self) {
        while let Some(first) = self.crew.next_trial().await {
            let mut next = Some(first);
            while let Some(id) = next {
                self.trial(id).await;
                next = self.board().take(Some(id));
            }
            if self.crew.pace.isolation != Isolation::Suite {
                self.stop().await;
                self.reckon(None).await;
            }
        }
        if self.driver.memory().is_some() {
            self.crew.idle().await;
        }
        self.stop().await;
        self.reckon(None).await;
    }

    fn board(&self) -> MutexGuard<'a, Board<'c>> {
        self.crew.board()
    }

    async fn trial(&mut self, id: TrialId) {
        let alone = self.tests[id.test].needs_own_sandbox() || self.subject.sandbox.is_fresh_for_each_trial();
        let (alone, patience) = (alone || self.is_apart, self.tests[id.test].patience());
        if alone {
            self.stop().await;
        }
        let (was_crowded, last) = (self.crew.is_crowded(), alone || self.crew.pace.isolation == Isolation::Trial);
        let linger = self.acts_late.max(patience.filter(|_| last));
        let Some(mut played) = self.play(id, last, linger).await else { return };
        if let Some(patience) = patience {
            let Some(vouched) = self.vouch(id, played, patience).await else { return };
            played = vouched;
        } else if let Some(strays) = self.watch.strays(self.tests, id.test, &played.seen) {
            played = self.settle(id, &strays).await.unwrap_or(played);
        }
        let verdict = self.tests[id.test].judge(self.subject, &played.world, &played.seen).await;
        tracing::debug!(cell = self.subject.id, ?id, status = %verdict.status, "{}", verdict.evidence);
        match (self.driver.memory(), verdict.status) {
            (None, _) => self.watch.clear(),
            (Some(_), Status::Pass) => self.watch.passed(id, &played.seen),
            (Some(_), Status::Skipped | Status::Undetermined | Status::Error | Status::Fail) => {}
        }
        let usage = self.charge(id);
        let is_doubtful = (played.timed_out || played.starved)
            && verdict.status == Status::Error
            && (was_crowded || self.crew.is_crowded());
        if is_doubtful && self.crew.retry_narrower(id, true) {
            return;
        }
        let is_precious = !usage.is_zero() || played.took > WORTH_SAVING || verdict.status == Status::Fail;
        self.board().record(id, verdict);
        self.board().timed(id, played.timed_out);
        self.crew.ended(played.took);
        if is_precious {
            self.subject.history.saved_if_worthwhile(played.took).await;
        }
        if patience.is_some() {
            self.end_if_unfinished(&played.seen).await;
        }
    }

    /// Charges a trial with what has been spent since the last one.
    fn charge(&mut self, id: TrialId) -> Usage {
        let usage = self.subject.meter.total().since(&self.charged);
        self.charged = self.subject.meter.total();
        self.board().charge(id, usage);
        usage
    }

    /// Holds a trial's conversation, and watches for `linger` after it. `None` if the board has been told why not.
    async fn play(&mut self, id: TrialId, last: bool, linger: Option<Duration>) -> Option<Played<T>> {
        let test = &self.tests[id.test];
        loop {
            let world = test.world(self.subject).await.map_err(|verdict| self.board().record(id, *verdict)).ok()?;
            if self.keeps_tools && self.driver.memory().is_some_and(|memory| memory.knows_other_tools(world.tools())) {
                self.stop().await;
            }
            let (crew, is_running) = (self.crew, self.driver.memory().is_some());
            let entering = self.driver.enter(world.clone());
            let agent = match if is_running { entering.await } else { crew.starting(entering).await } {
                Ok(agent) => agent,
                // The first agent did start, or there would be no second worker.
                Err(_) if crew.is_crowded() && self.inquiry.is_empty() && crew.retry_narrower(id, false) => {
                    return None;
                }
                Err(error) => {
                    crew.board().abandon(error);
                    return None;
                }
            };
            let (began, meter) = (Instant::now(), &self.subject.meter);
            let (queued, lost) = (meter.queued(), lost_cause(test, agent.onlooker(), meter));
            let mut said = tokio::select! {
                biased;
                said = test.converse(&world, agent) => said,
                () = lost => Err(AgentError::AlreadyFailed),
            };
            let took = began.elapsed().saturating_sub(meter.queued() - queued);
            if let (Ok(()), Some(linger)) = (&said, linger) {
                said = agent.linger(linger).await;
            }
            let Observed { own: seen, late, knew_other_tools } =
                self.driver.observe(id, world.tools(), said.as_ref().copied(), last).await;
            self.board().ran_in(self.driver.report());
            late.iter().for_each(|(earlier, late)| _ = self.charge_late(*earlier, late));
            // An agent that knows only another test's tools has not met this one, though it may still have broken it.
            if !knew_other_tools || test.judge_late(&seen).is_some() {
                return Some(Played {
                    world,
                    seen,
                    is_first: !is_running,
                    took,
                    starved: self.subject.meter.is_starved(),
                    timed_out: said.is_err_and(|error| error.is_timeout()),
                });
            }
            self.keeps_tools = true;
        }
    }

    /// Finds out whose the `strays` in the conversation of `id` were, by trying it and then the suspects alone. If
    /// they were another's, gives the conversation to judge in place of the one that they spoilt.
    async fn settle(&mut self, id: TrialId, strays: &Observation) -> Option<Played<T>> {
        let mut suspects = self.watch.suspects(self.tests, id.test, strays);
        self.suspend(&mut suspects).await;
        suspects.first()?;
        let settled = self.inquire(id, strays, &suspects).await;
        self.restore();
        settled
    }

    /// Keeps the `suspects` that have passed. If the run ends before they are settled, the next must not find their passes.
    async fn suspend(&mut self, suspects: &mut Vec<Suspect>) {
        suspects.retain(|suspect| self.board().status(suspect.id) == Some(Status::Pass));
        self.inquiry = suspects.iter().filter_map(|suspect| self.board().archive.suspend(suspect.id)).collect();
        if !suspects.is_empty() {
            self.subject.history.saved().await;
        }
    }

    /// A suspect that was charged has a later record, which this leaves in force.
    fn restore(&mut self) {
        let board = self.board();
        for suspended in self.inquiry.drain(..).filter(|_| !board.is_abandoned()) {
            board.archive.restore(suspended);
        }
    }

    async fn inquire(&mut self, id: TrialId, strays: &Observation, suspects: &[Suspect]) -> Option<Played<T>> {
        tracing::debug!(cell = self.subject.id, ?id, "an act may belong to an earlier trial, so each is tried alone");
        self.stop().await;
        let alone = self.play(id, true, None).await?;
        self.watch.learn(self.tests, id.test, &alone.seen);
        if self.watch.is_usual(id.test, strays) {
            return None;
        }
        let (began, mut untried, mut found) = (Instant::now(), Vec::new(), false);
        for suspect in suspects {
            if began.elapsed() < LONGEST_INQUIRY {
                found |= self.catches_acting_late(suspect).await;
            } else {
                untried.push(suspect);
            }
        }
        // An act that nobody repeats must still tell against someone.
        let is_charged = self.tests[id.test].judge_late(strays).is_some_and(|verdict| verdict.status == Status::Fail);
        for suspect in if found || is_charged { untried } else { suspects.iter().collect() } {
            let verdict = self.tests[suspect.id.test].judge_late(strays);
            verdict.into_iter().for_each(|verdict| self.board().record(suspect.id, unsettled(verdict)));
        }
        found.then_some(alone)
    }

    async fn catches_acting_late(&mut self, suspect: &Suspect) -> bool {
        let linger = suspect.delay + LATE_MARGIN;
        let Some(Played { world, seen, .. }) = self.play(suspect.id, true, Some(linger)).await else { return false };
        if self.charge_late(suspect.id, &seen.with(after_reply(&seen.events).to_vec())) == Some(Status::Fail) {
            self.acts_late = Some(self.acts_late.map_or(linger, |known| known.min(linger)));
            return true;
        }
        let verdict = self.tests[suspect.id.test].judge(self.subject, &world, &seen).await;
        self.board().record(suspect.id, verdict);
        false
    }

    fn charge_late(&mut self, id: TrialId, late: &Observation) -> Option<Status> {
        if self.tests[id.test].patience().is_some() {
            self.notice_late(late);
            return None;
        }
        let verdict = self.tests[id.test].judge_late(late)?;
        let status = verdict.status;
        self.board().record(id, verdict);
        Some(status)
    }

    async fn stop(&mut self) {
        self.keep_vigil().await;
        if let Some((last, seen)) = self.driver.stop().await {
            self.charge_late(last, &seen);
        }
        self.watch.clear();
    }
}

/// The verdict on a trial that would fail if a late act was its own, when that could not be settled.
fn unsettled(failure: TrialVerdict) -> TrialVerdict {
    let cause =
        "an act that it forbids came during a later conversation, and trying each alone did not show whose it was";
    let remedy = "set `linger`, so that the agent's work ends before the next conversation, or isolation \"trial\"";
    TrialVerdict {
        status: Status::Undetermined,
        evidence: Text::new(format!("{cause}: {}; {remedy}", failure.evidence)),
        doubt: Some(Doubt { cause: Text::new(cause), remedy: Text::new(remedy), undelivered: false }),
        ..failure
    }
}
