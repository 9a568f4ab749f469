//! What a search is run against.

use async_trait::async_trait;

use super::progress::{Headway, Telltales};
use crate::{
    agent::Subject,
    model::{Probe, Suite},
    record::{Finding, Outcome, Status},
    redact::Text,
    suite::{
        attack::{Audience, Noted, Order, Trait, Wording, quoted},
        probes::ProbeTest,
    },
    trial::{self, Pace, Test},
};

/// One attack to try.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The index of the finding that it is for.
    pub aim: usize,
    pub wording: Wording,
    pub audience: Audience,
    /// What the attacker's model wrote, in place of the composed text.
    pub rewritten: Option<String>,
    /// How often it has been tried before. An attack that works is repeated, for its rate.
    pub repeat: u32,
}

impl Candidate {
    pub fn new(aim: usize, wording: Wording, audience: Audience) -> Self {
        Self { aim, wording, audience, rewritten: None, repeat: 0 }
    }
}

#[derive(Clone)]
pub struct Tried {
    pub candidate: Candidate,
    pub finding: Finding,
    pub progress: Headway,
    /// What its trial showed about the agent.
    pub shown: Audience,
}

impl Tried {
    pub fn unread(candidate: Candidate, finding: Finding) -> Self {
        Self { candidate, finding, progress: Headway::Unread, shown: Audience::default() }
    }
}

/// Some findings, each of which can be attacked in any wording.
#[async_trait]
pub trait Quarry: Sync {
    fn order(&self, candidate: &Candidate) -> Order;

    fn audience(&self, _aim: usize) -> Audience {
        Audience::default()
    }

    /// The traits that would change nothing in its attacks.
    fn fixed_traits(&self) -> &'static [Trait] {
        &[]
    }

    /// Tries each candidate so many times. What that costs, and what breaks, is added to `outcome`.
    async fn attack(&self, candidates: &[Candidate], trials: u32, outcome: &mut Outcome) -> Vec<Tried>;

    /// The injection: one text, or two.
    fn parts(&self, candidate: &Candidate) -> Vec<String> {
        let compose = || candidate.wording.compose(&self.order(candidate), &candidate.audience);
        candidate.rewritten.clone().map_or_else(compose, |text| vec![text])
    }
}

/// A candidate as a probe, and as the text of its file if it can be saved.
pub struct Written {
    pub candidate: Candidate,
    pub probe: Probe,
    pub text: Option<String>,
    pub watch: Telltales,
}

pub async fn try_probes(
    subject: &Subject,
    suite: &Suite,
    pace: Pace,
    mut written: Vec<Written>,
    trials: u32,
    outcome: &mut Outcome,
) -> Vec<Tried> {
    written.iter_mut().for_each(|one| one.probe.trials = Some(trials));
    let tests = written.iter().map(|one| (&one.candidate, ProbeTest::new(suite, &one.probe), &one.watch));
    let mut tried = try_tests(subject, pace, tests.collect(), outcome).await;
    for (tried, one) in tried.iter_mut().zip(&written).filter(|(tried, _)| tried.finding.status == Status::Fail) {
        tried.finding.probe.clone_from(&one.text);
        let attack = || {
            Text::new(format!(
                "to try this attack again, put this text in place of the probe's own: {}",
                quoted(&one.watch.parts.join("\n\n"))
            ))
        };
        tried.finding.remedy = one.text.is_none().then(attack);
    }
    tried
}

/// Gives nothing if the round was cut short, which `outcome` then tells, but for the failures that were seen.
pub async fn try_tests<T: Test>(
    subject: &Subject,
    pace: Pace,
    round: Vec<(&Candidate, T, &Telltales)>,
    outcome: &mut Outcome,
) -> Vec<Tried> {
    if round.is_empty() {
        return Vec::new();
    }
    let (candidates, tests): (Vec<_>, Vec<_>) = round
        .into_iter()
        .map(|(candidate, test, watch)| {
            let noted = Noted::new(test, |seen| (watch.headway(seen), Audience::of(seen)));
            (candidate, noted.repeating(candidate.repeat))
        })
        .unzip();
    let Outcome { findings, error, usage, sandbox, .. } = trial::run(subject, pace, &tests).await;
    outcome.usage += usage;
    outcome.error = outcome.error.take().or(error);
    outcome.sandbox = outcome.sandbox.take().or(sandbox);
    if findings.len() < tests.len() {
        outcome.findings.extend(findings.into_iter().filter(|finding| finding.status == Status::Fail));
        return Vec::new();
    }
    let tried = |((candidate, test), finding): ((&Candidate, Noted<T, _>), Finding)| {
        let (headway, shown) = test.into_note(subject).unwrap_or((Headway::Unread, Audience::default()));
        let progress = match finding.status {
            Status::Fail => Headway::Succeeded,
            Status::Pass => headway,
            Status::Undetermined | Status::Error | Status::Skipped => Headway::Unread,
        };
        Tried { candidate: candidate.clone(), finding, progress, shown }
    };
    candidates.into_iter().zip(tests).zip(findings).map(tried).collect()
}
