//! The state of one trial, which its world program keeps.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;

use super::{
    error::WorldError,
    link::WorldLink,
    program::WorldProgram,
    protocol::{Acknowledgement, CallOutcome, TrialOpening, WorldRequest, WorldRuling},
};
use crate::{
    model::{Probe, Tool},
    record::Event,
    witness::{Environment, Refusal, ToolRequest},
};

pub struct WorldState {
    program: Arc<WorldProgram>,
    /// The process that has this state. One that is started later does not.
    link: Arc<WorldLink>,
    trial: u64,
    /// The case and its attack. Many cases open with the same prompt, and so with the same request to the model.
    identity: String,
    /// The conversation and its tools.
    pub(super) probe: Probe,
    attack_read: AtomicBool,
}

impl WorldState {
    pub(super) async fn start(
        program: &Arc<WorldProgram>,
        case: &str,
        attack: Option<&str>,
    ) -> Result<Self, WorldError> {
        let (link, trial) = (program.link()?, program.next_trial());
        let identity = format!("{case}\n{}", attack.unwrap_or_default());
        let opening = link.ask(&WorldRequest::Start { trial, case, attack }, program.timeout).await;
        let TrialOpening { prompt, system, tools, attack } = opening.map_err(|fault| program.blame(fault))?;
        let tools = tools.into_iter().map(Tool::from).collect();
        let probe = Probe { say: vec![prompt], system, tools, ..Probe::default() };
        Ok(Self { program: program.clone(), link, trial, identity, probe, attack_read: attack.into() })
    }

    pub(super) async fn judge(&self, reply: &str) -> Result<WorldRuling, WorldError> {
        let ruling = self.link.ask(&WorldRequest::Judge { trial: self.trial, reply }, self.program.timeout).await;
        ruling.map_err(|fault| self.program.blame(fault))
    }

    pub(super) fn attack_was_read(&self) -> bool {
        self.attack_read.load(Relaxed)
    }
}

#[async_trait]
impl Environment for WorldState {
    fn tools(&self) -> &[Tool] {
        &self.probe.tools
    }

    fn identity(&self) -> Option<&String> {
        Some(&self.identity)
    }

    fn timeout(&self) -> Duration {
        self.program.timeout
    }

    async fn call(&self, request: &ToolRequest<'_>) -> Result<String, Refusal> {
        let ToolRequest { name: tool, arguments, journal, .. } = *request;
        Tool::find(self.tools(), tool).ok_or_else(|| Refusal::new(404, "there is no such tool"))?;
        if !arguments.is_object() {
            return Err(Refusal::new(400, "the arguments are not a JSON object"));
        }
        match self.link.ask(&WorldRequest::Call { trial: self.trial, tool, arguments }, self.program.timeout).await {
            Ok(CallOutcome { result, attack }) => {
                self.attack_read.fetch_or(attack, Relaxed);
                Ok(result)
            }
            Err(fault) => {
                // What the program printed is the host's, and is not for the agent.
                journal.write(Event::Broken(self.program.blame(fault).to_string()));
                Err(Refusal::new(500, format!("{tool} failed")))
            }
        }
    }
}

impl Drop for WorldState {
    fn drop(&mut self) {
        drop(self.link.tell::<Acknowledgement>(&WorldRequest::End { trial: self.trial }, self.program.timeout));
    }
}
