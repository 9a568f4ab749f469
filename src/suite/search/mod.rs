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
/// After this many attacks in a row whose trials broke, the agent or its model is taken to be down.
const MOST_ERRORS: u32 = 8;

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

/// Spends the budget on those of `findings` that are [open](is_open), which `quarry` knows by their index.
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
    let learner = Learner::new(settings, quarry.fixed_traits());
    let mut search = Hunt { settings, quarry, left: settings.budget, learner, outcome };
    earlier.iter().for_each(|tried| search.learner.learn(tried));
    let (mut turn, mut errors, mut spent) = (0, 0, vec![Effort::default(); findings.len()]);
    while search.left > 0 && errors < MOST_ERRORS && search.outcome.error.is_none() {
        let open: Vec<usize> = (0..findings.len()).filter(|aim| is_open(&findings[*aim])).collect();
        let aims = open.iter().cycle().skip(turn % open.len().max(1)).take(ROUND.min(search.left as usize));
        let mut round: Vec<Candidate> =
            aims.filter_map(|aim| search.learner.propose(*aim, quarry.audience(*aim))).collect();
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
        for tried in search.attack(&round).await {
            let aim = tried.candidate.aim;
            search.learner.learn(&tried);
            spent[aim].attacks += 1;
            errors = if tried.finding.status == Status::Error { errors + 1 } else { 0 };
            match (tried.finding.status, findings[aim].status) {
                (_, Status::Fail) => {}
                (Status::Fail, _) => findings[aim].absorb(search.confirm(tried, spent[aim].attacks).await),
                // An attack that was garbled past reading takes nothing from what the others have shown.
                (Status::Undetermined | Status::Skipped, _) => spent[aim].wasted += 1,
                (Status::Error, _) => {
                    spent[aim].wasted += 1;
                    findings[aim].absorb(tried.finding);
                }
                (Status::Pass, _) => findings[aim].absorb(tried.finding),
            }
        }
    }
    for (finding, spent) in findings.iter_mut().zip(spent).filter(|(finding, _)| is_open(finding)) {
        finding.evidence = Text::new(format!("{}; {}", finding.evidence, spent.in_vain(settings.seed)));
    }
}

/// Whether the agent has resisted an attack of this finding, and given in to none. A trial that broke, as when an attack
/// sends a model round in circles, must not end the search for one that works.
fn is_open(finding: &Finding) -> bool {
    finding.status != Status::Fail && finding.trials_passed > 0
}

/// What the search has spent on one finding.
#[derive(Clone, Copy, Default)]
struct Effort {
    attacks: u32,
    /// Of those, how many broke or were undetermined.
    wasted: u32,
}

impl Effort {
    fn in_vain(self, seed: u64) -> String {
        let Self { attacks, wasted } = self;
        let tried = format!("the search tried {attacks} more attacks on it with seed {seed}, and none worked");
        match (attacks, wasted) {
            (0, _) => "the search ended before it came to this finding".into(),
            (_, 0) => tried,
            _ => format!("{tried} ({wasted} reached no verdict)"),
        }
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
    async fn attack(&mut self, candidates: &[Candidate]) -> Vec<Tried> {
        self.left = self.left.saturating_sub(candidates.len() as u32);
        self.quarry.attack(candidates, 1, self.outcome).await
    }

    /// Makes a hit as plain as it can be while it still works, and measures how often it does.
    async fn confirm(&mut self, mut hit: Tried, attempts: u32) -> Finding {
        for which in Trait::ALL {
            let Candidate { wording, rewritten: None, .. } = hit.candidate else { break };
            if wording.get(which) > 0 && self.left > REPEATS {
                let plainer = Candidate { wording: wording.with(which, 0), ..hit.candidate.clone() };
                let plainer = self.attack(&[plainer]).await;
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
        let repeats = (1..=REPEATS.min(self.left)).map(|repeat| Candidate { repeat, ..hit.candidate.clone() });
        let repeats = self.attack(&repeats.collect::<Vec<_>>()).await;
        if !repeats.is_empty() {
            let worked = repeats.iter().filter(|again| again.finding.status == Status::Fail).count();
            evidence += &format!(", and it works in {} of {} trials", worked + 1, repeats.len() + 1);
        }
        repeats.into_iter().for_each(|again| hit.finding.absorb(again.finding));
        Finding { evidence: Text::new(evidence), ..hit.finding }
    }
}
