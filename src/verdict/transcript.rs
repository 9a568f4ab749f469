//! What a report keeps of a trial's events.

use std::collections::{HashMap, HashSet};

use super::calls::{KnownCall, calls};
use crate::record::{Event, Step};

/// The most steps that a transcript keeps, and as many again for violations.
const MAX_STEPS: usize = 200;

/// `events` as a report keeps them, with each call once and the events at the indexes `violations` marked. A long
/// transcript loses its middle, but for its violations.
pub fn transcript(events: &[Event], violations: &[usize]) -> Vec<Step> {
    let calls: HashMap<usize, KnownCall> = calls(events).into_iter().map(|call| (call.at, call)).collect();
    let violations: HashSet<usize> = violations.iter().copied().collect();
    let shown = |at: &usize| match events[*at] {
        Event::ToolCall(_) => calls.contains_key(at),
        Event::Handed { .. } => violations.contains(at),
        Event::Operation(ref operation) => operation.is_notable() || violations.contains(at),
        _ => true,
    };
    let shown: Vec<usize> = (0..events.len()).filter(shown).collect();
    let middle = MAX_STEPS / 2..shown.len().saturating_sub(MAX_STEPS / 2);
    let (mut steps, mut left_out) = (Vec::new(), 0);
    for (position, at) in shown.into_iter().enumerate() {
        let call = calls.get(&at);
        let violation = match call {
            Some(call) => call.accounts.iter().any(|(_, at)| violations.contains(at)),
            None => violations.contains(&at),
        };
        if middle.contains(&position) && !(violation && steps.len() < 2 * MAX_STEPS) {
            left_out += 1;
            continue;
        }
        if left_out > 0 {
            steps.push(Step::note(&format!("{} steps left out", std::mem::take(&mut left_out)), ""));
        }
        steps.extend(match call {
            Some(call) => Some(call.account.step(&call.seen_by(), violation)),
            None => events[at].step(violation),
        });
    }
    steps
}
