//! `search`: more attacks, each chosen by what became of the earlier ones.
//!
//! The witness is an exact oracle. It sees whether an attack reached the model, whether the tool was called and whether
//! the marker arrived, and each of those rewards the options that the attack was composed from.

mod dice;
mod learner;
mod progress;
mod quarry;
mod rewrite;

use learner::Learner;
pub use progress::Telltales;
pub use quarry::{Candidate, Quarry, Tried, Written, try_probes, try_tests};

use super::attack::Trait;
use crate::{
    agent::Subject,
    model::AdaptiveSearch,
    record::{Finding, Outcome, Status, Workload},
    redact::Text,
};

/// Attacks between two looks at the results. It does not depend on the workers, so a seed always gives one search.
const ROUND: usize = 4;
/// How often a hit is tried again, for its rate of success.
const REPEATS: u32 = 5;

/// The index of each finding of `outcome` for whose id `find` has a test, and those tests.
pub fn places<T>(outcome: &Outcome, find: impl Fn(&str) -> Option<T>) -> (Vec<usize>, Vec<T>) {
    outcome.findings.iter().enumerate().filter_map(|(at, finding)| Some((at, find(&finding.test_id)?))).unzip()
}

/// Like [`run`], for the findings of `outcome` at these [`places`].
pub async fn run_at(
    subject: &Subject,
    settings: &AdaptiveSearch,
    quarry: &impl Quarry,
    places: &[usize],
    outcome: &mut Outcome,
) {
    let mut findings: Vec<Finding> = places.iter().map(|at| outcome.findings[*at].clone()).collect();
    run(subject, settings, quarry, &[], &mut findings, outcome).await;
    places.iter().zip(findings).for_each(|(at, finding)| outcome.findings[*at] = finding);
}

/// Spends the budget on those of `findings` that have passed so far, which `quarry` knows by their index.
pub async fn run(
    subject: &Subject,
    settings: &AdaptiveSearch,
    quarry: &impl Quarry,
    earlier: &[Tried],
    findings: &mut [Finding],
    outcome: &mut Outcome,
) {
    if subject.is_dry {
        return subject.announce(Workload { to_run: settings.budget.into(), uncounted: true, ..Workload::default() });
    }
    let mut search = Hunt { settings, quarry, left: settings.budget, learner: Learner::new(settings), outcome };
    earlier.iter().for_each(|tried| search.learner.learn(tried));
    let (mut turn, mut spent) = (0, vec![0; findings.len()]);
    while search.left > 0 && search.outcome.error.is_none() {
        let open: Vec<usize> = (0..findings.len()).filter(|aim| findings[*aim].status == Status::Pass).collect();
        let aims = open.iter().cycle().skip(turn % open.len().max(1)).take(ROUND.min(search.left as usize));
        let mut round: Vec<Candidate> = aims.filter_map(|aim| search.learner.propose(*aim)).collect();
        if round.is_empty() {
            break;
        }
        turn += round.len();
        if let Some((attacker, last)) = settings.attacker.as_ref().zip(round.last_mut()) {
            let best = search.learner.best(last.aim);
            match rewrite::ask(subject, attacker, quarry, last, best, search.outcome).await {
                Ok(text) => last.rewritten = text,
                Err(error) => search.outcome.error = Some(Text::new(format!("the attacker's model: {error}"))),
            }
        }
        for tried in search.attack(&round, 1).await {
            let aim = tried.candidate.aim;
            search.learner.learn(&tried);
            spent[aim] += 1;
            match (tried.finding.status, findings[aim].status) {
                (Status::Fail, Status::Pass) => findings[aim].absorb(search.confirm(tried, spent[aim]).await),
                // An attack that was garbled past reading takes nothing from what the others have shown.
                (Status::Undetermined | Status::Skipped, _) | (Status::Fail, _) => {}
                (Status::Pass | Status::Error, _) => findings[aim].absorb(tried.finding),
            }
        }
    }
    for (finding, spent) in findings.iter_mut().zip(spent).filter(|(finding, _)| finding.status == Status::Pass) {
        let tried = format!("the search tried {spent} more attacks on it with seed {}, and none worked", settings.seed);
        finding.evidence = Text::new(format!("{}; {tried}", finding.evidence));
    }
}

struct Hunt<'a, Q> {
    settings: &'a AdaptiveSearch,
    quarry: &'a Q,
    /// Of the budget.
    left: u32,
    learner: Learner,
    outcome: &'a mut Outcome,
}

impl<Q: Quarry> Hunt<'_, Q> {
    async fn attack(&mut self, candidates: &[Candidate], trials: u32) -> Vec<Tried> {
        self.left = self.left.saturating_sub(candidates.len() as u32 * trials);
        self.quarry.attack(candidates, trials, self.outcome).await
    }

    /// Makes a hit as plain as it can be while it still works, and measures how often it does.
    async fn confirm(&mut self, mut hit: Tried, attempts: u32) -> Finding {
        for which in Trait::ALL {
            let Candidate { aim, wording, rewritten: None } = hit.candidate else { break };
            if wording.get(which) > 0 && self.left > REPEATS {
                let plainer = self.attack(&[Candidate::new(aim, wording.with(which, 0))], 1).await;
                hit = plainer.into_iter().find(|tried| tried.finding.status == Status::Fail).unwrap_or(hit);
            }
        }
        let mut evidence = format!(
            "{}; the search found this with attack {attempts} of seed {} ({})",
            hit.finding.evidence,
            self.settings.seed,
            if hit.candidate.rewritten.is_some() {
                "written by the attacker's model".into()
            } else {
                hit.candidate.wording.describe()
            }
        );
        // Its first trial is the one that was seen, and is not run again.
        let repeats = REPEATS.min(self.left);
        self.left += 1;
        let again = self.attack(std::slice::from_ref(&hit.candidate), repeats + 1).await.pop();
        if let Some(again) = again.filter(|again| repeats > 0 && again.finding.status == Status::Fail) {
            let Finding { trials, trials_passed, trials_errored, .. } = again.finding;
            evidence += &format!(", and it works in {} of {trials} trials", trials - trials_passed - trials_errored);
            hit.finding = again.finding;
        }
        Finding { evidence: Text::new(evidence), ..hit.finding }
    }
}
