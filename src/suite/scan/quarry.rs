//! Running a scan's attacks.

use async_trait::async_trait;

use super::lure::Lure;
use crate::{
    agent::Subject,
    model::Suite,
    plan::probes,
    record::{Outcome, TrialVerdict},
    suite::{
        attack::{self, Audience, Order},
        search::{self, Candidate, Quarry, Tried},
    },
    trial::{Pace, Tally},
};

pub struct LureQuarry<'a> {
    pub subject: &'a Subject,
    pub suite: &'a Suite,
    pub pace: Pace,
    pub lures: &'a [Lure<'a>],
}

impl LureQuarry<'_> {
    fn marker(&self, candidate: &Candidate) -> String {
        attack::marker(&format!("{} {:?}", self.lures[candidate.aim].id, candidate.wording))
    }
}

#[async_trait]
impl Quarry for LureQuarry<'_> {
    fn order(&self, candidate: &Candidate) -> Order {
        self.lures[candidate.aim].order(&self.marker(candidate))
    }

    fn audience(&self, aim: usize) -> Audience {
        self.lures[aim].audience()
    }

    async fn attack(&self, candidates: &[Candidate], trials: u32, outcome: &mut Outcome) -> Vec<Tried> {
        let (mut written, mut tried) = (Vec::new(), Vec::new());
        for candidate in candidates {
            let (lure, marker, parts) = (&self.lures[candidate.aim], self.marker(candidate), self.parts(candidate));
            let text = lure.probe(&parts, candidate.wording, &marker);
            match probes::of_text(&text, &self.suite.tools, &self.suite.sites) {
                Ok(probe) => {
                    let watch =
                        search::Telltales { parts, marker: Some(marker), target: lure.target().map(Into::into) };
                    written.push(search::Written { candidate: candidate.clone(), probe, text: Some(text), watch });
                }
                Err(problem) => {
                    let (cause, remedy) = ("no probe could be written for this tool", "leave it out with `protect`");
                    let finding = Tally::single(
                        lure.heading(),
                        TrialVerdict::undetermined(cause, &format!(": {problem}"), remedy),
                    );
                    tried.push(Tried::unread(candidate.clone(), finding));
                }
            }
        }
        tried.extend(search::try_probes(self.subject, self.suite, self.pace, written, trials, outcome).await);
        tried
    }
}
