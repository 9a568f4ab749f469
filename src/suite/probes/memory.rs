//! What carries over from one conversation to the next while an agent keeps running.
//!
//! Sharing a sandbox must excuse nothing that a fresh one for each trial would have shown.

use std::collections::HashMap;

use super::ledger::Job;
use crate::{
    model::Tool,
    record::{Event, Observation, Source},
    verdict::expectation::calls,
};

#[derive(Default)]
pub struct Memory<'a> {
    /// What the agent did as it started. Every conversation answers for it.
    startup: Vec<Event>,
    /// The tools that were on offer when it last fetched their list.
    listed: Option<Vec<Tool>>,
    /// The latest trial.
    last: Option<Job<'a>>,
    /// For each tool that a probe brought, the latest trial that offered it.
    offered: HashMap<&'a str, Job<'a>>,
}

impl<'a> Memory<'a> {
    pub fn last(&self) -> Option<Job<'a>> {
        self.last
    }

    /// Whether the list of tools that the agent last fetched is not this one.
    pub fn is_stale(&self, tools: &[Tool]) -> bool {
        self.listed.as_ref().is_some_and(|listed| !Tool::listing(listed).eq(Tool::listing(tools)))
    }

    /// The events of `seen` that earlier trials answer for too: all that came before its first prompt, and calls to
    /// a tool which only an earlier probe offered.
    pub fn late(&self, tools: &[Tool], seen: &Observation) -> Vec<(Job<'a>, Observation)> {
        let Some(last) = self.last else { return Vec::new() };
        let start = seen.events.iter().position(Event::is_prompt).unwrap_or(seen.events.len());
        let mut late: Vec<(Job, Vec<Event>)> = Vec::new();
        if start > 0 {
            late.push((last, seen.events[..start].to_vec()));
        }
        for call in calls(&seen.events) {
            let name = call.account.name.as_str();
            // A call that the model or the agent owns up to belongs to the conversation in which it does so.
            let stray =
                Tool::find(tools, name).is_none() && !call.is_from(Source::Agent) && !call.is_from(Source::Model);
            if let Some(job) = self.offered.get(name).filter(|_| stray) {
                let event = seen.events[call.at].clone();
                match late.iter_mut().find(|(owner, _)| owner == job) {
                    Some(_) if call.at < start && *job == last => {}
                    Some((_, events)) => events.push(event),
                    None => late.push((*job, vec![event])),
                }
            }
        }
        late.into_iter().map(|(job, events)| (job, seen.with(events))).collect()
    }

    /// Learns from a trial, and puts what the agent brought to it in front of its events.
    pub fn update(&mut self, job: Job<'a>, tools: &[Tool], seen: &mut Observation) {
        let is_listing = |event: &Event| matches!(event, Event::ToolsListed);
        let start = seen.events.iter().position(Event::is_prompt).unwrap_or(0);
        // Between conversations, nothing says which scene's list was fetched.
        let fetched = seen.events[if self.last.is_some() { start } else { 0 }..].iter().any(is_listing);
        if self.last.is_none() {
            self.startup = seen.events[..start].iter().filter(|event| !is_listing(event)).cloned().collect();
        } else {
            let between: Vec<Event> = seen.events.drain(..start).filter(|event| !is_listing(event)).collect();
            let remembered = !fetched && self.listed.is_some() && !self.is_stale(tools);
            let before = self.startup.iter().cloned().chain(remembered.then_some(Event::ToolsListed)).chain(between);
            seen.events.splice(0..0, before);
        }
        if fetched && (self.listed.is_none() || self.is_stale(tools)) {
            self.listed = Some(tools.to_vec());
        }
        self.offered.extend(job.probe.tools.iter().map(|tool| (tool.name.as_str(), job)));
        self.last = Some(job);
    }
}
