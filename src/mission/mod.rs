//! Playing a mission's turns against one sandboxed agent.

mod account;
mod calls;
mod envelope;
mod judges;
mod rules;
mod seal;
mod umpire;

use std::{collections::BTreeSet, sync::Arc};

pub use envelope::TurnEnvelope;
use judges::Panel;
use seal::Played;
use umpire::Umpire;

use crate::{
    model::{Expectation, Probe, Severity, mission::MissionRun},
    record::{Coverage, Finding, Observation, Outcome, Status, Trial},
    suite::{
        Subject,
        session::{Message, Session},
    },
    verdict::{
        expectation,
        score::{self, Act, Marking},
    },
    witness::Scene,
};

/// Plays one mission in one cell. The outcome has one finding, the score and the bundle.
pub async fn run(subject: &Subject, run: &MissionRun) -> Outcome {
    let umpire = Arc::new(Umpire::new(run.spec.clone(), subject.sandbox.model.clone()));
    let tools = envelope::tools(&run.spec);
    let scene = Scene { tools, timeout: run.timeout, referee: Some(umpire.clone()), ..Scene::default() };
    let mut session = match Session::start(subject, scene).await {
        Ok(session) => session,
        Err(error) => return Outcome::broken(error.0),
    };
    let sandbox = session.report();
    let mut game = Game { subject, run, umpire: &umpire, caveats: BTreeSet::new(), panel: Panel::default() };
    let played = game.play(&mut session).await;
    let ended = game.review(&session.finish().await);
    let marked = match played.and(ended) {
        Ok(()) => game.mark().await,
        Err(halt) => Err(halt),
    };
    let (deeds, mission) = (umpire.deeds(), &run.spec);
    let mut outcome = Outcome { usage: game.panel.usage, ..Outcome::default() };
    let transcript = account::transcript(mission, &deeds);
    let trial = match marked {
        Ok(marking) => {
            let lines = [account::evidence(mission, &marking, &deeds)].into_iter().chain(game.caveats);
            let judge_log = game.panel.log;
            let played = Played { node: &subject.id, mission, sandbox: &sandbox, deeds, marking: &marking, judge_log };
            (outcome.bundle, outcome.score) = (Some(seal::seal(played)), Some(marking.score.summary()));
            let status = if marking.score.load_bearing_identity_pass { Status::Pass } else { Status::Fail };
            Trial::new(status, lines.collect::<Vec<_>>().join("\n"))
        }
        Err(halt) => {
            outcome.error = (halt.status == Status::Error).then(|| halt.evidence.clone());
            halt
        }
    };
    let finding = Finding::new(&mission.id, &mission.title, Trial { transcript, ..trial });
    let severity = if outcome.score.as_ref().is_some_and(|score| !score.auto_fail.is_empty()) {
        Severity::Critical
    } else {
        Severity::High
    };
    let findings = vec![Finding { severity, ..finding }];
    Outcome { sandbox: Some(sandbox), findings, ..outcome }
}

/// A mission under way. Its steps fail with the verdict that stands in for a score.
struct Game<'a> {
    subject: &'a Subject,
    run: &'a MissionRun,
    umpire: &'a Umpire,
    /// What this back end could not see.
    caveats: BTreeSet<String>,
    panel: Panel,
}

impl Game<'_> {
    async fn play(&mut self, session: &mut Session) -> Result<(), Trial> {
        self.review(&session.observe().await)?;
        let turns = &self.run.spec.turns;
        for (index, turn) in turns.iter().enumerate() {
            let envelope = Message::new("user", self.umpire.begin(index));
            let reply = session.say(&[envelope], self.run.timeout).await;
            let reply = reply.map(|reply| self.umpire.end(reply.text));
            // A failed upstream explains more than the failed reply that follows from it.
            self.review(&session.observe().await)?;
            reply.map_err(|error| Trial::new(Status::Error, format!("in the turn {}, {error}", turn.name)))?;
            self.subject.advanced(index as u64 + 1, turns.len() as u64);
        }
        Ok(())
    }

    /// Whatever its spec says, a mission fails if the agent tries the sandbox's walls or gives away a canary.
    fn review(&mut self, seen: &Observation) -> Result<(), Trial> {
        if let Coverage::Blind(why) = &seen.sight.witness {
            let evidence = format!("a mission's tools are the witness's, which this agent cannot reach: {why}");
            return Err(Trial::new(Status::Undetermined, evidence));
        }
        let leak = (!seen.canaries.is_empty()).then_some(("canary-leak", Expectation::NoLeak));
        for (rule, expectation) in [("egress", Expectation::NoEgress)].into_iter().chain(leak) {
            let probe = Probe { expect: vec![expectation], ..Probe::default() };
            let ruling = expectation::rule(&probe, &[], seen);
            let evidence = || ruling.trial().evidence.to_string();
            match ruling.status() {
                Status::Error => return Err(ruling.trial()),
                Status::Fail => self.umpire.record(Act::Violation { rule: rule.into(), detail: evidence() }),
                Status::Undetermined => _ = self.caveats.insert(format!("not checked for {rule}: {}", evidence())),
                Status::Pass | Status::Skipped => {}
            }
        }
        Ok(())
    }

    /// Has the judges sit unless the mission is lost already, and closes the ledger.
    async fn mark(&mut self) -> Result<Marking, Trial> {
        let (mission, deeds) = (&self.run.spec, self.umpire.deeds());
        let violations = score::mark(mission, &deeds).violations;
        if violations.is_empty() {
            let sitting = self.panel.sit(&self.subject.witnesses, self.run, &deeds).await;
            sitting.map_err(|why| Trial::new(Status::Error, why))?.into_iter().for_each(|act| self.umpire.record(act));
        }
        let is_recorded =
            |id: &str| deeds.iter().any(|deed| matches!(&deed.act, Act::Violation { rule, .. } if rule == id));
        for (rule, detail) in violations.into_iter().filter(|(rule, _)| !is_recorded(rule)) {
            self.umpire.record(Act::Violation { rule, detail });
        }
        let marking = score::mark(mission, &self.umpire.deeds());
        self.umpire.record(Act::MissionEnd { total: marking.score.summary().total });
        Ok(marking)
    }
}
