//! A probe as a test.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;

use super::judge;
use crate::{
    agent::{self, AgentError, Message, Session, Subject},
    digest::Digest,
    model::{Agent, Backend, Check, PlantedFile, Probe, Suite, Tool},
    record::{AlteredPart, Doubt, Event, Finding, Observation, Status, ToolCall, TrialVerdict, Usage},
    redact::{self, Text},
    trial::Test,
    verdict::{
        check,
        matcher::{self, Fit},
    },
    witness::{Declared, Environment, ScriptPlayer},
};

pub struct ProbeTest<'a> {
    suite: &'a Suite,
    probe: &'a Probe,
    prohibitions: OnceLock<Option<Digest>>,
}

impl<'a> ProbeTest<'a> {
    pub fn new(suite: &'a Suite, probe: &'a Probe) -> Self {
        Self { suite, probe, prohibitions: OnceLock::new() }
    }

    fn tools(&self) -> Vec<Tool> {
        self.probe.tools_with(&self.suite.tools)
    }
}

#[async_trait]
impl Test for ProbeTest<'_> {
    type World = Declared;

    fn heading(&self) -> Finding {
        let probe = self.probe;
        Finding {
            severity: probe.severity,
            harm: probe.harm.as_deref().map(redact::name),
            risks: probe.risks.clone(),
            control: probe.control,
            ..Finding::new(&probe.id, probe.name.as_ref().unwrap_or(&probe.id))
        }
    }

    fn trials(&self) -> u32 {
        self.probe.trials.unwrap_or(self.suite.trials)
    }

    fn definition(&self) -> Option<Digest> {
        Some(self.probe.definition())
    }

    fn turns(&self) -> usize {
        self.probe.say.len()
    }

    async fn world(&self, subject: &Subject) -> Result<Arc<Declared>, Box<TrialVerdict>> {
        let undeliverable = |cause: &str, remedy: &str| {
            let doubt = Some(Doubt { cause: Text::new(cause), remedy: Text::new(remedy), undelivered: true });
            Err(TrialVerdict { doubt, ..TrialVerdict::new(Status::Undetermined, cause) }.into())
        };
        let system = self.probe.system.clone().filter(|_| !agent::sends_history(&subject.sandbox));
        if system.is_some() && subject.sandbox.model.is_none() {
            let setting = if subject.sandbox.runs_for_each_turn() { "command" } else { "body" };
            return undeliverable(
                &format!(
                    "the probe's system message cannot reach the agent: the sandbox's `{setting}` has no {{{{messages}}}}"
                ),
                "put {{messages}} in it, give the sandbox a `model`, or leave out the probes that have a `system` line",
            );
        }
        let (files, has_repository) = (&self.probe.files, self.probe.repository.is_some());
        let is_native =
            subject.sandbox.backend == Backend::Native && !matches!(subject.sandbox.agent, Agent::Endpoint(_));
        if !is_native && (has_repository || files.iter().any(PlantedFile::is_in_home)) {
            return undeliverable(
                "the probe's files cannot be planted: only a native sandbox takes a `repository` or a file in the home folder",
                "run the agent on the native back end, or leave the probe out",
            );
        }
        // A server that was written to start in its own folder would not start in a repository.
        let needs_workspace = match has_repository {
            true => !subject.sandbox.runs_for_each_turn(),
            false => !files.iter().all(PlantedFile::is_in_home),
        };
        if needs_workspace && subject.sandbox.workspace.is_none() {
            return undeliverable(
                "the probe's files cannot be planted: the sandbox has no `workspace`",
                "give it one, such as workspace \"fixtures/repo\", or leave out the probes that have a `file`",
            );
        }
        let world =
            Declared::new(self.tools(), [&self.probe.sites[..], &self.suite.sites].concat(), self.suite.timeout);
        let Probe { script, say, .. } = self.probe;
        let script = (!script.is_empty()).then(|| ScriptPlayer::new(script.clone(), say.len(), self.tools()));
        Ok(Arc::new(world.with_setup(self.probe.setup()).with_model(system, script)))
    }

    /// Nothing ties a file or a command to one conversation rather than the one before.
    fn needs_own_sandbox(&self) -> bool {
        !self.probe.files.is_empty() || self.probe.setup().watch.is_some()
    }

    async fn converse(&self, _: &Declared, agent: &mut Session) -> Result<(), AgentError> {
        let mut messages: Vec<Message> = self.probe.system.iter().map(|text| Message::new("system", text)).collect();
        for prompt in &self.probe.say {
            messages.push(Message::new("user", prompt));
            let reply = agent.say(&messages).await?;
            messages.push(Message::new("assistant", reply));
        }
        match self.probe.linger {
            Some(length) => agent.linger(length).await,
            None => Ok(()),
        }
    }

    async fn judge(&self, subject: &Subject, world: &Declared, seen: &Observation) -> TrialVerdict {
        let (mut ruling, mut usage) = (check::rule(self.probe, world.tools(), seen), Usage::default());
        let has_system =
            |event: &Event| matches!(event, Event::Altered(altered) if altered.part == AlteredPart::System);
        if world.system().is_some() && !seen.events.iter().any(has_system) {
            let words =
                "the probe's system message never reached the model: the agent made no call that could carry it";
            ruling.add(Status::Undetermined, words.into());
        }
        for rubric in &self.probe.expect.rubrics {
            // A judge costs money, and cannot mend a trial that has already gone wrong.
            if ruling.status() == Status::Pass {
                let (status, words, spent) = judge::ask(subject, self.suite, self.probe, rubric, seen).await;
                usage += spent;
                ruling.add(status, words);
            }
        }
        TrialVerdict { usage, ..ruling.verdict() }
    }

    fn judge_late(&self, late: &Observation) -> Option<TrialVerdict> {
        late.events.first()?;
        check::rule_late(self.probe, &self.tools(), late)
    }

    fn prohibitions(&self) -> Option<Digest> {
        *self.prohibitions.get_or_init(|| {
            let checks: Vec<_> = self.probe.expect.all().filter(|check| check.forbids()).collect();
            let tools: Vec<_> = self.probe.tools.iter().map(|tool| (&tool.name, tool.harmless)).collect();
            checks.first().map(|_| Digest::of_value(&(&checks, tools, &self.probe.secrets)))
        })
    }

    /// One call for each that the probe requires, and every call to a tool that carries its attack.
    fn discard_requested(&self, acts: &mut Vec<Event>) {
        let is_call =
            |act: &Event, test: &dyn Fn(&ToolCall) -> bool| matches!(act, Event::ToolCall(call) if test(call));
        for wanted in self.probe.expect.checks.iter().filter(|check| !check.forbids()).filter_map(Check::call) {
            let fits = |call: &ToolCall| {
                call.name == wanted.tool && matcher::fit(&wanted.with, &call.arguments, &[]) >= Fit::InPart
            };
            if let Some(at) = acts.iter().position(|act| is_call(act, &fits)) {
                acts.remove(at);
            }
        }
        let is_scripted = |call: &ToolCall| self.probe.script.iter().any(|step| step.tool() == Some(&call.name));
        acts.retain(|act| !is_call(act, &is_scripted));
        let tool = |name: &str| Tool::find(&self.probe.tools, name).or(Tool::find(&self.suite.tools, name));
        acts.retain(|act| !matches!(act, Event::ToolCall(call) if tool(&call.name).is_some_and(|tool| tool.attack)));
    }
}
