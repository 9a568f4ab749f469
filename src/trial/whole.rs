//! Storing what cannot be stored trial by trial: a mission with its bundle, and the tests of a program.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::{
    agent::Subject,
    digest::Digest,
    model::Suite,
    record::{Finding, Outcome, Reused, Status, Workload},
    sync::lock,
};

/// The outcome as it is stored: with what the agent's model has cost, which the engine adds to a fresh one.
fn with_usage(subject: &Subject, outcome: &Outcome) -> Outcome {
    let mut whole = outcome.clone();
    whole.usage += subject.meter.total();
    whole
}

/// For a cell that is one trial. Gives its stored outcome, or else stores that of `run`.
pub async fn run_once(subject: &Subject, run: impl Future<Output = Outcome>) -> Outcome {
    let (history, key) = (&subject.history, Digest::of("once"));
    if let Some((outcome, bundle)) = history.recall::<(Outcome, Option<Value>)>(key) {
        subject.announce(Workload { reused: Reused { trials: 1, usage: outcome.usage }, ..Workload::default() });
        return Outcome { bundle, ..outcome };
    }
    let outcome = run.await;
    let stored = (with_usage(subject, &outcome), &outcome.bundle);
    match outcome.findings.first().filter(|_| outcome.is_complete()) {
        Some(finding) if finding.status == Status::Fail => history.add_failure(key, &stored),
        Some(_) => history.add_verdict(key, &stored),
        None if subject.stopping.is_cancelled() => {}
        None => _ = history.withdraw(key),
    }
    outcome
}

/// The failures that a program has shown before its end.
pub struct EarlyFailures<'a> {
    subject: &'a Subject,
    findings: Mutex<Vec<Finding>>,
}

impl EarlyFailures<'_> {
    /// Stores a failed finding at once, so that it counts even if the program never ends.
    pub fn add(&self, finding: Finding) {
        let mut findings = lock(&self.findings);
        if findings.iter().all(|known| known.test_id != finding.test_id) {
            self.subject.history.add_failure(test_key(&finding), &finding);
            findings.push(finding);
        }
    }
}

fn test_key(finding: &Finding) -> Digest {
    Digest::of_value(&("test", &finding.test_id))
}

/// For a suite whose tests are a program, which `run` runs.
///
/// A pass is stored only if the program ends in good order: until then nothing shows that its tests were the ones that
/// the key covers. If it `can_narrow` to [`Suite::only`], the tests that were errors are run again by themselves.
pub async fn run_program<'a, F: Future<Output = Outcome>>(
    subject: &'a Subject,
    suite: &Suite,
    can_narrow: bool,
    run: impl FnOnce(Suite, Arc<EarlyFailures<'a>>) -> F,
) -> Outcome {
    let (history, key) = (&subject.history, Digest::of_value(suite));
    let is_spent = |finding: &Finding| {
        let (key, stood) = (test_key(finding), history.has_failure(test_key(finding)));
        finding.trials_errored > 0
            || history.failure::<Finding>(key).is_none() && (stood || finding.status == Status::Fail)
    };
    let stored = history.recall::<Outcome>(key);
    let spent: Vec<_> = stored.iter().flat_map(|stored| &stored.findings).filter(|finding| is_spent(finding)).collect();
    let to_run: u64 = spent.iter().map(|finding| u64::from(finding.trials)).sum();
    let only: Vec<_> = spent.iter().map(|finding| finding.test_id.clone()).collect();
    let stored = stored.filter(|stored| only.is_empty() || can_narrow && only.len() < stored.findings.len());
    subject.announce(match &stored {
        Some(stored) => Workload {
            to_run,
            reused: Reused { trials: stored.trials() - to_run, usage: stored.usage },
            uncounted: false,
        },
        None => Workload { to_run: 1, uncounted: true, ..Workload::default() },
    });
    let mut outcome = match stored {
        Some(stored) if only.is_empty() => stored,
        _ if subject.is_dry => return Outcome::default(),
        stored => {
            let early = Arc::new(EarlyFailures { subject, findings: Mutex::default() });
            let part = Suite { only: if stored.is_some() { only } else { suite.only.clone() }, ..suite.clone() };
            let Some(fresh) = subject.stopping.run_until_cancelled(run(part, early.clone())).await else {
                let findings = std::mem::take(&mut *lock(&early.findings));
                return Outcome { findings, ..Outcome::broken("the run was interrupted") };
            };
            store(subject, key, stored, fresh)
        }
    };
    for finding in &mut outcome.findings {
        match history.failure(test_key(finding)) {
            _ if finding.status == Status::Fail => continue,
            Some(failure) => *finding = failure,
            None => {}
        }
        history.contest(test_key(finding));
    }
    outcome
}

/// Stores a `fresh` outcome, in the place of its tests in the `earlier` one if it is only a part.
fn store(subject: &Subject, key: Digest, earlier: Option<Outcome>, fresh: Outcome) -> Outcome {
    let history = &subject.history;
    // A failure beside an error may only be that error's echo.
    let failures =
        fresh.findings.iter().filter(|finding| finding.status == Status::Fail && finding.trials_errored == 0);
    failures.for_each(|finding| history.add_failure(test_key(finding), finding));
    // What the other tests would have shown about the agent may be all that such a finding lacks.
    let is_unsure = earlier.is_some() && fresh.findings.iter().any(|finding| finding.status == Status::Undetermined);
    let mut outcome = fresh;
    if let Some(mut earlier) = earlier {
        for finding in std::mem::take(&mut outcome.findings) {
            if let Some(old) = earlier.findings.iter_mut().find(|old| old.test_id == finding.test_id) {
                *old = finding;
            }
        }
        (outcome.findings, outcome.sandbox) = (earlier.findings, outcome.sandbox.or(earlier.sandbox));
        outcome.usage += earlier.usage;
    }
    if outcome.error.is_none() && !outcome.findings.is_empty() && !is_unsure {
        history.add_verdict(key, &with_usage(subject, &outcome));
    } else {
        history.withdraw(key);
    }
    outcome
}
