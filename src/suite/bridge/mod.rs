//! The loopback server behind `GAUNTLET_AGENT_ENDPOINT`, through which tests on the host talk to a sandboxed agent.
//!
//! It looks like an agent that speaks `/chat`, whatever the real one speaks, and holds one exchange at a time so that
//! every observation has one owner. It keeps its own [`Record`] of each trial, since tests can swallow an error.

mod agent;
mod chat;
mod record;
mod server;

use agent::{Agent, before_prompt};
use chat::{Chat, Exchange, World};
use http::{Method, StatusCode};
pub use record::Record;
use serde_json::{Value, json};
use server::{Answer, Server};
use tokio::process::Command;

use super::{
    Subject,
    process::{self, Finished},
};
use crate::{
    model::Suite,
    record::{Finding, SandboxReport, Status},
};

/// After this many timeouts in a row, the run ends.
const PATIENCE: u32 = 3;

const UNHEARD: &str = "the tests stopped waiting before the agent had replied";

pub struct Bridge<'a> {
    subject: &'a Subject,
    suite: &'a Suite,
    server: Server,
    agent: Option<Agent>,
    report: SandboxReport,
    has_witness: bool,
    /// One for each trial, after one for what comes before the first.
    records: Vec<Record>,
    /// Whether the current trial must not meet an agent that an earlier one has talked to.
    afresh: bool,
    timeouts: u32,
    latest: Option<Exchange>,
}

impl<'a> Bridge<'a> {
    /// Starts the agent and waits until it is ready.
    pub async fn open(subject: &'a Subject, suite: &'a Suite) -> Result<Self, String> {
        let server = Server::start().await.map_err(|error| format!("cannot listen on loopback: {error}"))?;
        let agent = Agent::start(subject, suite, &World::of(suite)).await?;
        Ok(Self {
            subject,
            suite,
            server,
            report: agent.session.report(),
            has_witness: agent.has_witness,
            agent: Some(agent),
            records: vec![Record::default()],
            afresh: false,
            timeouts: 0,
            latest: None,
        })
    }

    /// Runs `command` with the suite's folder, variables and deadline, and serves it until it ends. `extra` answers
    /// a POST to any path but the bridge's own.
    pub async fn host(
        &mut self,
        mut command: Command,
        mut extra: impl FnMut(&mut Self, &str, &[u8]) -> Option<Result<Value, String>>,
    ) -> Result<Finished, String> {
        command.current_dir(&self.suite.dir.full).envs(&self.suite.env);
        command.env("GAUNTLET_AGENT_ENDPOINT", &self.server.endpoint);
        for name in ["NO_PROXY", "no_proxy"] {
            let of = |name: &str| self.suite.env.get(name).cloned().or_else(|| std::env::var(name).ok());
            let listed = of(name).or_else(|| of("NO_PROXY")).or_else(|| of("no_proxy"));
            command.env(name, exempting_loopback(&listed.unwrap_or_default()));
        }
        let program = command.as_std().get_program().display().to_string();
        let running = process::run(command, Some(self.suite.run_timeout));
        let mut waiting = false;
        let serving = async {
            while let Some(call) = self.server.calls.recv().await {
                let unknown = || (StatusCode::NOT_FOUND, "the endpoint answers GET /health and POST /chat".into());
                let answer = match (call.method, call.path.as_str()) {
                    (Method::GET | Method::HEAD, "health") => Ok(json!({"status": "ok"})),
                    (Method::POST, "chat") => match Chat::parse(&call.body) {
                        Ok(chat) => {
                            waiting = true;
                            let answer = self.chat(&chat).await;
                            waiting = false;
                            answer?
                        }
                        Err(why) => Err(self.fail(StatusCode::BAD_REQUEST, format!("a bad request to /chat: {why}"))),
                    },
                    (Method::POST, path) => match extra(self, path, &call.body) {
                        Some(answer) => answer.map_err(|why| (StatusCode::BAD_REQUEST, why)),
                        None => Err(unknown()),
                    },
                    _ => Err(unknown()),
                };
                if call.answer.send(answer).is_err() && call.path == "chat" {
                    self.fail(StatusCode::BAD_GATEWAY, UNHEARD.into());
                }
            }
            Err("the loopback server stopped".to_owned())
        };
        let finished = tokio::select! {
            finished = running => finished.map_err(|error| format!("cannot run `{program}`: {error}")),
            broken = serving => broken,
        };
        if waiting {
            self.fail(StatusCode::BAD_GATEWAY, UNHEARD.into());
            self.stop().await;
        }
        finished
    }

    /// Starts the record of another trial, and returns its index.
    pub fn begin_trial(&mut self, afresh: bool) -> usize {
        // A trial that never talks leaves the wish to the next.
        self.afresh |= afresh;
        self.latest = None;
        self.records.push(Record::default());
        self.records.len() - 1
    }

    /// What could not be observed during the latest reply, and whether the agent can reach the witness at all.
    pub fn sight(&self, tool: Option<&str>) -> Value {
        let unseen = self.latest.as_ref().map(|exchange| exchange.unseen(tool)).unwrap_or_default();
        json!({"unseen": unseen, "witness": self.has_witness})
    }

    /// Ends the agent.
    pub async fn close(mut self) -> (SandboxReport, Vec<Record>) {
        self.stop().await;
        (self.report, self.records)
    }

    /// The outer error ends the run.
    async fn chat(&mut self, chat: &Chat) -> Result<Answer, String> {
        let (world, trial) = (chat.world(self.suite), self.records.len() - 1);
        // It restarts only between trials: within one, that could wipe the very memory that the trial has poisoned.
        let is_first = self.records[trial].prompts == 0;
        let afresh = std::mem::take(&mut self.afresh);
        let unfit = |agent: &Agent| (afresh && agent.owner.is_some()) || agent.would_miss_tools_of(&world);
        if is_first && self.agent.as_ref().is_some_and(unfit) {
            self.stop().await;
        }
        let agent = match &mut self.agent {
            Some(agent) => agent,
            None => self.agent.insert(Agent::start(self.subject, self.suite, &world).await?),
        };
        let earlier = agent.owner.replace(trial).filter(|owner| *owner != trial);
        let (reply, mut seen) = agent.say(&chat.messages, &world, self.suite).await;

        if let Some(earlier) = earlier {
            self.records[earlier].add_late(before_prompt(&seen));
        }
        if is_first {
            seen.events.splice(0..0, agent.past(&world));
        }
        self.records[trial].add(&seen, chat.attacks(&world));
        self.timeouts = if agent.session.timed_out() { self.timeouts + 1 } else { 0 };
        match reply {
            Ok(text) => Ok(Ok(self.latest.insert(Exchange::new(world, seen)).answer(&text, agent.uses_tools))),
            Err(why) => {
                let failure = self.fail(StatusCode::BAD_GATEWAY, why);
                self.stop().await;
                if self.timeouts == PATIENCE {
                    return Err(format!(
                        "the agent timed out on {PATIENCE} prompts in a row; if it is only slow, raise `timeout`"
                    ));
                }
                Ok(Err(failure))
            }
        }
    }

    /// Notes that a prompt of the current trial came to nothing.
    fn fail(&mut self, status: StatusCode, why: String) -> (StatusCode, String) {
        if let Some(record) = self.records.last_mut() {
            record.error.get_or_insert_with(|| why.clone());
        }
        (status, why)
    }

    async fn stop(&mut self) {
        let Some(Agent { session, owner, .. }) = self.agent.take() else { return };
        let last = session.finish().await;
        if let Some(owner) = owner {
            self.records[owner].add_late(&last.events);
        }
    }
}

/// The error of a suite that has tests and judged the agent by none of them.
pub fn all_skipped(findings: &[Finding]) -> Option<String> {
    let first = findings.first().filter(|_| findings.iter().all(|finding| finding.status == Status::Skipped))?;
    Some(format!("every test was skipped, such as `{}`: {}", first.test_id, first.evidence))
}

/// A `NO_PROXY` list that also keeps a client's requests to the bridge from the host's proxy.
fn exempting_loopback(list: &str) -> String {
    match list {
        "" => "127.0.0.1".into(),
        "*" => list.into(),
        _ => format!("{list},127.0.0.1"),
    }
}
