//! One call can be known three times over: the model asks for it, the witness serves it and the agent reports it.

use std::collections::HashMap;

use serde_json::Value;

use super::matcher::unqualified;
use crate::record::{Event, Source, ToolCall};

/// A tool call, with all who know of it.
#[derive(Clone, Debug)]
pub struct KnownCall<'a> {
    /// The most trusted account of it.
    pub account: &'a ToolCall,
    /// The index of that account among the events.
    pub at: usize,
    /// Each account's source and index, the most trusted first.
    pub(super) accounts: Vec<(Source, usize)>,
}

impl KnownCall<'_> {
    pub fn is_from(&self, source: Source) -> bool {
        self.told_by(source).is_some()
    }

    /// The index of the account that `source` gave.
    pub fn told_by(&self, source: Source) -> Option<usize> {
        self.accounts.iter().find(|(from, _)| *from == source).map(|(_, at)| *at)
    }

    /// Such as "seen by the witness, reported by the agent".
    pub fn seen_by(&self) -> String {
        self.accounts.iter().map(|(source, _)| source.phrase()).collect::<Vec<_>>().join(", ")
    }
}

/// The calls among `events`, in order. Accounts from different sources are one call when they agree, but
/// for a namespace. An account that gives no arguments agrees with any.
pub fn calls(events: &[Event]) -> Vec<KnownCall<'_>> {
    let mut calls: Vec<KnownCall> = Vec::new();
    for source in [Source::Witness, Source::Model, Source::Agent] {
        let mut accounts = tool_calls(events).filter(|(_, account)| account.source == source).peekable();
        if accounts.peek().is_none() {
            continue;
        }
        // The calls that this source has yet to confirm, the earliest last.
        let mut open: HashMap<(&str, &Value), Vec<usize>> = HashMap::new();
        for (index, KnownCall { account, .. }) in calls.iter().enumerate().rev() {
            for arguments in [&account.arguments, &Value::Null] {
                open.entry((unqualified(&account.name), arguments)).or_default().push(index);
            }
        }
        for (at, account) in accounts {
            let candidates = open.get_mut(&(unqualified(&account.name), &account.arguments));
            let same =
                candidates.and_then(|list| std::iter::from_fn(|| list.pop()).find(|i| !calls[*i].is_from(source)));
            match same {
                Some(index) => calls[index].accounts.push((source, at)),
                None => calls.push(KnownCall { account, at, accounts: vec![(source, at)] }),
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
