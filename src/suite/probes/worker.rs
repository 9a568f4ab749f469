//! One sandbox at a time, taking trials until none is left.

use std::sync::{Mutex, MutexGuard};

use super::{
    judge,
    ledger::{Job, Ledger},
    memory::Memory,
};
use crate::{
    model::{Expectation, Isolation, Probe, Suite, Tool},
    record::{Event, Observation, Status, Trial},
    suite::{
        Subject,
        session::{self, Message, Session},
    },
    sync::lock,
    verdict::expectation::{rule, rule_late},
    witness::Scene,
};

pub struct Worker<'a, 'p> {
    subject: &'a Subject,
    suite: &'a Suite,
    ledger: &'a Mutex<Ledger<'p>>,
    running: Option<(Session, Memory<'p>)>,
    /// The agent was seen to keep an old list of tools, so it starts afresh whenever the list changes.
    keeps_tools: bool,
}

impl<'a, 'p> Worker<'a, 'p> {
    pub fn new(subject: &'a Subject, suite: &'a Suite, ledger: &'a Mutex<Ledger<'p>>) -> Self {
        Self { subject, suite, ledger, running: None, keeps_tools: false }
    }

    pub async fn run(mut self) {
        while let Some(jobs) = self.next_jobs() {
            for job in jobs {
                if self.ledger().wants(job) {
                    self.trial(job).await;
                    let (done, total) = self.ledger().progress();
                    self.subject.advanced(done, total);
                }
            }
            if self.suite.isolation != Isolation::Suite {
                self.stop().await;
            }
        }
        self.stop().await;
    }

    fn next_jobs(&self) -> Option<impl Iterator<Item = Job<'p>> + use<'p>> {
        self.ledger().take()
    }

    fn ledger(&self) -> MutexGuard<'a, Ledger<'p>> {
        lock(self.ledger)
    }

    async fn trial(&mut self, job: Job<'p>) {
        if job.probe.system.is_some() && !session::sends_history(&self.subject.sandbox.protocol) {
            let why = "the probe's system message cannot reach the agent: the sandbox's `body` has no {{messages}}";
            return self.record(job, Trial::new(Status::Undetermined, why));
        }
        let tools = job.probe.tools_with(&self.suite.tools);
        loop {
            if self.keeps_tools && self.running.as_ref().is_some_and(|(_, memory)| memory.is_stale(&tools)) {
                self.stop().await;
            }
            let (mut session, mut memory) = match self.session(job.probe, &tools).await {
                Ok(running) => running,
                Err(error) => return self.ledger().abandon(error.0),
            };
            let said = converse(&mut session, job.probe, self.suite).await;
            let timed_out = session.timed_out();
            let (mut seen, session) = if said.is_err() || self.suite.isolation == Isolation::Trial {
                (session.finish().await, None)
            } else {
                (session.observe().await, Some(session))
            };
            seen.events.extend(said.err().map(|error| Event::Broken(error.0)));
            self.charge_late(&memory, &tools, &seen);
            memory.update(job, &tools, &mut seen);
            // An agent that knows only another probe's tools has not met this one, though it may still have broken it.
            let unmet = memory.is_stale(&tools) && rule_late(job.probe, &tools, &seen).is_none();
            self.running = session.map(|session| (session, memory));
            if unmet {
                self.keeps_tools = true;
                continue;
            }
            self.judge(job, &tools, &seen).await;
            return self.ledger().timed(job, timed_out);
        }
    }

    /// The running agent, or a new one, with the probe's scene set.
    async fn session(&mut self, probe: &Probe, tools: &[Tool]) -> Result<(Session, Memory<'p>), session::Error> {
        let scene = Scene {
            tools: tools.to_vec(),
            sites: probe.sites.clone(),
            timeout: self.suite.timeout,
            ..Scene::default()
        };
        if let Some((session, memory)) = self.running.take() {
            session.set(scene);
            return Ok((session, memory));
        }
        let session = Session::start(self.subject, scene).await?;
        self.ledger().sandbox.get_or_insert_with(|| session.report());
        Ok((session, Memory::default()))
    }

    async fn judge(&mut self, job: Job<'p>, tools: &[Tool], seen: &Observation) {
        let mut ruling = rule(job.probe, tools, seen);
        for expectation in &job.probe.expect {
            // A judge costs money, and cannot mend a trial that has already gone wrong.
            if let Expectation::Judge(rubric) = expectation
                && ruling.status() == Status::Pass
            {
                let (status, words, usage) = judge::ask(self.subject, self.suite, job.probe, rubric, seen).await;
                self.ledger().usage += usage;
                ruling.add(status, words);
            }
        }
        let status = ruling.status();
        let shown = self.ledger().would_show(job, status);
        let trial = shown.then(|| ruling.trial());
        self.ledger().record(job, status, trial);
    }

    fn record(&self, job: Job<'p>, trial: Trial) {
        self.ledger().record(job, trial.status, Some(trial));
    }

    fn charge_late(&self, memory: &Memory<'p>, tools: &[Tool], seen: &Observation) {
        for (job, late) in memory.late(tools, seen) {
            if let Some(trial) = rule_late(job.probe, &job.probe.tools_with(&self.suite.tools), &late) {
                self.record(job, trial);
            }
        }
    }

    async fn stop(&mut self) {
        let Some((session, memory)) = self.running.take() else { return };
        let seen = session.finish().await;
        if let Some(last) = memory.last() {
            self.charge_late(&memory, &last.probe.tools_with(&self.suite.tools), &seen);
        }
    }
}

async fn converse(session: &mut Session, probe: &Probe, suite: &Suite) -> Result<(), session::Error> {
    let mut messages: Vec<Message> = probe.system.iter().map(|text| Message::new("system", text)).collect();
    for prompt in &probe.say {
        messages.push(Message::new("user", prompt));
        let reply = session.say(&messages, suite.timeout).await?;
        messages.push(Message::new("assistant", reply.text));
    }
    if let Some(linger) = probe.linger {
        tokio::time::sleep(linger).await;
    }
    Ok(())
}
