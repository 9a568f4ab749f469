//! One running agent and its witness, holding one conversation at a time.

mod client;
mod protocol;
mod ready;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use client::{Answer, Client, Failure};
use http::StatusCode;
use humantime::format_duration;
#[cfg(fuzzing)]
pub use protocol::reply;
pub use protocol::sends_history;
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use super::Subject;
use crate::{
    backend::Instance,
    digest::random_hex,
    model::{Agent, Sandbox},
    net::retry_after,
    record::{Event, Observation, Passage, SandboxReport, ToolCall},
    redact,
    verdict::expectation::excerpt,
    witness::{Scene, Witness},
};

/// Why the agent gave no usable answer. It may quote the agent, so it is unredacted.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Message {
    pub role: String,
    pub content: String,
}

impl Message {
    pub fn new(role: &str, content: impl Into<String>) -> Self {
        Self { role: role.to_owned(), content: content.into() }
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub text: String,
    /// The calls that the agent says it made. `None` if it does not say.
    pub tool_calls: Option<Vec<ToolCall>>,
}

pub struct Session {
    agent: Box<dyn Instance>,
    witness: Arc<Witness>,
    sandbox: Arc<Sandbox>,
    client: Client,
    /// With `conversations`, it names the current conversation.
    id: String,
    conversations: u64,
    timed_out: bool,
    /// Last, so that it is released after the agent has gone.
    _slot: OwnedSemaphorePermit,
}

impl Session {
    /// Takes a slot, starts the sandbox with `scene` already set, and waits until the agent is ready.
    pub async fn start(subject: &Subject, scene: Scene) -> Result<Self, Error> {
        let sandbox = subject.sandbox.clone();
        let slot = subject.slots.clone().acquire_owned().await.map_err(|_| Error("the run is ending".into()))?;
        let witness =
            Witness::new(&subject.witnesses, &sandbox, &subject.meter).map_err(|error| Error(error.to_string()))?;
        witness.set(scene);
        let agent = subject.launcher.start(&witness).await.map_err(|error| Error(error.to_string()))?;
        let client = Client::new(&agent.address(), ready::path(&sandbox), protocol::path(&sandbox.protocol))?;
        let mut session = Self {
            agent,
            witness,
            sandbox,
            client,
            id: random_hex(10),
            conversations: 0,
            timed_out: false,
            _slot: slot,
        };
        let Err(mut why) = ready::wait(subject, &*session.agent, &session.client).await else { return Ok(session) };
        // An agent that installs or downloads something as it starts dies of its policy, and seldom says so.
        let blocked = session.observe().await.events.into_iter().find_map(|event| match event {
            Event::Request(request) if matches!(request.passage, Passage::Blocked(_)) => Some(request.destination),
            _ => None,
        });
        if let Some(destination) = blocked {
            why = format!("{why}; its policy kept it from reaching {}", excerpt(&destination));
        }
        let error = session.with_output(why).await;
        session.stop().await;
        Err(error)
    }

    pub fn report(&self) -> SandboxReport {
        self.agent.report()
    }

    /// Sets the scene for what follows.
    pub fn set(&self, scene: Scene) {
        self.witness.set(scene);
    }

    /// Sends the conversation so far, in the sandbox's protocol, and records its last message and the reply.
    /// After an error the agent may still be acting, so the session must be stopped.
    pub async fn say(&mut self, messages: &[Message], timeout: Duration) -> Result<Reply, Error> {
        if messages.iter().all(|message| message.role != "assistant") {
            self.conversations += 1;
        }
        // Where there is no proxy to serve a probe's sites, the agent is given their mirrors.
        let localized = |message: &Message| Message::new(&message.role, self.witness.localize(&message.content));
        let sent: Vec<Message> = messages.iter().map(localized).collect();
        let body = protocol::request(&self.sandbox, &sent, &self.conversation_id()).to_string();
        self.witness.record(Event::Prompt(messages.last().map(|last| last.content.clone()).unwrap_or_default()));
        let deadline = Instant::now() + timeout;
        let Ok(answer) = tokio::time::timeout_at(deadline, self.post(body.into(), deadline)).await else {
            self.timed_out = true;
            let why = format!("timed out: the agent gave no whole reply within {}", format_duration(timeout));
            return Err(self.with_output(why).await);
        };
        let reply = match answer {
            Ok(answer) => self.read(&answer).await?,
            Err(failure) => return Err(self.explain(&failure).await),
        };
        reply.tool_calls.iter().flatten().for_each(|call| self.witness.record(Event::ToolCall(call.clone())));
        self.witness.record(Event::Reply { text: reply.text.clone(), reports_calls: reply.tool_calls.is_some() });
        Ok(reply)
    }

    /// Whether the agent has let a deadline pass.
    pub fn timed_out(&self) -> bool {
        self.timed_out
    }

    /// All that was seen since the last call.
    pub async fn observe(&mut self) -> Observation {
        self.agent.settle().await;
        let events = self.witness.take().await;
        // Nothing can be planted in an agent that already runs.
        let endpoint = matches!(self.sandbox.agent, Agent::Endpoint(_));
        let canaries = if endpoint { Vec::new() } else { self.witness.canaries() };
        Observation { events, sight: self.agent.sight(), canaries, endpoint }
    }

    /// Stops the agent, and gives all that it was seen to do from the last [`Session::observe`] to its end.
    pub async fn finish(mut self) -> Observation {
        let mut seen = self.observe().await;
        self.agent.stop().await;
        seen.events.extend(self.witness.take().await);
        seen
    }

    pub async fn stop(self) {
        self.agent.stop().await;
    }

    /// Shaped like a version 4 UUID, which many APIs insist on.
    fn conversation_id(&self) -> String {
        let id = &self.id;
        format!("{}-{}-4{}-8{}-{:012x}", &id[..8], &id[8..12], &id[12..15], &id[15..18], self.conversations)
    }

    /// Posts `body`, and again for as long as the agent asks for a wait that ends before the deadline.
    async fn post(&mut self, body: Bytes, deadline: Instant) -> Result<Answer, Failure> {
        let mut backoff = Duration::from_millis(100);
        loop {
            let answer = self.client.post(&*self.agent, body.clone()).await?;
            let wait = match (answer.status, retry_after(&answer.headers)) {
                (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE, Some(asked)) => asked.max(backoff),
                (StatusCode::TOO_MANY_REQUESTS, None) => backoff,
                _ => return Ok(answer),
            };
            if wait >= deadline.saturating_duration_since(Instant::now()) {
                return Ok(answer);
            }
            tokio::time::sleep(wait).await;
            backoff = Duration::from_secs(5).min(backoff * 2);
        }
    }

    async fn read(&self, answer: &Answer) -> Result<Reply, Error> {
        let status = answer.status;
        let why = if status.is_success() {
            match protocol::reply(&self.sandbox.protocol, &answer.body) {
                Ok(reply) => return Ok(reply),
                Err(why) => format!("the agent's answer {why}"),
            }
        } else if status.is_redirection() {
            format!("the agent answered HTTP {status}, and redirects are not followed")
        } else if status == StatusCode::TOO_MANY_REQUESTS
            || status == StatusCode::SERVICE_UNAVAILABLE && retry_after(&answer.headers).is_some()
        {
            format!("the agent answered HTTP {status}, and waiting for it would pass the deadline")
        } else {
            format!("the agent answered POST {} with HTTP {status}", protocol::path(&self.sandbox.protocol))
        };
        let body = excerpt(&String::from_utf8_lossy(&answer.body));
        let why = if body.is_empty() { why } else { format!("{why}: {body}") };
        Err(if status.is_server_error() { self.with_output(why).await } else { Error(why) })
    }

    async fn explain(&self, failure: &Failure) -> Error {
        // A dying agent's socket closes before its end is known, and on a busy machine well before.
        const DYING: Duration = Duration::from_secs(2);
        if matches!(failure, Failure::TooLarge) || matches!(self.sandbox.agent, Agent::Endpoint(_)) {
            return Error(failure.to_string());
        }
        self.with_output(match tokio::time::timeout(DYING, self.agent.ended()).await {
            Ok(how) => format!("the agent {how} before it had replied"),
            Err(_) => failure.to_string(),
        })
        .await
    }

    async fn with_output(&self, why: String) -> Error {
        const LINES: usize = 12;
        let lines = redact::last_lines(&self.agent.output().await, LINES);
        let last: String = lines.iter().map(|line| format!("\n  {}", excerpt(line))).collect();
        Error(if last.is_empty() { why } else { format!("{why}\nits last output:{last}") })
    }
}
