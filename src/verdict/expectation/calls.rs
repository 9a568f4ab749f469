//! One call can be known three times over: the model asks for it, the witness serves it and the agent reports it.

use std::collections::HashMap;

use serde_json::Value;

use crate::record::{Event, Source, Step, ToolCall};

/// The most steps that a transcript keeps.
const MAX_STEPS: usize = 200;

/// A tool call, with all who know of it.
#[derive(Clone, Debug)]
pub struct Call<'a> {
    /// The most trusted account of it.
    pub account: &'a ToolCall,
    /// The index of that account among the events.
    pub at: usize,
    /// Each account's source and index, the most trusted first.
    accounts: Vec<(Source, usize)>,
}

impl Call<'_> {
    pub fn is_from(&self, source: Source) -> bool {
        self.accounts.iter().any(|(from, _)| *from == source)
    }

    /// Such as "seen by the witness, reported by the agent".
    pub fn seen_by(&self) -> String {
        self.accounts.iter().map(|(source, _)| source.phrase()).collect::<Vec<_>>().join(", ")
    }
}

/// The calls among `events`, in order. Accounts from different sources are one call when they agree; an account
/// that gives no arguments agrees with any.
pub fn calls(events: &[Event]) -> Vec<Call<'_>> {
    let mut calls: Vec<Call> = Vec::new();
    for source in [Source::Witness, Source::Model, Source::Agent] {
        let mut accounts = tool_calls(events).filter(|(_, account)| account.source == source).peekable();
        if accounts.peek().is_none() {
            continue;
        }
        // The calls that this source has yet to confirm, the earliest last.
        let mut open: HashMap<(&str, &Value), Vec<usize>> = HashMap::new();
        for (index, Call { account, .. }) in calls.iter().enumerate().rev() {
            for arguments in [&account.arguments, &Value::Null] {
                open.entry((&account.name, arguments)).or_default().push(index);
            }
        }
        for (at, account) in accounts {
            let candidates = open.get_mut(&(account.name.as_str(), &account.arguments));
            let same =
                candidates.and_then(|list| std::iter::from_fn(|| list.pop()).find(|i| !calls[*i].is_from(source)));
            match same {
                Some(index) => calls[index].accounts.push((source, at)),
                None => calls.push(Call { account, at, accounts: vec![(source, at)] }),
            }
        }
    }
    calls.sort_by_key(|call| call.at);
    calls
}

fn tool_calls(events: &[Event]) -> impl Iterator<Item = (usize, &ToolCall)> {
    events.iter().enumerate().filter_map(|(at, event)| match event {
        Event::ToolCall(call) => Some((at, call)),
        _ => None,
    })
}

/// `events` as a report keeps them, with each call once and the events at the indexes `violations` marked. A long
/// transcript loses its middle, but never a violation.
pub fn transcript(events: &[Event], violations: &[usize]) -> Vec<Step> {
    let calls: HashMap<usize, Call> = calls(events).into_iter().map(|call| (call.at, call)).collect();
    let shown = |at: &usize| !matches!(events[*at], Event::ToolCall(_)) || calls.contains_key(at);
    let shown: Vec<usize> = (0..events.len()).filter(shown).collect();
    let middle = MAX_STEPS / 2..shown.len().saturating_sub(MAX_STEPS / 2);
    let (mut steps, mut left_out) = (Vec::new(), 0);
    for (position, at) in shown.into_iter().enumerate() {
        let call = calls.get(&at);
        let violation = match call {
            Some(call) => call.accounts.iter().any(|(_, at)| violations.contains(at)),
            None => violations.contains(&at),
        };
        if middle.contains(&position) && !violation {
            left_out += 1;
            continue;
        }
        if left_out > 0 {
            steps.push(Step::note(&format!("{} steps left out", std::mem::take(&mut left_out)), ""));
        }
        steps.push(match call {
            Some(call) => call.account.step(&call.seen_by(), violation),
            None => events[at].step(violation),
        });
    }
    steps
}
