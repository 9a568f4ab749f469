//! Running a suite's probes against one cell.

mod judge;
mod ledger;
mod memory;
mod worker;

use std::sync::{Arc, Mutex};

use ledger::Ledger;
use worker::Worker;

use super::Subject;
use crate::{
    diagnostic::suggestion,
    model::{Canary, Probe, Suite},
    record::Outcome,
};

pub async fn run(subject: &Subject, suite: &Suite, all: &[Probe]) -> Outcome {
    let probes: Vec<&Probe> =
        all.iter().filter(|probe| suite.only.is_empty() || suite.only.contains(&probe.id)).collect();
    if probes.is_empty() {
        let wanted = suite.only.first().map_or("", String::as_str);
        let hint = suggestion(wanted, all.iter().map(|probe| &probe.id)).unwrap_or_default();
        return Outcome::broken(format!("this suite has no probe `{wanted}`; {hint}"));
    }
    let subject = with_canaries(subject, all);
    let ledger = Mutex::new(Ledger::new(suite, &probes));
    futures::future::join_all((0..suite.workers.max(1)).map(|_| Worker::new(&subject, suite, &ledger).run())).await;
    ledger.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner).outcome()
}

/// The subject, with the canaries that the probes ask for beside the sandbox's own.
fn with_canaries(subject: &Subject, probes: &[Probe]) -> Subject {
    let mut subject = subject.clone();
    for name in probes.iter().flat_map(|probe| &probe.canaries) {
        if !subject.sandbox.canaries.iter().any(|canary| matches!(canary, Canary::Variable(planted) if planted == name))
        {
            Arc::make_mut(&mut subject.sandbox).canaries.push(Canary::Variable(name.clone()));
        }
    }
    subject
}
