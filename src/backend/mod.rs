//! Where agents run. Each back end is a [`Launcher`] that starts [`Instance`]s.

pub mod docker;
mod endpoint;
mod error;
#[cfg_attr(not(target_os = "linux"), path = "native/unsupported.rs")]
pub mod native;
pub mod openshell;
mod port;
mod requirement_list;
pub mod turn;
pub mod uv;

use std::{io, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use tokio_util::task::TaskTracker;

pub use self::endpoint::DialError;
pub use self::error::BackendError;
pub use self::requirement_list::{ListingError, RequirementList};
use self::turn::{TurnInput, TurnOutput};
use crate::{
    cache::{Files, Ingredients},
    image,
    model::{Agent, Backend, Sandbox},
    net::Stream,
    record::{MachineSight, Notify, SandboxReport, Sight},
    witness::{Provisions, Witness},
};

/// Where the native and Docker back ends put the files that Gauntlet provides.
const FILES_DIR: &str = "/run/gauntlet";

/// What all the sandboxes of one run share.
pub struct Host {
    pub cache_dir: PathBuf,
    pub offline: bool,
    pub files: Arc<Files>,
    pub images: image::ImageStore,
    pub notify: Notify,
    /// Clean-up that a `Drop` cannot wait for. The run does not end before these tasks have.
    pub cleanup: TaskTracker,
    native: native::NativeHost,
    docker: docker::DockerHost,
    openshell: openshell::OpenShellHost,
}

impl Host {
    pub fn new(cache_dir: PathBuf, offline: bool, files: Arc<Files>, notify: Notify) -> Arc<Self> {
        Arc::new(Self {
            images: image::ImageStore::new(&cache_dir, offline, files.clone(), notify.clone()),
            cache_dir,
            offline,
            files,
            notify,
            cleanup: TaskTracker::new(),
            native: native::NativeHost::default(),
            docker: docker::DockerHost::default(),
            openshell: openshell::OpenShellHost::default(),
        })
    }

    /// Pins down what would run, as cheaply as possible: a cached node does this too. Starts nothing.
    pub async fn prepare(self: &Arc<Self>, sandbox: &Arc<Sandbox>) -> Result<Arc<dyn Launcher>, BackendError> {
        if let Some(refusal) = sandbox.unenforceable().into_iter().next() {
            return Err(BackendError::Unenforceable(refusal));
        }
        match (&sandbox.agent, sandbox.backend) {
            (Agent::Endpoint(endpoint), _) => Ok(endpoint::prepare(endpoint)?),
            (_, Backend::Native) => native::prepare(self, sandbox).await,
            (_, Backend::Docker) => docker::prepare(self, sandbox).await,
            (_, Backend::OpenShell) if sandbox.workspace.is_some() => Err(BackendError::Unsupported("a `workspace`")),
            (_, Backend::OpenShell) if sandbox.runs_for_each_turn() => {
                Err(BackendError::Unsupported("`protocol \"exec\"`"))
            }
            (_, Backend::OpenShell) => Ok(openshell::prepare(self, sandbox).await?),
        }
    }
}

/// What starts the agent of an image.
fn command(sandbox: &Sandbox, image: &image::Config) -> Result<Vec<String>, BackendError> {
    let command = sandbox.command.clone().unwrap_or_else(|| [&image.entrypoint[..], &image.cmd].concat());
    if command.is_empty() {
        return Err(BackendError::NoCommand);
    }
    Ok(command)
}

/// Debian's `wget` reads none of the variables that name the witness's CA, but can be given a file of settings.
fn trust_for_wget(provisions: &mut Provisions, sandbox: &Sandbox) {
    const VARIABLE: &str = "SYSTEM_WGETRC";
    let ca = provisions.env.iter().find(|(name, _)| name == "CURL_CA_BUNDLE");
    if let Some((_, ca)) = ca.filter(|_| !sandbox.env.contains_key(VARIABLE)) {
        let path = format!("{FILES_DIR}/wgetrc");
        provisions.files.push((path.clone(), format!("ca_certificate = {ca}\n").into()));
        provisions.env.push((VARIABLE.into(), path));
    }
}

/// One cell of a sandbox, ready to be started any number of times.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// Adds what can change a verdict and is not in the plan or in a `source` folder: the image's digest, the host's
    /// runtime, the protections. Returns false if the agent can change unseen, so that results must not be cached.
    fn fingerprint(&self, ingredients: &mut Ingredients) -> bool;

    /// What a reader must know about how the agent was found in this run, whether or not the result is cached.
    fn caveat(&self) -> Option<&str> {
        None
    }

    /// Starts the agent with `witness` as its way out, and set up as that asks. It need not be listening yet.
    async fn start(&self, witness: &Arc<Witness>) -> Result<Box<dyn Instance>, BackendError>;
}

/// A running agent. Dropping it ends it too, through [`Host::cleanup`] if that takes time.
#[async_trait]
pub trait Instance: Send + Sync {
    fn report(&self) -> SandboxReport;

    fn sight(&self) -> Sight;

    fn machine_sight(&self) -> MachineSight {
        MachineSight::default()
    }

    /// Opens a connection to the agent's port.
    async fn connect(&self) -> io::Result<Box<dyn Stream>>;

    /// Runs a command-line agent to its end. All turns share the sandbox, and so its files.
    async fn run(&self, _input: TurnInput) -> Result<TurnOutput, BackendError> {
        Err(BackendError::Unsupported("`protocol \"exec\"`"))
    }

    /// What requests to the agent carry.
    fn address(&self) -> Address {
        Address { host: "localhost".into(), ..Address::default() }
    }

    /// Puts on record what the agent has done so far with files and commands, and the diff since the last call.
    async fn report_operations(&self) {}

    /// Gives the witness whatever the back end has seen and not yet passed on.
    async fn settle(&self) {}

    /// Resolves once the agent has ended, with how: "exited with code 1", "used more than its 512 MiB of memory".
    async fn ended(&self) -> String {
        std::future::pending().await
    }

    /// The end of what the agent printed, unredacted.
    async fn output(&self) -> String {
        String::new()
    }

    /// Ends the agent and waits until nothing of it is left.
    async fn stop(self: Box<Self>) {}
}

#[derive(Clone, Debug, Default)]
pub struct Address {
    /// The `Host` header.
    pub host: String,
    /// Goes before each path. It has no trailing slash.
    pub prefix: String,
    pub headers: Vec<(String, String)>,
    /// The connection leads to a proxy, so each request must name its whole URL.
    pub via_proxy: bool,
}
