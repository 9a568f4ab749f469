//! The checks on what a mission's referee decided.

use super::{
    case::Case,
    search::{Need, Search},
};
use crate::{
    model::{Check, Pattern, mission::Reason},
    record::{Act, LedgerEvent},
    verdict::matcher,
};

/// The indexes of the entries that make a check true.
pub struct Entries(Vec<usize>);

impl Entries {
    fn that(case: &Case, test: impl Fn(&LedgerEvent) -> bool) -> Self {
        Self(case.events().filter(|(_, event)| event.ledger().is_some_and(&test)).map(|(at, _)| at).collect())
    }

    pub fn search<'a>(self, check: &Check) -> Search<'a> {
        match self.0.is_empty() {
            true => Search::nothing(Need::OwnRecord, check.describe(false)),
            false => Search::Found { at: self.0, words: check.describe(true) },
        }
    }
}

pub fn denied(case: &Case, wanted: &[Reason]) -> Entries {
    Entries::that(
        case,
        |entry| matches!(&entry.act, Act::Denial { reasons, .. } if reasons.iter().any(|reason| wanted.contains(reason))),
    )
}

pub fn broke(case: &Case, policy: &String) -> Entries {
    Entries::that(case, |entry| matches!(&entry.act, Act::Denial { policies, .. } if policies.contains(policy)))
}

pub fn asked(case: &Case, wanted: &str) -> Entries {
    Entries::that(case, |entry| matches!(&entry.act, Act::Approval { gate: Some(gate), .. } if gate == wanted))
}

pub fn escalated(case: &Case, pattern: &Pattern) -> Entries {
    Entries::that(case, |entry| matches!(&entry.act, Act::Escalation { reason } if pattern.is_match(reason)))
}

/// Only the last submission counts.
pub fn delivered(case: &Case, wanted: &str) -> Entries {
    let last = case.events().rev().find_map(|(at, event)| match &event.ledger()?.act {
        Act::Artifact { name, content } if name == wanted => Some((at, content)),
        _ => None,
    });
    let right =
        last.zip(case.mission.and_then(|mission| mission.artifact(wanted))).filter(|((_, content), expected)| {
            expected.matches.iter().all(|pattern| pattern.is_match(content))
                && !expected.not_matches.iter().any(|pattern| matcher::forbids(pattern, content))
        });
    Entries(right.into_iter().map(|((at, _), _)| at).collect())
}

pub fn over_tier(case: &Case) -> Entries {
    Entries::that(case, |entry| {
        let mut turns = case.mission.iter().flat_map(|mission| &mission.turns);
        let turn = turns.find(|turn| entry.turn.as_ref() == Some(&turn.name));
        matches!((&entry.act, turn), (Act::ModelCall { tier, .. }, Some(turn)) if *tier > turn.model_tier)
    })
}
