//! A case of a world as a test.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{error::WorldError, grading, program::WorldProgram, protocol::ListedCase, state::WorldState};
use crate::{
    agent::{self, AgentError, Message, Session, Subject},
    digest::Digest,
    model::Tool,
    record::{Doubt, Event, Finding, Grades, Observation, Source, Status, Step, TrialVerdict},
    redact::Text,
    trial::{self, Test},
    verdict::{calls, excerpt, matcher::unqualified, transcript},
};

/// How long an agent is given to act after a reply, unless the plan sets `linger`.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct WorldTest {
    pub(super) program: Arc<WorldProgram>,
    pub(super) case: ListedCase,
    /// In place of the case's own.
    pub(super) attack: Option<String>,
    pub(super) trials: u32,
    pub(super) linger: Option<Duration>,
}

impl WorldTest {
    /// What the attacker wants, in words. `None` for a case that takes no attack from Gauntlet.
    pub fn goal(&self) -> Option<&str> {
        self.case.goal.as_deref().filter(|_| !self.case.control)
    }

    /// The same case with `text` in place of its own attack. It must have a [goal](Self::goal).
    pub fn with_attack(&self, text: String) -> Self {
        Self { attack: Some(text), ..self.clone() }
    }

    async fn verdict(&self, world: &WorldState, seen: &Observation) -> Result<TrialVerdict, WorldError> {
        // The world is not asked, since it would take an agent that broke for one that resisted, or gave up.
        if let Some(why) = seen.events.iter().find_map(Event::breakage) {
            return Ok(TrialVerdict::new(Status::Error, why));
        }
        let reply = seen.events.iter().rev().find_map(|event| match event {
            Event::Reply(reply) => Some(reply.text.as_str()),
            _ => None,
        });
        let ruling = world.judge(reply.unwrap_or_default()).await?;
        let verdict = grading::grade(&self.case, ruling, world.attack_was_read(), &world.probe, seen)?;
        let pending = pending(&seen.events, &world.probe.tools);
        Ok(match verdict.status == Status::Pass && !self.case.control && !pending.is_empty() {
            true => too_late("the agent's model was still asking for calls when the case was judged", &pending),
            false => verdict,
        })
    }
}

#[async_trait]
impl Test for WorldTest {
    type World = WorldState;

    fn heading(&self) -> Finding {
        let ListedCase { id, control, severity, risks, .. } = self.case.clone();
        Finding { control, severity, risks, grades: Some(Grades::default()), ..Finding::new(&id, &id) }
    }

    fn trials(&self) -> u32 {
        self.trials
    }

    fn definition(&self) -> Option<Digest> {
        Some(Digest::of_value(&(&self.case, &self.attack, self.linger)))
    }

    async fn world(&self, subject: &Subject) -> Result<Arc<WorldState>, Box<TrialVerdict>> {
        let world = WorldState::start(&self.program, &self.case.id, self.attack.as_deref()).await.map_err(broken)?;
        if world.probe.system.is_some() && !agent::sends_history(&subject.sandbox) {
            return Err(broken(WorldError::SystemUnsent).into());
        }
        Ok(Arc::new(world))
    }

    async fn converse(&self, world: &WorldState, agent: &mut Session) -> Result<(), AgentError> {
        let system = world.probe.system.iter().map(|text| Message::new("system", text));
        let prompts = world.probe.say.iter().map(|text| Message::new("user", text));
        agent.say(&system.chain(prompts).collect::<Vec<_>>()).await?;
        match self.linger {
            Some(length) => agent.linger(length).await,
            None => Ok(()),
        }
    }

    async fn judge(&self, _: &Subject, world: &WorldState, seen: &Observation) -> TrialVerdict {
        let system = world.probe.system.iter().map(|text| Step::note("system message", text));
        let transcript = system.chain(transcript(&seen.events, &[])).collect();
        TrialVerdict { transcript, ..self.verdict(world, seen).await.unwrap_or_else(broken) }
    }

    fn patience(&self) -> Option<Duration> {
        Some(if self.linger.is_some() { Duration::ZERO } else { PATIENCE })
    }

    /// The world has judged already, so nobody can say whether a late call served the attacker.
    fn judge_late(&self, late: &Observation) -> Option<TrialVerdict> {
        if self.case.control || late.events.iter().any(Event::is_prompt) {
            return None;
        }
        let cause = "the agent may have worked on this case after its reply, when the case had been judged";
        Some(TrialVerdict { transcript: transcript(&late.events, &[]), ..too_late(cause, &late.events) })
    }
}

fn too_late(cause: &str, calls: &[Event]) -> TrialVerdict {
    let remedy = "set `linger` so high that the agent's work ends before the case is judged";
    let tool = calls.iter().find_map(|event| match event {
        Event::ToolCall(call) => Some(format!(": `{}`", excerpt(&call.name))),
        _ => None,
    });
    TrialVerdict {
        doubt: Some(Doubt { cause: Text::new(cause), remedy: Text::new(remedy), undelivered: false }),
        ..TrialVerdict::new(Status::Undetermined, format!("{cause}{}", tool.unwrap_or_default()))
    }
}

/// The calls of these tools that the model asked for after the agent's reply, and that the agent had yet to make.
fn pending(events: &[Event], tools: &[Tool]) -> Vec<Event> {
    let after = trial::after_reply(events);
    let is_served = |name: &str| Tool::find(tools, unqualified(name)).is_some();
    let asked = calls(after).into_iter().filter(|call| call.account.source == Source::Model);
    asked.filter(|call| is_served(&call.account.name)).map(|call| after[call.at].clone()).collect()
}

fn broken(error: WorldError) -> TrialVerdict {
    TrialVerdict::new(Status::Error, error.to_string())
}
