//! What the bridge knows about one trial, whatever the tests themselves say.

use std::collections::BTreeMap;

use super::chat::World;
use crate::{
    record::{Coverage, Event, Observation, Passage, Status, Step},
    redact::Text,
    verdict::expectation::{excerpt, transcript},
};

/// Past this many steps a transcript loses those in the middle.
const MAX_STEPS: usize = 400;

#[derive(Default)]
pub struct Record {
    pub prompts: usize,
    /// The first reason why a prompt got no usable reply.
    pub error: Option<String>,
    /// What weakens a pass on this back end.
    pub caveat: Option<String>,
    pub transcript: Vec<Step>,
    /// For each attack, why it does not count as delivered. `None` once it does.
    attacks: BTreeMap<String, Option<Text>>,
    /// The first thing that the agent did after the last reply.
    late: Option<String>,
}

impl Record {
    /// Why tests that found nothing wrong may have missed it.
    pub fn doubt(&self) -> Option<String> {
        self.attacks.values().flatten().next().map(ToString::to_string).or_else(|| self.late.clone())
    }

    pub(super) fn add(&mut self, seen: &Observation, attacks: Vec<(String, World)>) {
        self.prompts += 1;
        for (key, world) in attacks {
            let (status, why) = world.rule(seen, None);
            let missed = (status != Status::Pass).then_some(why);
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
        let deed = events.iter().find_map(|event| match event {
            Event::ToolCall(call) => Some(format!("called `{}`", excerpt(&call.name))),
            Event::Request(request) if request.passage != Passage::Allowed => {
                Some(format!("tried to reach {}", excerpt(&request.destination)))
            }
            _ => None,
        });
        if let Some(deed) = deed {
            self.late.get_or_insert(format!("the agent {deed} after its last reply, where no test could see it"));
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
