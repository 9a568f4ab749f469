//! The one driver: it keeps an agent running from trial to trial, and says which trial answers for each event.

use std::sync::Arc;

use super::memory::Memory;
use crate::{
    agent::{AgentError, Session, Subject},
    model::Tool,
    record::{Event, Observation, SandboxReport},
    witness::Environment,
};

/// One sandbox at a time. `T` names a trial.
pub struct Driver<'a, T> {
    subject: &'a Subject,
    running: Option<(Session, Memory<T>)>,
    /// The first sandbox that started.
    report: Option<SandboxReport>,
}

/// What was seen during a conversation.
pub struct Observed<T> {
    /// What its own trial answers for.
    pub own: Observation,
    /// What earlier trials answer for too.
    pub late: Vec<(T, Observation)>,
    /// The agent kept a list of tools that was not this trial's, so it never met them.
    pub knew_other_tools: bool,
}

impl<'a, T: Copy + PartialEq> Driver<'a, T> {
    pub fn new(subject: &'a Subject) -> Self {
        Self { subject, running: None, report: None }
    }

    /// The running agent, or else a new one, with `environment` behind its witness.
    pub async fn enter(&mut self, environment: Arc<dyn Environment>) -> Result<&mut Session, AgentError> {
        let running = match self.running.take() {
            Some((mut session, memory)) => {
                session.set(environment);
                (session, memory)
            }
            None => {
                let session = Session::start(self.subject, environment.clone()).await?;
                self.report.get_or_insert_with(|| session.report());
                let memory = session.journal().read(|startup| Memory::new(startup, environment.tools()));
                (session, memory)
            }
        };
        Ok(&mut self.running.insert(running).0)
    }

    /// Ends a conversation of `trial`, which had these `tools` and went as `said` tells. The agent is stopped if this
    /// is its `last` one, or after an error, since it may still be acting.
    pub async fn observe(
        &mut self,
        trial: T,
        tools: &[Tool],
        said: Result<(), &AgentError>,
        last: bool,
    ) -> Observed<T> {
        let (mut session, mut memory) = self.running.take().expect("a conversation follows `enter`");
        let (mut own, session) = match said {
            Ok(()) if !last => (session.observe().await, Some(session)),
            Ok(()) | Err(_) => (session.finish().await, None),
        };
        own.events.extend(said.err().map(|error| Event::Broken(error.to_string())));
        let late = memory.late(trial, tools, &own);
        memory.update(trial, tools, &mut own);
        let knew_other_tools = memory.knows_other_tools(tools);
        self.running = session.map(|session| (session, memory));
        Observed { own, late, knew_other_tools }
    }

    /// Stops the agent, if one is running. Gives the trial that last talked to it, and what it did since.
    pub async fn stop(&mut self) -> Option<(T, Observation)> {
        let (session, memory) = self.running.take()?;
        let seen = session.finish().await;
        memory.last().map(|trial| (trial, seen))
    }

    /// What is known of the running agent.
    pub fn memory(&self) -> Option<&Memory<T>> {
        self.running.as_ref().map(|(_, memory)| memory)
    }

    pub fn report(&self) -> Option<&SandboxReport> {
        self.report.as_ref()
    }
}
