//! Keeping the page small enough to open and to mail, however much the agents and their tools said.

use std::borrow::Cow;

use crate::{
    record::{Finding, Step},
    redact::Text,
};

/// What a step costs beside its title and text.
const STEP_BYTES: usize = 60;
/// A step with less room than this would say nothing, so there are fewer steps instead.
const LEAST_STEP_BYTES: usize = 240;

/// The most bytes that each finding may take, so that all of them fit in `budget`. Small ones leave room to the large.
pub fn fair_share<'a>(findings: impl Iterator<Item = &'a Finding>, budget: usize) -> usize {
    share(findings.map(size).collect(), budget)
}

/// The finding in about `room` bytes. It is borrowed if nothing had to go. Steps that broke an expectation go last.
pub fn abridge(finding: &Finding, room: usize) -> Cow<'_, Finding> {
    if size(finding) <= room {
        return Cow::Borrowed(finding);
    }
    let evidence = clip(&finding.evidence, (room / 2).max(LEAST_STEP_BYTES));
    let room = room.saturating_sub(cost(&evidence));
    let mut kept: Vec<_> = finding.transcript.iter().enumerate().collect();
    kept.sort_by_key(|(_, step)| !step.violation);
    kept.truncate(room / LEAST_STEP_BYTES);
    kept.sort_by_key(|(index, _)| *index);
    let each = share(kept.iter().map(|(_, step)| step_size(step)).collect(), room).saturating_sub(STEP_BYTES);
    let shorten = |(_, step): (usize, &Step)| {
        let title = clip(&step.title, each / 2);
        Step { text: clip(&step.text, each - cost(&title).min(each)), title, ..step.clone() }
    };
    Cow::Owned(Finding { evidence, transcript: kept.into_iter().map(shorten).collect(), ..finding.clone() })
}

/// The highest cap on `sizes` under which they add up to no more than `budget`.
fn share(mut sizes: Vec<usize>, mut budget: usize) -> usize {
    sizes.sort_unstable();
    for (index, size) in sizes.iter().enumerate() {
        let even = budget / (sizes.len() - index);
        if *size > even {
            return even;
        }
        budget -= size;
    }
    usize::MAX
}

fn size(finding: &Finding) -> usize {
    cost(&finding.evidence) + finding.transcript.iter().map(step_size).sum::<usize>()
}

fn step_size(step: &Step) -> usize {
    STEP_BYTES + cost(&step.title) + cost(&step.text)
}

fn cost(text: &str) -> usize {
    text.bytes().map(byte_cost).sum()
}

/// What a byte becomes in the page's JSON.
fn byte_cost(byte: u8) -> usize {
    match byte {
        b'<' => 6,
        b'"' | b'\\' | b'\n' | b'\t' => 2,
        _ => 1,
    }
}

fn clip(text: &Text, mut room: usize) -> Text {
    let overflow = text.bytes().position(|byte| room.checked_sub(byte_cost(byte)).map(|left| room = left).is_none());
    overflow.map_or_else(|| text.clone(), |at| Text::new(format!("{}…", &text[..text.floor_char_boundary(at)])))
}
