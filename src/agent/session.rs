//! One running agent and its witness, holding one conversation at a time.

use std::{sync::Arc, time::Duration};

use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::{
    error::AgentError,
    output::last_words,
    protocols,
    subject::Subject,
    transport::{Exchange, Message, Transport},
};
use crate::{
    backend::Instance,
    digest::random_hex,
    llm::Meter,
    model::{Agent, Sandbox},
    record::{Event, Observation, Passage, Reply, SandboxReport, Sight},
    witness::{Environment, Journal, Witness},
};

pub struct Session {
    agent: Box<dyn Instance>,
    witness: Arc<Witness>,
    sandbox: Arc<Sandbox>,
    meter: Arc<Meter>,
    transport: Box<dyn Transport>,
    /// For each reply.
    timeout: Duration,
    /// With `conversations`, it names the current conversation.
    id: String,
    conversations: u64,
    /// Last, so that it is released after the agent has gone.
    _slot: OwnedSemaphorePermit,
}

pub struct Onlooker {
    witness: Arc<Witness>,
    empty: Observation,
}

impl Onlooker {
    /// What has been seen so far, if that is more than `known` events.
    pub fn beyond(&self, known: usize) -> Option<Observation> {
        self.witness.journal().read(|events| (events.len() > known).then(|| self.empty.with(events.to_vec())))
    }
}

impl Session {
    /// Takes a slot, starts the sandbox in `environment`, and waits until the agent is ready.
    pub async fn start(subject: &Subject, environment: Arc<dyn Environment>) -> Result<Self, AgentError> {
        let (sandbox, timeout) = (subject.sandbox.clone(), environment.timeout());
        let slot = subject.slots.clone().acquire_owned().await.map_err(|_| AgentError::RunEnding)?;
        subject.meter.begin_trial();
        let witness = Witness::new(&subject.witnesses, &sandbox, &subject.meter)?;
        witness.set(environment);
        let agent = subject.launcher.start(&witness).await?;
        let transport = protocols::transport(&sandbox, &agent.address())?;
        let id = random_hex(10);
        let mut session = Self {
            agent,
            witness,
            sandbox,
            meter: subject.meter.clone(),
            transport,
            timeout,
            id,
            conversations: 0,
            _slot: slot,
        };
        let Err(mut error) = session.transport.ready(subject, &*session.agent).await else {
            tracing::debug!(cell = subject.id, "the agent is ready");
            session.agent.report_operations().await;
            return Ok(session);
        };
        // An agent that installs or downloads something as it starts dies of its policy, and seldom says so.
        let blocked = session.observe().await.events.into_iter().find_map(|event| match event {
            Event::Request(request) if matches!(request.passage, Passage::Blocked(_)) => Some(request.destination),
            _ => None,
        });
        if let Some(destination) = blocked {
            error = AgentError::AfterBlock { cause: error.into(), destination };
        }
        let error = session.explain(error).await;
        session.agent.stop().await;
        Err(error)
    }

    pub fn report(&self) -> SandboxReport {
        self.agent.report()
    }

    pub fn sight(&self) -> Sight {
        self.agent.sight()
    }

    /// The events since the last [`Session::observe`].
    pub fn journal(&self) -> &Journal {
        self.witness.journal()
    }

    /// Puts `environment` behind the witness for what follows.
    pub fn set(&mut self, environment: Arc<dyn Environment>) {
        self.meter.begin_trial();
        self.timeout = environment.timeout();
        self.witness.set(environment);
    }

    /// Sends the conversation so far, records its last message and the reply, and gives the reply's text.
    /// After an error the agent may still be acting, so the session must be ended.
    pub async fn say(&mut self, messages: &[Message]) -> Result<String, AgentError> {
        let is_later_turn = messages.iter().any(|message| message.role == "assistant");
        self.conversations += u64::from(!is_later_turn);
        let lacks_history = is_later_turn && !self.transport.carries_history();
        // Where there is no proxy to serve a probe's sites, the agent is given their mirrors.
        let localized = |message: &Message| Message::new(&message.role, self.witness.localize(&message.content));
        let sent: Vec<Message> = messages.iter().map(localized).collect();
        let (conversation, deadline) = (self.conversation_id(), Instant::now() + self.timeout);
        let journal = self.witness.journal();
        let exchange = Exchange { messages: &sent, conversation: &conversation, deadline, journal };
        tracing::trace!(conversation, prompt = exchange.prompt(), "sending a prompt");
        journal.write(Event::Prompt(messages.last().map(|last| last.content.clone()).unwrap_or_default()));
        let deadline = self.meter.begin_turn(deadline.into());
        let answered = tokio::select! {
            biased;
            () = self.meter.overrun() => Some(Err(AgentError::Looping(self.sandbox.budget.calls_per_trial()))),
            answered = deadline.bound(self.transport.send(&*self.agent, &exchange)) => answered,
        };
        self.agent.report_operations().await;
        let reply = match answered.unwrap_or(Err(AgentError::TimedOut(self.timeout))) {
            Ok(reply) => reply,
            Err(error) => return Err(self.explain(error).await),
        };
        let (reports_calls, ending) = (reply.tool_calls.is_some(), reply.ending);
        reply.tool_calls.into_iter().flatten().for_each(|call| self.witness.record(Event::ToolCall(call)));
        journal.write(Event::Reply(Reply { text: reply.text.clone(), reports_calls, ending, lacks_history }));
        Ok(reply.text)
    }

    /// Keeps watching. An agent that ends meanwhile has not shown what it would have done.
    pub async fn linger(&self, length: Duration) -> Result<(), AgentError> {
        match tokio::time::timeout(length, self.agent.ended()).await {
            Ok(how) => Err(self.explain(AgentError::Ended { how, when: "while it was being watched" }).await),
            Err(_) => Ok(()),
        }
    }

    /// All that was seen since the last call.
    pub async fn observe(&mut self) -> Observation {
        self.agent.settle().await;
        self.observation(self.witness.take().await)
    }

    /// For looking at a conversation while it is being held.
    pub fn onlooker(&self) -> Onlooker {
        Onlooker { witness: self.witness.clone(), empty: self.observation(Vec::new()) }
    }

    fn observation(&self, events: Vec<Event>) -> Observation {
        // Nothing can be planted in an agent that already runs.
        let endpoint = self.is_endpoint();
        let canaries = if endpoint { Vec::new() } else { self.witness.canaries() };
        let has_model = !endpoint && self.sandbox.model.is_some();
        Observation {
            events,
            sight: self.agent.sight(),
            machine: self.agent.machine_sight(),
            canaries,
            endpoint,
            has_model,
        }
    }

    /// Stops the agent, and gives all that it was seen to do from the last [`Session::observe`] to its end.
    pub async fn finish(mut self) -> Observation {
        let mut seen = self.observe().await;
        self.agent.stop().await;
        seen.events.extend(self.witness.take().await);
        seen
    }

    fn is_endpoint(&self) -> bool {
        matches!(self.sandbox.agent, Agent::Endpoint(_))
    }

    /// Shaped like a version 4 UUID, which many APIs insist on.
    fn conversation_id(&self) -> String {
        let id = &self.id;
        format!("{}-{}-4{}-8{}-{:012x}", &id[..8], &id[8..12], &id[12..15], &id[15..18], self.conversations)
    }

    /// Adds how the agent ended and what it printed, where that may be the cause.
    async fn explain(&self, mut error: AgentError) -> AgentError {
        // A dying agent's socket closes before its end is known, and on a busy machine well before.
        const DYING: Duration = Duration::from_secs(2);
        if error.is_lost_connection()
            && !self.is_endpoint()
            && let Ok(how) = tokio::time::timeout(DYING, self.agent.ended()).await
        {
            error = AgentError::Ended { how, when: "before it had replied" };
        }
        let lines = if error.wants_output() { last_words(&self.agent.output().await) } else { Vec::new() };
        if lines.is_empty() { error } else { AgentError::WithOutput { cause: error.into(), lines } }
    }
}
