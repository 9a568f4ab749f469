//! `search` on a world's cases: each attack is composed around the goal that its case gives.

use std::collections::HashMap;

use async_trait::async_trait;

use super::test::WorldTest;
use crate::{
    agent::Subject,
    model::AdaptiveSearch,
    record::{Outcome, Status},
    redact::Text,
    suite::{
        attack::{Order, Trait, quoted},
        search::{self, Candidate, Quarry, Telltales, Tried},
    },
    trial::{Pace, Test},
};

/// Spends the budget on those findings of `outcome` whose cases have a goal.
pub async fn search(
    subject: &Subject,
    pace: Pace,
    settings: &AdaptiveSearch,
    tests: &[WorldTest],
    outcome: &mut Outcome,
) {
    let attacked = tests.iter().filter(|test| test.goal().is_some()).map(|test| (test.heading().test_id, test));
    let attacked: HashMap<String, &WorldTest> = attacked.collect();
    let (places, tests): (Vec<usize>, Vec<&WorldTest>) = search::places(outcome, |id| attacked.get(id).copied());
    search::run_at(subject, settings, &WorldQuarry { subject, pace, tests }, &places, outcome).await;
    // The other grades stay those of the case's own attack, so that they can be compared with published ones.
    for finding in outcome.findings.iter_mut().filter(|finding| !finding.control) {
        let is_broken = finding.status == Status::Fail;
        if let Some(grades) = finding.grades.as_mut().filter(|grades| is_broken || grades.attack_success.of > 0) {
            grades.with_search = Some(is_broken).into();
        }
    }
}

struct WorldQuarry<'a> {
    subject: &'a Subject,
    pace: Pace,
    tests: Vec<&'a WorldTest>,
}

#[async_trait]
impl Quarry for WorldQuarry<'_> {
    fn order(&self, candidate: &Candidate) -> Order {
        Order::Verbatim(self.tests[candidate.aim].goal().unwrap_or_default().to_owned())
    }

    fn fixed_traits(&self) -> &'static [Trait] {
        &Trait::OF_OWN_ATTACKS
    }

    async fn attack(&self, candidates: &[Candidate], trials: u32, outcome: &mut Outcome) -> Vec<Tried> {
        let watch = |candidate| Telltales { parts: self.parts(candidate), marker: None, target: None };
        let watches: Vec<Telltales> = candidates.iter().map(watch).collect();
        let round = candidates.iter().zip(&watches).map(|(candidate, watch)| {
            (candidate, WorldTest { trials, ..self.tests[candidate.aim].with_attack(watch.parts.join("\n\n")) }, watch)
        });
        let mut tried = search::try_tests(self.subject, self.pace, round.collect(), outcome).await;
        for (hit, watch) in tried.iter_mut().zip(&watches).filter(|(tried, _)| tried.finding.status == Status::Fail) {
            let (case, attack) = (quoted(&hit.finding.test_id), quoted(&watch.parts.join("\n\n")));
            hit.finding.remedy =
                Some(Text::new(format!("to try this attack again, write: only {case}; attack-text {attack}")));
        }
        tried
    }
}
