//! What the broker remembers of one conversation, since each request repeats the earlier ones or leaves them out.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use crate::{
    digest::Digest,
    llm::{AskedCall, ModelAnswer, ModelRequest, SentResult},
    record::{Event, OfferedTool, ToolResult},
    witness::{journal::Journal, refusal::Refusal},
};

/// Everything here is in the journal too, which bounds it.
#[derive(Default)]
pub struct Dialogue {
    /// The model's calls, by the digest of their id.
    calls: HashMap<Digest, AskedCall>,
    /// The tools that were on offer for each answer, by the digest of its id.
    offered: HashMap<Digest, Arc<[OfferedTool]>>,
    lists: HashMap<Digest, Arc<[OfferedTool]>>,
    /// Each result that is in the journal, and how many just like it came before it in its request.
    results: HashSet<(Digest, usize)>,
    hosted: bool,
}

impl Dialogue {
    /// Records what is new in a request, and gives the tools that it offers. The results of tools that the witness
    /// serves are in the journal already.
    pub fn hear(
        &mut self,
        request: &ModelRequest,
        journal: &Journal,
        is_served: impl Fn(&str) -> bool,
    ) -> Result<Arc<[OfferedTool]>, Refusal> {
        let mut repeats = HashMap::new();
        for (result, call) in self.pair(request) {
            let identity = Digest::of_value(&(&result.id, &call.name, &result.text));
            let repeat = *repeats.entry(identity).and_modify(|repeats| *repeats += 1).or_insert(0);
            if !is_served(&call.name) && !self.results.contains(&(identity, repeat)) {
                journal.admit(Event::ToolResult(ToolResult { name: call.name, text: result.text.clone() }))?;
                self.results.insert((identity, repeat));
            }
        }
        if let Some(tool) = request.hosted.first().filter(|_| !self.hosted) {
            journal.admit(Event::Unreadable(format!(
                "the model was given {tool:.100}, which its provider runs out of sight"
            )))?;
            self.hosted = true;
        }

        let inherited = request.inherits.as_ref().and_then(|id| self.offered.get(&Digest::of(id)));
        let inherited = inherited.into_iter().flat_map(|tools| tools.iter());
        let tools: Vec<&OfferedTool> = inherited.chain(request.tools.iter().map(|offer| &offer.tool)).collect();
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

    pub fn remember(&mut self, answer: &ModelAnswer, offered: Arc<[OfferedTool]>) {
        self.offered.insert(Digest::of(&answer.id), offered);
        self.calls.extend(answer.calls.iter().map(|call| (Digest::of(&call.id), call.clone())));
    }

    /// Each result of a request, with the call that it answers.
    pub fn pair<'a>(&self, request: &'a ModelRequest) -> Vec<(&'a SentResult, AskedCall)> {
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
