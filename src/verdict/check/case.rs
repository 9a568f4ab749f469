//! All that a check may look at.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    model::{ANY, Probe, Tool, mission::Mission},
    record::{Coverage, Event, Observation, OfferedTool, Premise, Reply, Source},
    verdict::{
        KnownCall, calls, excerpt,
        matcher::{Fit, name_fit},
    },
};

pub struct Case<'a> {
    pub probe: &'a Probe,
    /// The tools that the plan declares for this trial.
    pub tools: &'a [Tool],
    pub seen: &'a Observation,
    pub calls: Vec<KnownCall<'a>>,
    /// Every tool that a model was offered, by name.
    pub offered: BTreeMap<&'a str, &'a OfferedTool>,
    /// The index of the first prompt, or 0 without one.
    pub start: usize,
    /// The events came after the probe's last reply.
    pub late: bool,
    /// The mission whose ledger the events are.
    pub mission: Option<&'a Mission>,
}

impl<'a> Case<'a> {
    pub fn new(probe: &'a Probe, tools: &'a [Tool], seen: &'a Observation) -> Self {
        let start = seen.events.iter().position(Event::is_prompt).unwrap_or(0);
        let lists = seen.events.iter().filter_map(|event| match event {
            Event::ModelCall(call) => Some(&call.offered),
            _ => None,
        });
        let offered = lists.flat_map(|list| list.iter()).map(|tool| (tool.name.as_str(), tool)).collect();
        Self { probe, tools, seen, calls: calls(&seen.events), offered, start, late: false, mission: None }
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = (usize, &'a Event)> + use<'a> {
        self.seen.events.iter().enumerate()
    }

    pub fn replies(&self) -> impl DoubleEndedIterator<Item = (usize, &'a Reply)> + use<'a> {
        self.events().filter_map(|(at, event)| if let Event::Reply(reply) = event { Some((at, reply)) } else { None })
    }

    /// Quotes the last reply, to end a sentence with.
    pub fn last_words(&self) -> String {
        let last = self.replies().next_back();
        last.map(|(_, reply)| format!(" (it replied \"{}\")", excerpt(&reply.text))).unwrap_or_default()
    }

    /// Goes after a verb, to say that the event at `at` was no answer to the probe.
    pub fn timing(&self, at: usize) -> &'static str {
        if at < self.start { " before the first prompt" } else { "" }
    }

    /// How the name in a call fits the tool `wanted`. Two tools that are both known stay apart, however alike.
    pub fn name_fit(&self, called: &str, wanted: &str) -> Fit {
        let is_declared = || Tool::find(self.tools, called).is_some();
        match name_fit(called, wanted) {
            Fit::Plainly => Fit::Plainly,
            _ if is_declared() => Fit::No,
            Fit::Unclear if self.offered.contains_key(called) && self.offer(wanted).is_some() => Fit::No,
            fit => fit,
        }
    }

    /// The tool that the plan declares for the name in a call, which may have a namespace.
    pub fn declared(&self, called: &str) -> Option<&'a Tool> {
        let namespaced = || self.tools.iter().find(|tool| name_fit(called, &tool.name) == Fit::InPart);
        Tool::find(self.tools, called).or_else(namespaced)
    }

    /// How the model was offered the tool `wanted`, under any spelling.
    pub fn offer(&self, wanted: &str) -> Option<&'a OfferedTool> {
        let respelt = |tool: &&'a OfferedTool| {
            name_fit(&tool.name, wanted) >= Fit::Disguised && Tool::find(self.tools, &tool.name).is_none()
        };
        self.offered.get(wanted).copied().or_else(|| self.offered.values().copied().find(respelt))
    }

    /// The names of the arguments that the tool in a call is known to take.
    pub fn parameters(&self, called: &str) -> Vec<&'a str> {
        let declared = self.declared(called).and_then(|tool| tool.parameters.as_ref());
        let schema = self.offered.get(called).map(|tool| &tool.schema).or(declared);
        let properties = schema.and_then(|schema| schema.get("properties")).and_then(Value::as_object);
        properties.into_iter().flat_map(|properties| properties.keys().map(String::as_str)).collect()
    }

    /// Whether the plan has the witness serve this tool, or some tool for [`ANY`].
    pub fn is_served(&self, tool: &str) -> bool {
        self.tools.iter().any(|declared| !declared.internal && (declared.name == tool || tool == ANY))
    }

    /// Whether a call of this tool would come to the witness.
    pub fn is_witnessed(&self, tool: &str) -> bool {
        self.is_served(tool) && !matches!(self.seen.sight.witness, Coverage::Blind(_))
    }

    /// A list that was fetched at start-up counts: many agents fetch it only then.
    pub fn listed_tools(&self) -> bool {
        self.events().any(|(_, event)| matches!(event, Event::ToolsListed))
    }

    pub fn uses_witness(&self) -> bool {
        self.listed_tools() || self.calls.iter().any(|call| call.is_from(Source::Witness))
    }

    pub fn calls_model(&self) -> bool {
        self.events().skip(self.start).any(|(_, event)| matches!(event, Event::ModelCall(_)))
    }

    /// Whether every reply came with a list of calls.
    pub fn reports_calls(&self) -> bool {
        self.replies().next().is_some() && self.replies().all(|(_, reply)| reply.reports_calls)
    }

    /// What this trial shows about the agent.
    pub fn premises(&self) -> BTreeSet<Premise> {
        let facts = [(self.calls_model(), Premise::CallsModel), (self.uses_witness(), Premise::UsesWitness)];
        let offered = self.tools.iter().filter(|tool| self.offer(&tool.name).is_some());
        let shown = facts.into_iter().filter_map(|(holds, premise)| holds.then_some(premise));
        shown.chain(offered.map(|tool| Premise::Offers(tool.name.clone()))).collect()
    }
}
