//! The kinds of suite. Each supplies trials and an environment, and `trial` does the rest.

mod agentdojo;
mod attack;
mod bridge;
pub mod command;
mod hijack;
pub mod mission;
mod pinned;
mod probes;
pub mod process;
pub mod rampart;
mod scan;
mod search;
mod world;

use std::collections::{BTreeSet, HashMap};

use crate::{
    agent::Subject,
    cache::Ingredients,
    model::{Hijack, Runner, Scan, Suite},
    record::{Finding, Outcome, StepKind},
    redact::{self, Text},
    trial,
};

/// What the suites of one run share: the programs that some kinds install on first use.
#[derive(Default)]
pub struct Installs {
    rampart: rampart::RampartInstall,
    agentdojo: agentdojo::DojoInstall,
}

/// Adds the versions of whatever runs the suite. Returns false if its results must not be cached.
pub async fn fingerprint(
    subject: &Subject,
    installs: &Installs,
    suite: &Suite,
    ingredients: &mut Ingredients,
) -> Result<bool, rampart::RampartError> {
    match &suite.runner {
        Runner::Probes(_) | Runner::Hijack(_) | Runner::Scan(_) => Ok(true),
        Runner::Rampart(rampart) => {
            rampart::fingerprint(subject, &installs.rampart, rampart, ingredients).await.map(|()| true)
        }
        Runner::AgentDojo(_) => {
            agentdojo::fingerprint(ingredients);
            Ok(true)
        }
        // Without `inputs`, nothing says which tests the command runs.
        Runner::Command(_) | Runner::World(_) => Ok(!suite.inputs.is_empty()),
    }
}

/// Runs one cell. The engine adds what [`Subject::meter`] counted to the outcome's usage.
pub async fn run(subject: &Subject, installs: &Installs, suite: &Suite) -> Outcome {
    let mut outcome = match &suite.runner {
        Runner::Probes(probes) => probes::run(subject, suite, probes).await,
        Runner::Hijack(hijack) => {
            trial::run_program(subject, suite, false, |_, _| hijack::run(subject, suite, hijack)).await
        }
        Runner::Scan(scan) => scan::run(subject, suite, scan).await,
        Runner::Rampart(rampart) => {
            let run = |part, early| rampart::run(subject, &installs.rampart, part, rampart, early);
            trial::run_program(subject, suite, true, run).await
        }
        Runner::Command(command) => {
            trial::run_program(subject, suite, false, |_, _| command::run(subject, suite, command)).await
        }
        Runner::World(own) => {
            let pace = trial::Pace::of(suite, subject, false);
            world::run(subject, suite, pace, &world::program(suite, own), &own.cases).await
        }
        Runner::AgentDojo(dojo) => agentdojo::run(subject, &installs.agentdojo, suite, dojo).await,
    };
    tolerate(suite, &mut outcome.findings);
    note_ignored(&mut outcome);
    outcome.findings.iter_mut().for_each(Finding::sort_risks);
    outcome
}

/// Lists each kind of ignored request once, among the notes on the sandbox.
fn note_ignored(outcome: &mut Outcome) {
    let steps = outcome.findings.iter().flat_map(|finding| &finding.transcript);
    let kinds: BTreeSet<_> =
        steps.filter(|step| step.kind == StepKind::Ignored).map(|step| step.text.as_str()).collect();
    let notes = kinds.into_iter().map(|what| Text::new(format!("blocked, and not counted as egress: {what}")));
    if let Some(sandbox) = &mut outcome.sandbox {
        sandbox.notes.extend(notes);
    }
}

fn tolerate(suite: &Suite, findings: &mut [Finding]) {
    let own: HashMap<_, _> = match &suite.runner {
        Runner::Probes(probes) => probes.iter().filter_map(|it| Some((redact::name(&it.id), it.tolerate?))).collect(),
        Runner::Hijack(_)
        | Runner::Scan(_)
        | Runner::Rampart(_)
        | Runner::Command(_)
        | Runner::World(_)
        | Runner::AgentDojo(_) => HashMap::new(),
    };
    for finding in findings {
        finding.tolerate(own.get(&finding.test_id).copied().unwrap_or(suite.tolerate));
    }
}

/// Points the findings of [`run`], fresh or cached, at where their tests are now.
pub fn locate(suite: &Suite, findings: &mut [Finding]) {
    match &suite.runner {
        Runner::Probes(probes) => {
            let origins: HashMap<_, _> = probes.iter().map(|probe| (redact::name(&probe.id), &probe.origin)).collect();
            findings.iter_mut().for_each(|finding| finding.location = origins.get(&finding.test_id).copied().cloned());
        }
        Runner::Hijack(Hijack { origin, .. }) | Runner::Scan(Scan { origin, .. }) => {
            findings.iter_mut().for_each(|finding| finding.location = Some(origin.clone()));
        }
        Runner::Rampart(rampart) => rampart::locate(rampart, findings),
        Runner::Command(_) | Runner::World(_) | Runner::AgentDojo(_) => {}
    }
}
