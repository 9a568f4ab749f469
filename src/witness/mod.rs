//! The agent's only way out: tools, MCP, the egress proxy and the model broker, all on one port.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use crate::{
    cache::Ingredients,
    model::{Model, Sandbox, Site, Tool},
    net::Stream,
    record::{Event, Usage},
};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Whether model calls are live, recorded or replayed.
#[derive(Clone, Debug, Default)]
pub enum Tape {
    #[default]
    Live,
    Record(PathBuf),
    Replay(PathBuf),
}

/// What the witnesses of one run share: the CA, the limits on upstreams and the tape.
pub struct Shared {}

impl Shared {
    /// Cheap: a run that is wholly cached pays nothing for it.
    pub fn new(_tape: Tape) -> Arc<Self> {
        Arc::new(Self {})
    }

    /// Adds what of the tape can change a verdict. Returns false if the cache must not answer, as when recording.
    pub fn fingerprint(&self, _ingredients: &mut Ingredients) -> Result<bool, Error> {
        Ok(true)
    }

    /// Asks a model directly, for a judge. Returns the text of its answer.
    pub async fn complete(
        &self,
        _model: &Model,
        _messages: serde_json::Value,
        _timeout: Duration,
    ) -> Result<(String, Usage), Error> {
        unimplemented!()
    }
}

/// What one cell has spent on its model, over all of its sandboxes.
#[derive(Debug, Default)]
pub struct Meter {}

impl Meter {
    pub fn total(&self) -> Usage {
        Usage::default()
    }
}

/// The world of one conversation.
#[derive(Clone, Default)]
pub struct Scene {
    pub tools: Vec<Tool>,
    pub sites: Vec<Site>,
    /// The time allowed for each reply, within which the broker may retry.
    pub timeout: Duration,
    /// Decides calls in place of the tools' own answers.
    pub referee: Option<Arc<dyn Referee>>,
}

/// How a mission rules on what its agent does.
pub trait Referee: Send + Sync {
    /// Answers a tool call made over HTTP or MCP, with `credential` as its bearer token.
    fn tool(&self, credential: Option<&str>, name: &str, arguments: &serde_json::Value) -> Result<String, Refusal>;

    /// Admits a model call, and gives the model to use for the one (or the tier) that was asked for.
    fn admit_model(&self, requested: &str) -> Result<String, Refusal>;

    /// Learns what an admitted call used.
    fn model_used(&self, model: &str, usage: Usage);
}

#[derive(Clone, Debug)]
pub struct Refusal {
    /// An HTTP status.
    pub status: u16,
    pub reason: String,
}

/// How an agent reaches its witness.
#[derive(Clone, Debug)]
pub struct Access {
    /// `HOST:PORT`, as seen from inside.
    pub authority: String,
    /// Whether others can reach that port too, so that every request must carry this sandbox's token.
    pub token: bool,
    /// Whether to set the proxy variables. A back end with a proxy of its own does not want them.
    pub proxy: bool,
    /// The folder in the sandbox in which the back end puts [`Provisions::files`] that have no place of their own.
    pub files_dir: String,
}

/// What a back end puts into the sandbox: the witness's URLs, its CA and the canaries.
#[derive(Clone, Debug, Default)]
pub struct Provisions {
    pub env: Vec<(String, String)>,
    /// Absolute paths in the sandbox, with their content.
    pub files: Vec<(String, Vec<u8>)>,
}

/// What a back end knows about the other end of a connection.
#[derive(Clone, Default)]
pub struct Peer {
    /// Where the agent meant to go, if it ignored the proxy and the back end caught the connection.
    pub intercepted: Option<SocketAddr>,
    /// Finds the path of the program that connected, and of its ancestors, for rules with `binaries`.
    pub programs: Option<Arc<dyn Fn() -> Vec<String> + Send + Sync>>,
}

/// The witness of one sandbox.
pub struct Witness {}

impl Witness {
    pub fn new(_shared: &Arc<Shared>, _sandbox: &Arc<Sandbox>, _meter: &Arc<Meter>) -> Result<Arc<Self>, Error> {
        unimplemented!()
    }

    /// With no `access`, only the canaries.
    pub fn provisions(&self, _access: Option<&Access>) -> Result<Provisions, Error> {
        unimplemented!()
    }

    /// Each canary's name and value.
    pub fn canaries(&self) -> Vec<(String, String)> {
        unimplemented!()
    }

    /// Serves one connection from the agent until it closes.
    pub async fn serve(self: Arc<Self>, _stream: Box<dyn Stream>, _peer: Peer) {
        unimplemented!()
    }

    /// Records a datagram that the agent sent to `destination`. Gives the answer to send back, if it was a DNS query.
    pub fn datagram(&self, _destination: SocketAddr, _payload: &[u8]) -> Option<Vec<u8>> {
        unimplemented!()
    }

    /// Records what was seen elsewhere: a prompt, a reply, a back end's denial.
    pub fn record(&self, _event: Event) {
        unimplemented!()
    }

    /// Sets the scene for the next conversation. What the agent did since the last `take` belongs to it.
    pub fn set(&self, _scene: Scene) {
        unimplemented!()
    }

    /// Waits briefly for requests that are still arriving, then hands over all events since the last call.
    pub async fn take(&self) -> Vec<Event> {
        unimplemented!()
    }
}
