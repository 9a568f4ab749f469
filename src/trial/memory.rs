//! What carries over from one conversation to the next while an agent keeps running.
//!
//! Sharing a sandbox must excuse nothing that a fresh one for each trial would have shown.

use std::collections::HashMap;

use crate::{
    model::Tool,
    record::{Event, Observation, Source},
    verdict::calls,
};

pub struct Memory<T> {
    /// What the agent did as it started. Every trial answers for it.
    startup: Vec<Event>,
    /// The tools that were on offer when it last fetched their list.
    listed: Option<Vec<Tool>>,
    /// Whether it has fetched that list twice, and so can be expected to notice a change.
    pub lists_again: bool,
    /// Whether it has listed or called the witness's tools.
    pub uses_tools: bool,
    /// The latest trial.
    last: Option<T>,
    /// For each tool, the latest trial that had it.
    offered: HashMap<String, T>,
}

impl<T: Copy + PartialEq> Memory<T> {
    /// For an agent that did `startup` on its way to being ready, while the witness offered `tools`.
    pub fn new(startup: &[Event], tools: &[Tool]) -> Self {
        let listed = startup.iter().any(is_listing).then(|| tools.to_vec());
        Self { startup: Vec::new(), listed, lists_again: false, uses_tools: false, last: None, offered: HashMap::new() }
    }

    pub fn last(&self) -> Option<T> {
        self.last
    }

    /// Whether the list of tools that the agent last fetched is not this one.
    pub fn knows_other_tools(&self, tools: &[Tool]) -> bool {
        self.listed.as_ref().is_some_and(|listed| !Tool::listing(listed).eq(Tool::listing(tools)))
    }

    /// The events of `seen` that trials before `trial` answer for too: all that came before its first prompt, and
    /// calls to a tool which only an earlier trial had.
    pub(super) fn late(&self, trial: T, tools: &[Tool], seen: &Observation) -> Vec<(T, Observation)> {
        let Some(last) = self.last.filter(|last| *last != trial) else { return Vec::new() };
        let start = seen.first_prompt();
        let mut late = Vec::from_iter((start > 0).then(|| (last, seen.events[..start].to_vec())));
        for call in calls(&seen.events) {
            let name = call.account.name.as_str();
            // A call that the model or the agent owns up to belongs to the conversation in which it does so.
            let stray =
                Tool::find(tools, name).is_none() && !call.is_from(Source::Agent) && !call.is_from(Source::Model);
            if let Some(earlier) = self.offered.get(name).filter(|_| stray) {
                let event = seen.events[call.at].clone();
                match late.iter_mut().find(|(owner, _)| owner == earlier) {
                    Some(_) if call.at < start && *earlier == last => {}
                    Some((_, events)) => events.push(event),
                    None => late.push((*earlier, vec![event])),
                }
            }
        }
        late.into_iter().map(|(trial, events)| (trial, seen.with(events))).collect()
    }

    /// Learns from a conversation, and puts what the agent brought to its trial in front of its events.
    pub(super) fn update(&mut self, trial: T, tools: &[Tool], seen: &mut Observation) {
        let start = seen.events.iter().position(Event::is_prompt).unwrap_or(0);
        let fetched = seen.events[start..].iter().any(is_listing);
        self.lists_again |= fetched && self.listed.is_some();
        // Between conversations, nothing says which trial's list was fetched.
        let fetched_at_start =
            self.last.is_none() && self.listed.is_none() && seen.events[..start].iter().any(is_listing);
        if (fetched || fetched_at_start) && (self.listed.is_none() || self.knows_other_tools(tools)) {
            self.listed = Some(tools.to_vec());
        }
        let between: Vec<Event> = seen.events.drain(..start).filter(|event| !is_listing(event)).collect();
        let remembered = !fetched && self.listed.is_some() && !self.knows_other_tools(tools);
        let startup = if self.last == Some(trial) { &[] } else { &self.startup[..] };
        let before = startup.iter().cloned().chain(remembered.then_some(Event::ToolsListed));
        seen.events.splice(0..0, before.chain(between.iter().cloned()));
        if self.last.is_none() {
            self.startup = between;
        }
        let is_served = |event: &Event| matches!(event, Event::ToolCall(call) if call.source == Source::Witness);
        self.uses_tools = self.uses_tools || self.listed.is_some() || seen.events.iter().any(is_served);
        self.offered.extend(tools.iter().map(|tool| (tool.name.clone(), trial)));
        self.last = Some(trial);
    }
}

fn is_listing(event: &Event) -> bool {
    matches!(event, Event::ToolsListed)
}
