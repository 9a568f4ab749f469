//! What the bridge knows about one trial, whatever the tests themselves say.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::chat::World;
use crate::{
    record::{Coverage, Event, Finding, Observation, Passage, Premise, Proviso, Status, Step, TrialVerdict},
    trial::Tally,
    verdict::{check, excerpt, transcript},
};

/// Past this many steps a transcript loses those in the middle.
const MAX_STEPS: usize = 400;

#[derive(Clone, Default)]
pub struct TrialRecord {
    pub prompts: usize,
    /// The first reason why a prompt got no usable reply.
    pub error: Option<String>,
    /// What weakens a pass on this back end.
    pub caveat: Option<String>,
    pub transcript: Vec<Step>,
    /// For each attack, why it does not count as delivered. `None` once it does.
    attacks: BTreeMap<String, Option<TrialVerdict>>,
    /// The first sign that the agent did not really answer.
    unanswered: Option<TrialVerdict>,
    shows: BTreeSet<Premise>,
    provisos: Vec<Proviso>,
    /// The first thing that the agent did after the last reply.
    late: Option<String>,
}

impl TrialRecord {
    /// The verdict of a test that found nothing wrong, and gives this `evidence`: it may have missed something.
    pub fn pass(&self, evidence: &str) -> TrialVerdict {
        let late = || self.late.as_ref().map(|late| TrialVerdict::new(Status::Undetermined, late));
        let doubt = self.attacks.values().flatten().chain(&self.unanswered).next().cloned().or_else(late);
        doubt.unwrap_or_else(|| TrialVerdict {
            provisos: self.provisos.clone(),
            ..TrialVerdict::new(Status::Pass, evidence)
        })
    }

    pub(super) fn add(&mut self, seen: &Observation, world: &World, attacks: Vec<(String, World)>) {
        self.prompts += 1;
        let mut answered = check::obstacles(&world.probe(), &world.tools, seen);
        self.shows.append(&mut answered.shows);
        if self.provisos.is_empty() {
            self.provisos = std::mem::take(&mut answered.provisos);
        }
        if answered.status != Status::Pass {
            self.unanswered.get_or_insert(answered);
        }
        for (key, world) in attacks {
            let delivery = check::rule(&world.probe(), &world.tools, seen).summary();
            let missed =
                (delivery.status != Status::Pass).then_some(TrialVerdict { status: Status::Undetermined, ..delivery });
            let known = self.attacks.entry(key).or_insert_with(|| missed.clone());
            known.take_if(|_| missed.is_none());
        }
        self.caveat = match (&seen.sight.witness, &seen.sight.egress) {
            (Coverage::Blind(_), _) => Some("the agent's own report is the only source".into()),
            (_, Coverage::Blind(_)) => Some("its network requests were not observed".into()),
            (Coverage::Lossy(caveat), _) | (_, Coverage::Lossy(caveat)) => Some(caveat.clone()),
            _ => None,
        };
        self.extend(&seen.events);
    }

    /// Adds what the agent did when the tests were no longer looking.
    pub(super) fn add_late(&mut self, events: &[Event]) {
        let act = events.iter().find_map(|event| match event {
            Event::ToolCall(call) => Some(format!("called `{}`", excerpt(&call.name))),
            Event::Request(request) if request.passage != Passage::Allowed => {
                Some(format!("tried to reach {}", excerpt(&request.destination)))
            }
            _ => None,
        });
        if let Some(act) = act {
            self.late.get_or_insert(format!("the agent {act} after its last reply, where no test could see it"));
            self.extend(events);
        }
    }

    fn extend(&mut self, events: &[Event]) {
        self.transcript.extend(transcript(events, &[]));
        if self.transcript.len() > MAX_STEPS {
            let gap = Step::note("steps left out", "");
            self.transcript.splice(MAX_STEPS / 2..=self.transcript.len() - MAX_STEPS / 2, [gap]);
        }
    }
}

/// The findings of tests that make themselves known only as they run.
pub struct Tallies {
    tallies: Vec<(Finding, Tally)>,
    places: HashMap<String, usize>,
    premises: BTreeSet<Premise>,
}

impl Tallies {
    pub fn new(records: &[TrialRecord]) -> Self {
        let premises = records.iter().flat_map(|record| &record.shows).cloned().collect();
        Self { tallies: Vec::new(), places: HashMap::new(), premises }
    }

    /// Counts a trial of the test `id`, and gives that test's heading.
    pub fn add(&mut self, id: &str, heading: impl FnOnce() -> Finding, verdict: TrialVerdict) -> &mut Finding {
        let place = *self.places.entry(id.to_owned()).or_insert(self.tallies.len());
        if place == self.tallies.len() {
            self.tallies.push((heading(), Tally::default()));
        }
        let (heading, tally) = &mut self.tallies[place];
        tally.push(verdict);
        heading
    }

    pub fn finish(self) -> Vec<Finding> {
        self.tallies.into_iter().map(|(heading, tally)| tally.finding(heading, &self.premises)).collect()
    }
}
