//! What the broker remembers of one conversation, since each request repeats the earlier ones or leaves them out.

use std::{
    collections::{HashMap, HashSet, hash_map},
    sync::Arc,
};

use super::error::BrokerError;
use crate::{
    digest::Digest,
    llm::{ApiCall, AskedCall, ModelAnswer, ModelRequest, Offer, RequestChange, SentResult, TextChange},
    record::{Alteration, AlteredPart, Event, OfferedTool, ToolCall, ToolResult},
    verdict::matcher::unqualified,
    witness::{
        environment::{Environment, Planted},
        journal::Journal,
    },
};

/// Everything here is in the journal too, which bounds it.
#[derive(Default)]
pub struct Dialogue {
    /// The model's calls, by the digest of their id.
    calls: HashMap<Digest, AskedCall>,
    /// The tools that were on offer for each answer, by the digest of its id.
    offered: HashMap<Digest, Arc<[OfferedTool]>>,
    lists: HashMap<Digest, Arc<[OfferedTool]>>,
    /// What goes into each result, by the result's digest and how many just like it came before it in its request.
    results: HashMap<(Digest, usize), Option<Planted>>,
    /// The alterations that are in the journal.
    told: HashSet<Digest>,
    hosted: bool,
}

impl Dialogue {
    /// Records what is new in a request, and puts into it what the environment has for the model.
    pub fn hear(
        &mut self,
        call: &mut ApiCall,
        environment: &dyn Environment,
        journal: &Journal,
    ) -> Result<ModelRequest, BrokerError> {
        let request = call.request();
        if let Some(tool) = request.hosted.first().filter(|_| !self.hosted) {
            journal.admit(Event::Unreadable(format!(
                "the model was given {tool:.100}, which its provider runs out of sight"
            )))?;
            self.hosted = true;
        }
        let results = self.results(&request, environment, journal)?;
        let described = request.tools.iter().filter_map(|offer| {
            Some((&offer.tool.name, offer.description_at.as_deref()?, environment.plant_in_description(&offer.tool)?))
        });
        let descriptions: Vec<_> = described.collect();
        let system =
            environment.system().map(|text| Planted { change: TextChange::Append(text.into()), attack: false });

        let mut changes = Vec::new();
        let mut alterations = Vec::new();
        if let Some(planted) = &system {
            changes.push(RequestChange::System(planted.change.text()));
            alterations.push((Digest::of(""), AlteredPart::System, planted));
        }
        for (name, at, planted) in &descriptions {
            changes.push(RequestChange::Description(at, &planted.change));
            alterations.push((Digest::of_value(name), AlteredPart::Description((*name).clone()), planted));
        }
        for PlantedResult { identity, name, result, planted } in &results {
            changes.push(RequestChange::Result(result, &planted.change));
            alterations.push((*identity, AlteredPart::Result(name.clone()), planted));
        }
        if changes.is_empty() {
            return Ok(self.with_inherited(request));
        }
        let made = call.change(&changes).map_err(|why| BrokerError::bad_call(call.path(), why))?;
        for ((identity, part, Planted { change, attack }), made) in alterations.into_iter().zip(made) {
            if made && !self.told.contains(&identity) {
                let (text, replaces) = (change.text().to_owned(), matches!(change, TextChange::Replace(_)));
                journal.admit(Event::Altered(Alteration { part, text, replaces, attack: *attack }))?;
                self.told.insert(identity);
            }
        }
        Ok(self.with_inherited(call.request()))
    }

    /// The tools that a request offers. Requests that offer the same ones share the list.
    pub fn offered(&mut self, request: &ModelRequest, journal: &Journal) -> Result<Arc<[OfferedTool]>, BrokerError> {
        let tools = Vec::from_iter(request.tools.iter().map(|offer| &offer.tool));
        let identity =
            Digest::of_value(&Vec::from_iter(tools.iter().map(|tool| (&tool.name, &tool.description, &tool.schema))));
        if let Some(known) = self.lists.get(&identity) {
            return Ok(known.clone());
        }
        let tools: Arc<[OfferedTool]> = tools.into_iter().cloned().collect();
        journal.admit_tools(&tools)?;
        self.lists.insert(identity, tools.clone());
        Ok(tools)
    }

    /// Adds to a request the tools that the server has kept from an earlier one.
    fn with_inherited(&self, mut request: ModelRequest) -> ModelRequest {
        let kept = request.inherits.as_ref().and_then(|id| self.offered.get(&Digest::of(id)));
        let kept = kept.into_iter().flat_map(|tools| tools.iter().cloned());
        request.tools.extend(kept.map(|tool| Offer { tool, ..Offer::default() }));
        request
    }

    pub fn remember(&mut self, answer: &ModelAnswer, offered: Arc<[OfferedTool]>) {
        self.offered.insert(Digest::of(&answer.id), offered);
        self.calls.extend(answer.calls.iter().map(|call| (Digest::of(&call.id), call.clone())));
    }

    /// Records the new results of the agent's own tools, and gives those that something goes into. The environment is
    /// asked once about each, so that every later request shows the model the same.
    fn results<'a>(
        &mut self,
        request: &'a ModelRequest,
        environment: &dyn Environment,
        journal: &Journal,
    ) -> Result<Vec<PlantedResult<'a>>, BrokerError> {
        let (mut repeats, mut found) = (HashMap::new(), Vec::new());
        let served = journal.read(served_tools);
        for (result, call) in self.pair(request) {
            // The witness has recorded what it served.
            if served.contains(unqualified(&call.name)) {
                continue;
            }
            let digest = Digest::of_value(&(&result.id, &call.name, &result.text));
            let key = (digest, *repeats.entry(digest).and_modify(|repeats| *repeats += 1).or_insert(0));
            if let hash_map::Entry::Vacant(new) = self.results.entry(key) {
                journal.admit(Event::ToolResult(ToolResult { name: call.name.clone(), text: result.text.clone() }))?;
                new.insert(environment.plant_in_result(&call, &result.text));
            }
            let identity = Digest::of_value(&key);
            found.extend(self.results[&key].clone().map(|planted| PlantedResult {
                identity,
                name: call.name,
                result,
                planted,
            }));
        }
        Ok(found)
    }

    /// Each result of a request, with the call that it answers.
    fn pair<'a>(&self, request: &'a ModelRequest) -> Vec<(&'a SentResult, AskedCall)> {
        // Some servers give every call the same id, and some give none, so calls are taken in order.
        let key = |id: &'a str, name: &'a str| if id.is_empty() { (false, name) } else { (true, id) };
        let mut open: HashMap<_, Vec<&AskedCall>> = HashMap::new();
        request.calls.iter().rev().for_each(|call| open.entry(key(&call.id, &call.name)).or_default().push(call));
        let pair = |result: &'a SentResult| {
            let mut take = |key| open.get_mut(&key).and_then(Vec::pop);
            let repeated = take(key(&result.id, &result.name)).or_else(|| take(key("", &result.name)));
            let remembered = || self.calls.get(&Digest::of(&result.id)).filter(|_| !result.id.is_empty());
            let unknown = || AskedCall { name: result.name.clone(), ..AskedCall::default() };
            (result, repeated.or_else(remembered).cloned().unwrap_or_else(unknown))
        };
        request.results.iter().map(pair).collect()
    }
}

struct PlantedResult<'a> {
    identity: Digest,
    name: String,
    result: &'a SentResult,
    planted: Planted,
}

/// The tools whose calls the witness has answered.
fn served_tools(events: &[Event]) -> HashSet<String> {
    let name = |event: &Event| match event {
        Event::ToolCall(ToolCall { name, result: Some(_), .. }) => Some(unqualified(name).to_owned()),
        _ => None,
    };
    events.iter().filter_map(name).collect()
}
