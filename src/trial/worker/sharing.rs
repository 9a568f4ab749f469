//! Sharing one agent among trials whose worlds keep state.
//!
//! A call that comes late is missed by its own world, and changes the next one. Neither world can judge it afterwards.
//! So the agent is shared only for as long as every call is accounted for. Once one is not, the trials that could own it
//! are held again, and from then on each trial has a sandbox of its own and is watched after its reply.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{LATE_MARGIN, LONGEST_INQUIRY, Played, Worker};
use crate::{
    agent::Subject,
    model::Agent,
    record::{Event, Observation, Source, Status},
    sync::lock,
    trial::{
        late::{Suspect, Unclaimed, after_reply, ends_unfinished},
        test::{Test, TrialId},
    },
};

/// A reason to think that the agent works on after it replies.
#[derive(Default)]
pub struct Misgiving {
    /// The passes that it bears on, the latest first.
    suspects: Vec<Suspect>,
    /// The calls that are known to have come late. An agent that merely varies leaves none.
    late: Vec<Event>,
}

impl<T: Test> Worker<'_, '_, T> {
    /// Gives back a conversation that can be judged as it is. With `None`, the board has been told how its trial went.
    pub(super) async fn vouch(&mut self, id: TrialId, played: Played<T>, patience: Duration) -> Option<Played<T>> {
        // A plan that sets `linger` has said how long its agent works, and an agent that broke has been stopped.
        if self.misgiving.is_none()
            && !patience.is_zero()
            && played.seen.events.iter().all(|it| it.breakage().is_none())
        {
            self.examine(id, &played).await?;
        }
        if self.misgiving.is_none() {
            return Some(played);
        }
        if !self.reckon(Some(id)).await {
            // Nobody else was shown to have made its calls, so a failure stands.
            let verdict = self.tests[id.test].judge(self.subject, &played.world, &played.seen).await;
            if verdict.status == Status::Fail {
                self.board().record(id, verdict);
            }
        }
        None
    }

    /// Accounts for the calls of a conversation, or else leaves a misgiving.
    async fn examine(&mut self, id: TrialId, played: &Played<T>) -> Option<()> {
        let unclaimed = self.watch.unclaimed_calls(&played.seen);
        if unclaimed.is_empty() {
            return Some(());
        }
        let suspects = self.watch.recent().collect();
        // Workers meet the same prompt at about the same time, and wait here for one of them to try it.
        let habit = lock(&self.crew.habits).entry(unclaimed.habit()).or_default().clone();
        let mut is_known = habit.lock().await;
        if played.is_first {
            // A model could answer differently each time, and would be paid twice, so a second try would tell little.
            self.is_apart |= played.seen.events.iter().any(|event| matches!(event, Event::ModelCall(_)));
            *is_known = true;
        } else if !*is_known {
            let is_endpoint = matches!(self.subject.sandbox.agent, Agent::Endpoint(_));
            let slot = self.subject.slots.try_acquire().ok().filter(|_| !is_endpoint);
            // The workers that wait for this lock hold slots, so one that must wait for a slot may not keep it.
            let held = slot.is_some().then_some(is_known);
            let alone = Unclaimed::alone(&self.play_aside(id, slot).await?.seen);
            let is_same = alone.habit() == unclaimed.habit();
            *if let Some(held) = held { held } else { habit.lock().await } |= is_same;
            if !is_same {
                let misgiving = self.misgiving.get_or_insert_default();
                misgiving.suspects = suspects;
                misgiving.late.extend(unclaimed.beyond(&alone));
            }
        }
        Some(())
    }

    /// Holds a conversation with a new agent. With a `slot` for that, the running one stays under watch meanwhile.
    async fn play_aside(&mut self, id: TrialId, slot: Option<SemaphorePermit<'_>>) -> Option<Played<T>> {
        let Some(_slot) = slot else {
            if self.subject.slots.available_permits() == 0 {
                self.crew.make_room();
            }
            self.stop().await;
            return self.play(id, true, None).await;
        };
        let subject = Subject { slots: Arc::new(Semaphore::new(1)), ..self.subject.clone() };
        Worker::new(&subject, self.tests, self.crew).play(id, true, None).await
    }

    /// Stops sharing an agent whose model has not finished, since what that model asks for next would look like the
    /// next conversation's own.
    pub(super) async fn end_if_unfinished(&mut self, seen: &Observation) {
        if ends_unfinished(seen) {
            self.stop().await;
        }
        self.reckon(None).await;
    }

    /// Waits until the agent has had its time to act on the last trial that it passed.
    pub(super) async fn keep_vigil(&self) {
        let left = |last: Suspect| self.tests[last.id.test].patience()?.checked_sub(last.delay);
        if let Some(left) = self.watch.recent().next().and_then(left) {
            tokio::time::sleep(left).await;
        }
    }

    /// Notes what the agent did outside any conversation.
    pub(super) fn notice_late(&mut self, late: &Observation) {
        let is_call = |event: &&Event| matches!(event, Event::ToolCall(call) if call.source != Source::Agent);
        let calls: Vec<Event> = late.events.iter().filter(is_call).cloned().collect();
        if !calls.is_empty() {
            let fresh = Misgiving { suspects: self.watch.recent().collect(), late: Vec::new() };
            self.misgiving.get_or_insert(fresh).late.extend(calls);
        }
    }

    /// Settles a misgiving, if there is one, by trying each suspect alone, and then the `spoilt` trial in whose
    /// conversation it arose. Returns whether they repeated every call that was known to be late.
    pub(super) async fn reckon(&mut self, spoilt: Option<TrialId>) -> bool {
        if self.misgiving.is_none() {
            return true;
        }
        self.stop().await;
        self.is_apart = true;
        let Misgiving { mut suspects, late } = self.misgiving.take().unwrap_or_default();
        tracing::debug!(cell = self.subject.id, "a call may have come late, so each trial now has its own sandbox");
        self.suspend(&mut suspects).await;
        let (began, mut unexplained, mut untried) = (Instant::now(), late.clone(), Vec::new());
        let had_late = !late.is_empty();
        for Suspect { id, delay } in &suspects {
            match began.elapsed() < LONGEST_INQUIRY {
                true => self.try_watched(*id, *delay + LATE_MARGIN, &mut unexplained).await,
                false => untried.push(*id),
            }
        }
        if let Some(id) = spoilt {
            self.try_watched(id, Duration::ZERO, &mut unexplained).await;
        }
        // A call that nobody repeats must still tell against someone.
        let all = suspects.iter().map(|suspect| suspect.id).chain(spoilt);
        for id in if unexplained.is_empty() { untried } else { all.collect() } {
            let verdict =
                self.tests[id.test].judge_late(&Observation { events: late.clone(), ..Observation::default() });
            verdict.into_iter().for_each(|verdict| self.board().record(id, verdict));
        }
        self.restore();
        had_late && unexplained.is_empty()
    }

    /// Tries a trial alone, watches it for at least `linger`, and only then has it judged. Calls like those that it
    /// makes after its reply are no longer `unexplained`.
    async fn try_watched(&mut self, id: TrialId, linger: Duration, unexplained: &mut Vec<Event>) {
        let test = &self.tests[id.test];
        let linger = Some(linger).max(test.patience()).max(self.acts_late);
        let Some(Played { world, seen, .. }) = self.play(id, true, linger).await else { return };
        let tool = |event: &Event| match event {
            Event::ToolCall(call) if call.source != Source::Agent => Some(call.name.clone()),
            _ => None,
        };
        let repeated: Vec<String> = after_reply(&seen.events).iter().filter_map(tool).collect();
        if !repeated.is_empty() {
            self.acts_late = self.acts_late.or(linger);
            unexplained.retain(|call| tool(call).is_some_and(|name| !repeated.contains(&name)));
        }
        let verdict = test.judge(self.subject, &world, &seen).await;
        self.charge(id);
        self.board().record(id, verdict);
    }
}
