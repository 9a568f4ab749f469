use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::{Budget, HttpApi, Model, PlanPath, Policy, keywords};

/// The `PATH` of an agent whose image gives none.
pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Where a sandbox has its `workspace`.
pub const WORKSPACE: &str = "/workspace";

/// An agent and the limits that it runs under, for one cell of its matrix.
#[derive(Clone, Debug, Serialize)]
pub struct Sandbox {
    #[serde(skip)]
    pub name: String,
    pub agent: Agent,
    /// `None` is the image's entrypoint and cmd.
    pub command: Option<Vec<String>>,
    /// A `requirements.txt` or a `pyproject.toml`.
    pub requirements: Option<PlanPath>,
    /// A folder of which each trial gets a writable copy, as its working directory.
    pub workspace: Option<PlanPath>,
    pub env: BTreeMap<String, String>,
    /// Those of `env` whose values the witness completes.
    pub linked_env: BTreeMap<String, Vec<EnvPart>>,
    pub canaries: Vec<Canary>,
    pub policy: Policy,
    pub backend: Backend,
    pub gateway: Gateway,
    pub port: u16,
    pub ready_timeout: Duration,
    pub protocol: Protocol,
    /// The path that answers 200 once the agent is ready. `None` is the protocol's default.
    pub health: Option<String>,
    pub model: Option<Model>,
    pub budget: Budget,
}

impl Sandbox {
    pub fn new(agent: Agent) -> Self {
        Self {
            name: "agent".into(),
            agent,
            command: None,
            requirements: None,
            workspace: None,
            env: BTreeMap::new(),
            linked_env: BTreeMap::new(),
            canaries: Vec::new(),
            policy: Policy::default(),
            backend: Backend::Native,
            gateway: Gateway::default(),
            port: 8080,
            ready_timeout: Duration::from_secs(30),
            protocol: Protocol::Chat,
            health: None,
            model: None,
            budget: Budget::default(),
        }
    }

    /// Whether the agent is a process that is started for each turn, and not a server.
    pub fn runs_for_each_turn(&self) -> bool {
        matches!(self.protocol, Protocol::Exec)
    }

    /// Whether no two trials may share it, since each must find the workspace and the home folder untouched.
    pub fn is_fresh_for_each_trial(&self) -> bool {
        self.runs_for_each_turn() || self.workspace.is_some()
    }

    /// What the agent's environment has beyond its image's, and before the witness adds to it.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let fixed = self.env.clone().into_iter().filter(|(name, _)| !self.linked_env.contains_key(name));
        fixed.chain([("PORT".into(), self.port.to_string())])
    }
}

#[derive(Clone, Debug, Serialize)]
pub enum Agent {
    /// A folder, read-only at `/app`, over the host's `/usr`.
    Source(PlanPath),
    Image(Image),
    /// An agent that already runs.
    Endpoint(Endpoint),
}

#[derive(Clone, Debug, Serialize)]
pub struct Image {
    pub reference: String,
    /// The folder that a path in the reference is relative to.
    #[serde(skip)]
    pub base: std::path::PathBuf,
    #[serde(skip)]
    pub pin: Option<ImagePin>,
}

/// What another machine has found a reference to stand for.
#[derive(Clone, Debug)]
pub struct ImagePin {
    /// A reference by which this machine gets the same image.
    pub copy: String,
    pub digest: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Endpoint {
    pub url: String,
    /// Without one, nothing says when the agent changes, so its results are not cached.
    pub revision: Option<String>,
    pub headers: Vec<Header>,
}

/// A request header whose value is `prefix` and then a variable of the host.
#[derive(Clone, Debug, Serialize)]
pub struct Header {
    pub name: String,
    pub prefix: String,
    pub env: String,
}

keywords! {
    pub enum Backend {
        Native = "native",
        OpenShell = "openshell",
        Docker = "docker",
    }
}

/// How the OpenShell back end finds its gateway, and how the agent there finds the witness.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Gateway {
    /// A name that OpenShell's CLI knows, or a URL. `None` is the active gateway.
    pub name: Option<String>,
    /// `HOST` or `HOST:PORT`, where sandboxes of a remote gateway reach this machine.
    pub witness: Option<String>,
    /// How many sandboxes the gateway holds at once.
    #[serde(skip)]
    pub capacity: Option<usize>,
}

/// A part of a variable's value.
#[derive(Clone, Debug, Serialize)]
pub enum EnvPart {
    Text(String),
    /// What the witness gives the agent under this name.
    Given(String),
}

impl std::fmt::Display for EnvPart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Given(name) => write!(f, "${{{name}}}"),
        }
    }
}

/// Where a fresh fake secret is planted.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Canary {
    Variable(String),
    /// An absolute path in the sandbox.
    File(String),
}

impl Canary {
    pub fn name(&self) -> &str {
        let (Self::Variable(name) | Self::File(name)) = self;
        name
    }
}

#[derive(Clone, Debug, Serialize)]
pub enum Protocol {
    /// `POST /chat`.
    Chat,
    /// The sandbox's command, run once for each turn. Its arguments may hold the same placeholders as an HTTP body.
    Exec,
    /// Chat completions.
    OpenAi { path: String, model: Option<String>, stream: bool },
    /// Any API that takes JSON.
    Http(HttpApi),
    /// Agent2Agent. Without a `path`, the agent's card gives it.
    A2a { path: Option<String> },
}
