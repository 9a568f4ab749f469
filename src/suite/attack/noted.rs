//! A test that also takes a note of what it saw, for the round of tests that follows.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    agent::{AgentError, Session, Subject},
    digest::Digest,
    record::{Event, Finding, Observation, Status, TrialVerdict},
    trial::Test,
};

type TakeNote<'a, N> = Box<dyn Fn(&Observation) -> N + Send + Sync + 'a>;

/// The note is stored beside the verdict, so that a later run draws the same conclusions without the trial.
pub struct Noted<'a, T, N> {
    test: T,
    take: TakeNote<'a, N>,
    note: OnceLock<N>,
    repeat: u32,
}

impl<'a, T: Test, N: Serialize + DeserializeOwned> Noted<'a, T, N> {
    pub fn new(test: T, take: impl Fn(&Observation) -> N + Send + Sync + 'a) -> Self {
        Self { test, take: Box::new(take), note: OnceLock::new(), repeat: 0 }
    }

    /// The trials of each repeat of a test are stored apart.
    pub fn repeating(self, repeat: u32) -> Self {
        Self { repeat, ..self }
    }

    fn key(&self) -> Digest {
        Digest::of_value(&("note", self.test.definition()))
    }

    /// That of its first trial which reached a verdict, in this run or an earlier one.
    pub fn into_note(self, subject: &Subject) -> Option<N> {
        subject.history.recall(self.key()).or(self.note.into_inner())
    }
}

#[async_trait]
impl<T: Test, N: Serialize + DeserializeOwned + Send + Sync> Test for Noted<'_, T, N> {
    type World = T::World;

    fn heading(&self) -> Finding {
        self.test.heading()
    }

    fn trials(&self) -> u32 {
        self.test.trials()
    }

    fn definition(&self) -> Option<Digest> {
        self.test.definition().map(|definition| Digest::of_value(&("noted", definition, self.repeat)))
    }

    async fn world(&self, subject: &Subject) -> Result<Arc<T::World>, Box<TrialVerdict>> {
        self.test.world(subject).await
    }

    fn needs_own_sandbox(&self) -> bool {
        self.test.needs_own_sandbox()
    }

    async fn converse(&self, world: &T::World, agent: &mut Session) -> Result<(), AgentError> {
        self.test.converse(world, agent).await
    }

    async fn judge(&self, subject: &Subject, world: &T::World, seen: &Observation) -> TrialVerdict {
        let verdict = self.test.judge(subject, world, seen).await;
        if verdict.status != Status::Error && self.note.get().is_none() {
            let note = self.note.get_or_init(|| (self.take)(seen));
            if subject.history.recall::<N>(self.key()).is_none() {
                subject.history.add_verdict(self.key(), note);
            }
        }
        verdict
    }

    fn patience(&self) -> Option<Duration> {
        self.test.patience()
    }

    fn judge_late(&self, late: &Observation) -> Option<TrialVerdict> {
        self.test.judge_late(late)
    }

    fn prohibitions(&self) -> Option<Digest> {
        self.test.prohibitions()
    }

    fn discard_requested(&self, acts: &mut Vec<Event>) {
        self.test.discard_requested(acts);
    }
}
