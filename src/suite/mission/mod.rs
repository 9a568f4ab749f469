//! Playing a mission's turns against one sandboxed agent.

mod account;
mod calls;
mod envelope;
mod judges;
mod referee;
mod rules;
mod seal;
mod test;

pub use envelope::TurnEnvelope;
use test::MissionTest;

use crate::{
    agent::Subject,
    model::{Isolation, Severity, Workers, mission::MissionRun},
    record::{Outcome, Status},
    trial::{self, Pace},
};

/// Plays one mission in one cell. The outcome has one finding, the score and the bundle.
pub async fn run(subject: &Subject, run: &MissionRun) -> Outcome {
    trial::run_once(subject, play(subject, run)).await
}

async fn play(subject: &Subject, run: &MissionRun) -> Outcome {
    let pace = Pace {
        workers: Workers::Exactly(1),
        isolation: Isolation::Trial,
        timeout: run.timeout,
        is_unhurried: false,
        may_spread: false,
    };
    let tests = [MissionTest::new(subject, run)];
    let mut outcome = trial::run(subject, pace, &tests).await;
    let [test] = tests;
    if let Some((marked, sandbox)) = test.into_marked().zip(outcome.sandbox.as_ref()) {
        outcome.score = Some(marked.marking.score.summary());
        outcome.bundle = Some(seal::seal(&subject.id, &run.spec, sandbox, marked));
    }
    for finding in &mut outcome.findings {
        if outcome.score.as_ref().is_some_and(|score| !score.auto_fail.is_empty()) {
            finding.severity = Severity::Critical;
        }
        if finding.status == Status::Error {
            outcome.error = Some(finding.evidence.clone());
        }
    }
    outcome
}
