//! The agent's only way out: tools, MCP, the egress proxy and the model broker, all on one port.
//!
//! Whatever the agent asks for is written to the [`journal`] before it is done, and what cannot be written is not done.

mod broker;
mod connection;
mod declared;
mod egress;
mod environment;
mod error;
mod journal;
mod mcp;
mod message;
mod provisions;
mod refusal;
mod script;
mod shared;
#[cfg(test)]
mod tests;
mod tools;
mod traffic;

use std::sync::{Arc, Mutex, OnceLock};

use self::{
    broker::{Broker, CallContext},
    egress::Names,
    message::{BodyAllowance, Received, Response},
    provisions::{Canaries, Door},
    traffic::{Line, Traffic},
};
use crate::{
    llm::{Meter, ModelError},
    model::{Sandbox, SandboxSetup},
    record::Event,
    sync::lock,
};

pub use connection::Peer;
pub use declared::Declared;
pub use egress::Rules;
pub use environment::{Environment, ModelPlayer, ToolRequest};
pub use error::WitnessError;
pub use journal::Journal;
pub use provisions::{Access, Provisions};
pub use refusal::Refusal;
pub use script::{ScriptPlayer, aside, is_form};
pub use shared::Witnesses;

/// The witness of one sandbox.
pub struct Witness {
    shared: Arc<Witnesses>,
    sandbox: Arc<Sandbox>,
    canaries: Canaries,
    door: OnceLock<Door>,
    environment: Mutex<Arc<dyn Environment>>,
    journal: Journal,
    traffic: Arc<Traffic>,
    allowance: BodyAllowance,
    rules: Rules,
    names: Names,
    broker: Broker,
}

impl Witness {
    pub fn new(shared: &Arc<Witnesses>, sandbox: &Arc<Sandbox>, meter: &Arc<Meter>) -> Result<Arc<Self>, WitnessError> {
        let recording = shared.models.recording().map_err(ModelError::from)?;
        Ok(Arc::new(Self {
            shared: shared.clone(),
            sandbox: sandbox.clone(),
            canaries: Canaries::new(sandbox, recording),
            door: OnceLock::new(),
            environment: Mutex::new(Arc::new(Declared::default())),
            journal: Journal::default(),
            traffic: Arc::default(),
            allowance: BodyAllowance::default(),
            rules: Rules::new(sandbox.clone()),
            names: Names::default(),
            broker: Broker::new(&shared.models, sandbox.model.as_ref(), sandbox.budget, meter)?,
        }))
    }

    /// With no `access`, only the canaries. A witness has one address: that of the first `access` it is given.
    pub fn provisions(&self, access: Option<&Access>) -> Result<Provisions, WitnessError> {
        let mut provisions = Provisions::of_canaries(&self.canaries);
        if let Some(access) = access {
            let door = self.door.get_or_init(|| Door::new(access, &self.sandbox));
            provisions.add_services(&self.sandbox, door, &self.canaries);
            if access.proxy {
                provisions.add_proxy(&self.sandbox, door, &access.files_dir, self.shared.authority()?.pem());
            }
        }
        provisions.add_linked(&self.sandbox)?;
        Ok(provisions)
    }

    /// Each canary's name and value.
    pub fn canaries(&self) -> Vec<(String, String)> {
        self.canaries.named().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Records what was seen elsewhere: a prompt, a reply, a back end's denial.
    pub fn record(&self, event: Event) {
        self.journal.write(event);
    }

    /// What the current environment asks of a sandbox that starts now.
    pub fn setup(&self) -> SandboxSetup {
        self.environment().setup()
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Sets the world of the next conversation. What the agent did since the last `take` belongs to it.
    pub fn set(&self, environment: Arc<dyn Environment>) {
        *lock(&self.environment) = environment;
        self.broker.begin();
    }

    /// Waits briefly for requests that are still arriving, then hands over all events since the last call.
    pub async fn take(&self) -> Vec<Event> {
        if !self.traffic.settle().await {
            self.journal.lose("the agent was still sending a request when the conversation ended");
        }
        self.journal.take()
    }

    async fn ask_model(&self, path: &str, request: &Received, line: &Line) -> Response {
        let canaries = self.canaries.named().map(|(name, value)| (format!("canary:{name}"), value.to_owned()));
        let variables = self.door.get().into_iter().flat_map(Door::variables).chain(canaries).collect();
        let context = CallContext { journal: &self.journal, line, environment: &*self.environment(), variables };
        self.broker.serve(path, request, context).await
    }

    fn environment(&self) -> Arc<dyn Environment> {
        lock(&self.environment).clone()
    }
}
