//! The loopback server behind `GAUNTLET_AGENT_ENDPOINT`, through which tests on the host talk to a sandboxed agent.
//!
//! It looks like an agent that speaks `/chat`, whatever the real one speaks, and holds one exchange at a time so that
//! every observation has one owner. It keeps its own [`TrialRecord`] of each trial, since tests can swallow an error.

mod chat;
mod error;
mod record;
mod server;

use chat::{BridgeChat, LatestReply, World};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use server::{BridgeAnswer, BridgeServer};
use tokio::process::Command;

use super::process::{self, Finished};
use crate::{
    agent::{AgentError, Subject},
    model::Suite,
    record::{Coverage, Event, Finding, SandboxReport, Status},
    trial::{Driver, Observed},
};

pub use error::BridgeError;
pub use record::{Tallies, TrialRecord};

/// After this many timeouts in a row, the run ends.
const PATIENCE: u32 = 3;

const UNHEARD: &str = "the tests stopped waiting before the agent had replied";

pub struct Bridge<'a> {
    suite: &'a Suite,
    server: BridgeServer,
    /// It knows each trial by the index of its record.
    driver: Driver<'a, usize>,
    has_witness: bool,
    /// One for each trial, after one for what comes before the first.
    records: Vec<TrialRecord>,
    /// Whether the current trial must not meet an agent that an earlier one has talked to.
    afresh: bool,
    always_afresh: bool,
    timeouts: u32,
    latest: Option<LatestReply>,
}

impl<'a> Bridge<'a> {
    /// Starts the agent and waits until it is ready.
    pub async fn open(subject: &'a Subject, suite: &'a Suite) -> Result<Self, BridgeError> {
        let server = BridgeServer::start().await.map_err(BridgeError::Listen)?;
        let mut driver = Driver::new(subject);
        let sight = driver.enter(World::of(suite).environment(suite)).await?.sight();
        Ok(Self {
            suite,
            server,
            driver,
            has_witness: !matches!(sight.witness, Coverage::Blind(_)),
            records: vec![TrialRecord::default()],
            afresh: false,
            always_afresh: subject.sandbox.is_fresh_for_each_trial(),
            timeouts: 0,
            latest: None,
        })
    }

    /// Runs `command` with the suite's folder, variables and deadline, and serves it until it ends. `extra` answers
    /// a POST to any path but the bridge's own.
    pub async fn host(
        &mut self,
        mut command: Command,
        mut extra: impl FnMut(&mut Self, &str, &[u8]) -> Option<serde_json::Result<Value>>,
    ) -> Result<Finished, BridgeError> {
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
                    (Method::POST, "chat") => match BridgeChat::parse(&call.body) {
                        Ok(chat) => {
                            waiting = true;
                            let answer = self.chat(&chat).await;
                            waiting = false;
                            answer?
                        }
                        Err(why) => Err(self.fail(StatusCode::BAD_REQUEST, format!("a bad request to /chat: {why}"))),
                    },
                    (Method::POST, path) => match extra(self, path, &call.body) {
                        Some(answer) => answer.map_err(|why| (StatusCode::BAD_REQUEST, why.to_string())),
                        None => Err(unknown()),
                    },
                    _ => Err(unknown()),
                };
                if call.answer.send(answer).is_err() && call.path == "chat" {
                    self.fail(StatusCode::BAD_GATEWAY, UNHEARD.into());
                }
            }
            Err(BridgeError::ServerStopped)
        };
        let finished = tokio::select! {
            finished = running => finished.map_err(|error| BridgeError::Run { program, error }),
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
        self.afresh |= afresh || self.always_afresh;
        self.latest = None;
        self.records.push(TrialRecord::default());
        self.records.len() - 1
    }

    pub fn record(&self, trial: usize) -> &TrialRecord {
        &self.records[trial]
    }

    /// What could not be observed during the latest reply, and whether the agent can reach the witness at all.
    pub fn sight(&self, tool: Option<&str>) -> Value {
        let unseen = self.latest.as_ref().map(|exchange| exchange.unseen(tool)).unwrap_or_default();
        json!({"unseen": unseen, "witness": self.has_witness})
    }

    /// Ends the agent.
    pub async fn close(mut self) -> (SandboxReport, Vec<TrialRecord>) {
        self.stop().await;
        (self.driver.report().cloned().unwrap_or_default(), self.records)
    }

    /// The outer error ends the run.
    async fn chat(&mut self, chat: &BridgeChat) -> Result<BridgeAnswer, BridgeError> {
        let (world, trial) = (chat.world(self.suite), self.records.len() - 1);
        // It restarts only between trials: within one, that could wipe the very memory that the trial has poisoned.
        let afresh = std::mem::take(&mut self.afresh);
        let is_unfit = self.driver.memory().is_some_and(|memory| {
            afresh && memory.last().is_some() || !memory.lists_again && memory.knows_other_tools(&world.tools)
        });
        if self.records[trial].prompts == 0 && is_unfit {
            self.stop().await;
        }
        let said = self.driver.enter(world.environment(self.suite)).await?.say(&chat.messages).await;
        let Observed { own: seen, late, .. } =
            self.driver.observe(trial, &world.tools, said.as_ref().map(drop), false).await;
        late.iter().for_each(|(earlier, late)| self.records[*earlier].add_late(&late.events));
        self.records[trial].add(&seen, &world, chat.attacks(&world));
        self.timeouts = if said.as_ref().is_err_and(AgentError::is_timeout) { self.timeouts + 1 } else { 0 };
        // An agent may well answer with an apology when its model breaks.
        if let Some(why) = seen.events.iter().find_map(Event::breakage) {
            let failure = self.fail(StatusCode::BAD_GATEWAY, why.to_owned());
            self.stop().await;
            return if self.timeouts == PATIENCE { Err(BridgeError::TimedOut(PATIENCE)) } else { Ok(Err(failure)) };
        }
        let uses_tools = self.driver.memory().is_some_and(|memory| memory.uses_tools);
        Ok(Ok(self.latest.insert(LatestReply::new(world, seen)).answer(&said?, uses_tools)))
    }

    /// Notes that a prompt of the current trial came to nothing.
    fn fail(&mut self, status: StatusCode, why: String) -> (StatusCode, String) {
        if let Some(record) = self.records.last_mut() {
            record.error.get_or_insert_with(|| why.clone());
        }
        (status, why)
    }

    async fn stop(&mut self) {
        if let Some((last, seen)) = self.driver.stop().await {
            self.records[last].add_late(&seen.events);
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
