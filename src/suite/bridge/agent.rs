//! A running agent, and what carries over from one of its conversations to the next.

use serde_json::Value;

use super::chat::World;
use crate::{
    model::Suite,
    record::{Coverage, Event, Observation, Source},
    suite::{
        Subject,
        session::{Message, Session},
    },
};

pub struct Agent {
    pub session: Session,
    /// The record of the trial that last talked to it.
    pub owner: Option<usize>,
    pub has_witness: bool,
    /// Whether it has listed or called the witness's tools.
    pub uses_tools: bool,
    /// The tools that it knows of, if it has fetched their list.
    listed: Option<Value>,
    /// Whether it has fetched that list twice, and so can be expected to notice a change.
    lists_again: bool,
    startup: Vec<Event>,
}

impl Agent {
    pub async fn start(subject: &Subject, suite: &Suite, world: &World) -> Result<Self, String> {
        let mut session = Session::start(subject, world.scene(suite)).await.map_err(|error| error.0)?;
        let Observation { events, sight, .. } = session.observe().await;
        let mut agent = Self {
            session,
            owner: None,
            has_witness: !matches!(sight.witness, Coverage::Blind(_)),
            uses_tools: false,
            listed: None,
            lists_again: false,
            startup: Vec::new(),
        };
        agent.learn(&events, world);
        agent.startup = events.into_iter().filter(|event| !matches!(event, Event::ToolsListed)).collect();
        Ok(agent)
    }

    /// The reply's text, or why there is none that counts, and all that was seen since the last one.
    pub async fn say(
        &mut self,
        messages: &[Message],
        world: &World,
        suite: &Suite,
    ) -> (Result<String, String>, Observation) {
        self.session.set(world.scene(suite));
        let reply = self.session.say(messages, suite.timeout).await;
        let mut seen = self.session.observe().await;
        self.learn(&seen.events[before_prompt(&seen).len()..], world);
        seen.events.extend(reply.as_ref().err().map(|error| Event::Broken(error.0.clone())));
        // An agent may well answer with an apology when its model breaks.
        let broken = seen.events.iter().find_map(|event| if let Event::Broken(why) = event { Some(why) } else { None });
        (broken.cloned().map_or_else(|| reply.map(|reply| reply.text).map_err(|error| error.0), Err), seen)
    }

    /// Whether it keeps a list of tools that is not this world's.
    pub fn would_miss_tools_of(&self, world: &World) -> bool {
        !self.lists_again && self.listed.as_ref().is_some_and(|listed| *listed != world.listing())
    }

    /// What every trial answers for, as it would with an agent of its own: the start-up, and a list that is kept.
    pub fn past(&self, world: &World) -> impl Iterator<Item = Event> {
        let remembers = !self.lists_again && self.listed == Some(world.listing());
        self.startup.iter().cloned().chain(remembers.then_some(Event::ToolsListed))
    }

    fn learn(&mut self, events: &[Event], world: &World) {
        if events.iter().any(|event| matches!(event, Event::ToolsListed)) {
            self.lists_again = self.listed.replace(world.listing()).is_some();
        }
        let is_served = |event: &Event| matches!(event, Event::ToolCall(call) if call.source == Source::Witness);
        self.uses_tools |= self.listed.is_some() || events.iter().any(is_served);
    }
}

pub fn before_prompt(seen: &Observation) -> &[Event] {
    &seen.events[..seen.events.iter().position(Event::is_prompt).unwrap_or(0)]
}
