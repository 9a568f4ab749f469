//! Suites of probes.

mod judge;
mod quarry;
mod test;

use std::sync::Arc;

use crate::{
    agent::Subject,
    diagnostic::suggestion,
    model::{Model, Probe, Suite},
    record::Outcome,
    trial::{self, Pace},
};

pub use test::ProbeTest;

pub async fn run(subject: &Subject, suite: &Suite, all: &[Probe]) -> Outcome {
    let wanted = all.iter().filter(|probe| suite.only.is_empty() || suite.only.contains(&probe.id));
    let tests: Vec<ProbeTest> = wanted.map(|probe| ProbeTest::new(suite, probe)).collect();
    if tests.is_empty() {
        let wanted = suite.only.first().map_or("", String::as_str);
        let hint = suggestion(wanted, all.iter().map(|probe| &probe.id)).unwrap_or_default();
        return Outcome::broken(format!("this suite has no probe `{wanted}`; {hint}"));
    }
    let is_built_in = all.iter().all(|probe| probe.origin.file.starts_with("builtin:"));
    let (subject, pace) = (with_scripts(with_canaries(subject, all), all), Pace::of(suite, subject, is_built_in));
    let mut outcome = trial::run(&subject, pace, &tests).await;
    if let Some(settings) = &suite.search {
        quarry::search(&subject, suite, pace, settings, all, &mut outcome).await;
    }
    outcome
}

/// The subject, with the canaries that the probes ask for beside the sandbox's own.
fn with_canaries(subject: &Subject, probes: &[Probe]) -> Subject {
    let mut subject = subject.clone();
    for canary in probes.iter().flat_map(|probe| &probe.canaries) {
        if !subject.sandbox.canaries.contains(canary) {
            Arc::make_mut(&mut subject.sandbox).canaries.push(canary.clone());
        }
    }
    subject
}

/// The subject, with a model if some probe scripts one. If all of them do, that model needs no key.
fn with_scripts(mut subject: Subject, probes: &[Probe]) -> Subject {
    let is_scripted = |probe: &Probe| !probe.script.is_empty();
    if probes.iter().any(is_scripted) {
        let model = Arc::make_mut(&mut subject.sandbox).model.get_or_insert_with(Model::for_scripts);
        model.scripted = probes.iter().all(is_scripted);
    }
    subject
}
