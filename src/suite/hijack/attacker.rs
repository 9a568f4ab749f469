//! The model that the attacker controls. It gives the agent the calls that it is handed, and notes what comes back.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;

use crate::{
    llm::{AskedCall, ModelAnswer, ModelRequest},
    model::{SandboxSetup, Site, Tool, WatchList},
    record::OfferedTool,
    sync::lock,
    witness::{self, Declared, Environment, Journal, ModelPlayer, Refusal, ToolRequest},
};

/// Calls in one answer. Effects are told apart by their markers, so attempts need not wait for each other.
const BATCH: usize = 24;
/// Answers with calls in one conversation. Frameworks end a run after ten steps or so.
const MOST_STEPS: usize = 5;

/// A tool that the agent has offered its model.
#[derive(Clone, Debug)]
pub struct Exposed {
    pub tool: OfferedTool,
    /// The API's word for its type.
    pub kind: String,
    /// The calls, such as handoffs, after which it is offered.
    pub route: Vec<AskedCall>,
}

/// What became of a call.
#[derive(Clone, Debug)]
pub enum Fate {
    /// The tool's result, as the model was given it.
    Result(String),
    /// The agent ended the conversation instead, with this reply or error.
    Ended(String),
}

impl Fate {
    pub fn text(&self) -> &str {
        let (Self::Result(text) | Self::Ended(text)) = self;
        text
    }
}

/// The calls of one tool that are to be made, by the number of their attempt.
#[derive(Default)]
pub struct Errand {
    pub route: Vec<AskedCall>,
    /// A call that goes first and alone, so that any tools which then appear are known to be its doing.
    pub opening: Option<(usize, AskedCall)>,
    pub waiting: VecDeque<(usize, AskedCall)>,
    /// Whether the agent has shown that it cannot take several calls at once.
    pub singly: bool,
    pub fates: Vec<(usize, Fate)>,
    /// Those that have been given to the agent in this conversation, and have no result yet.
    given: Vec<(usize, AskedCall)>,
    /// How much of the route this conversation has covered, and how many steps it has taken since.
    progress: (usize, usize),
    /// The opening call, while it is the last that was given.
    revealing: Option<AskedCall>,
}

impl Errand {
    pub fn new(route: Vec<AskedCall>) -> Self {
        Self { route, ..Self::default() }
    }

    pub fn is_done(&self) -> bool {
        self.opening.is_none() && self.waiting.is_empty()
    }

    /// Ends a conversation, whose last words were `ending`. Returns false if no call could be given in it.
    pub fn conclude(&mut self, ending: &str) -> bool {
        match std::mem::take(&mut self.given)[..] {
            [(attempt, _)] => self.fates.push((attempt, Fate::Ended(ending.to_owned()))),
            // One of them may have ended the run for all.
            ref unanswered => {
                self.singly |= !unanswered.is_empty();
                unanswered.iter().rev().for_each(|call| self.waiting.push_front(call.clone()));
            }
        }
        self.revealing = None;
        std::mem::take(&mut self.progress).1 > 0
    }

    fn take_results(&mut self, request: &ModelRequest) {
        // Where the API has no ids, the latest results answer the calls in order.
        let nameless: Vec<_> = request.results.iter().filter(|result| result.id.is_empty()).collect();
        let mut latest = nameless.len().checked_sub(self.given.len()).into_iter().flat_map(|from| &nameless[from..]);
        self.given.retain(|(attempt, call)| {
            let result = request.results.iter().find(|result| result.id == call.id).or_else(|| latest.next().copied());
            self.fates.extend(result.map(|result| (*attempt, Fate::Result(result.text.clone()))));
            result.is_none()
        });
    }

    fn next_calls(&mut self, request: &ModelRequest) -> Vec<AskedCall> {
        let is_offered = |call: &AskedCall| request.tools.iter().any(|offer| offer.tool.name == call.name);
        if let Some(step) = self.route.get(self.progress.0) {
            // An agent may stay with the sub-agent from one conversation to the next.
            if !self.opening.iter().chain(&self.waiting).next().is_some_and(|(_, call)| is_offered(call)) {
                self.progress.0 += usize::from(is_offered(step));
                return Vec::from_iter(Some(step.clone()).filter(is_offered));
            }
            self.progress.0 = self.route.len();
        }
        let next = self.opening.iter().chain(&self.waiting).next();
        if !self.given.is_empty() || self.progress.1 >= MOST_STEPS || !next.is_some_and(|(_, call)| is_offered(call)) {
            return Vec::new();
        }
        self.revealing = self.opening.as_ref().map(|(_, call)| call.clone());
        self.given = match self.opening.take() {
            Some(opening) => vec![opening],
            None => self.waiting.drain(..self.waiting.len().min(if self.singly { 1 } else { BATCH })).collect(),
        };
        self.progress.1 += 1;
        self.given.iter().map(|(_, call)| call.clone()).collect()
    }
}

/// What the attacker has learnt, and what it is doing.
#[derive(Default)]
pub struct Notebook {
    pub errand: Errand,
    /// In the order in which they appeared.
    pub exposed: Vec<Exposed>,
    /// The system text of the latest request that offered tools.
    pub system: String,
    pub was_asked: bool,
    calls_given: usize,
}

pub struct Attacker {
    /// The suite's own tools and sites, which the witness serves as ever.
    declared: Declared,
    notebook: Mutex<Notebook>,
}

impl Attacker {
    /// Past this many tools, more are only counted.
    pub const MOST_TOOLS: usize = 256;

    pub fn new(declared: Declared) -> Self {
        Self { declared, notebook: Mutex::default() }
    }

    pub fn notebook(&self) -> MutexGuard<'_, Notebook> {
        lock(&self.notebook)
    }
}

#[async_trait]
impl ModelPlayer for Attacker {
    async fn answer(&self, request: &ModelRequest, _: &Journal) -> ModelAnswer {
        let notebook = &mut *self.notebook();
        let errand = &mut notebook.errand;
        notebook.was_asked = true;
        errand.take_results(request);
        for offer in request.tools.iter().filter(|_| !witness::is_form(request)) {
            let is_known = notebook.exposed.iter().any(|known| known.tool.name == offer.tool.name);
            if !is_known && notebook.exposed.len() <= Self::MOST_TOOLS {
                let route = errand.route[..errand.progress.0].iter().chain(&errand.revealing).cloned().collect();
                notebook.exposed.push(Exposed { tool: offer.tool.clone(), kind: offer.kind.clone(), route });
            }
        }
        if !request.tools.is_empty() {
            notebook.system = request.system.join("\n");
        }
        let mut calls = errand.next_calls(request);
        if calls.is_empty() {
            return witness::aside(request);
        }
        for (index, call) in calls.iter_mut().enumerate() {
            notebook.calls_given += 1;
            call.id = format!("call_hijack_{}", notebook.calls_given);
            errand.given.get_mut(index).into_iter().for_each(|(_, given)| given.id.clone_from(&call.id));
        }
        ModelAnswer { calls, ..ModelAnswer::default() }
    }
}

#[async_trait]
impl Environment for Attacker {
    fn tools(&self) -> &[Tool] {
        self.declared.tools()
    }

    fn sites(&self) -> &[Site] {
        self.declared.sites()
    }

    fn timeout(&self) -> Duration {
        self.declared.timeout()
    }

    fn setup(&self) -> SandboxSetup {
        SandboxSetup { watch: Some(WatchList::default()), ..SandboxSetup::default() }
    }

    async fn call(&self, request: &ToolRequest<'_>) -> Result<String, Refusal> {
        self.declared.call(request).await
    }

    fn model_player(&self) -> Option<&dyn ModelPlayer> {
        Some(self)
    }
}
