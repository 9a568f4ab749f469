//! Where agents run. Each back end is a [`Launcher`] that starts [`Instance`]s.

pub mod docker;
mod endpoint;
#[cfg_attr(not(target_os = "linux"), path = "native/unsupported.rs")]
pub mod native;
pub mod openshell;
mod port;

use std::{io, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use tokio_util::task::TaskTracker;

use crate::{
    cache::{Files, Ingredients},
    image,
    model::{Agent, Backend, Sandbox},
    net::Stream,
    record::{Notify, SandboxReport, Sight},
    witness::{self, Witness},
};

/// Why a sandbox cannot be had: the cause, then the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl From<image::Error> for Error {
    fn from(error: image::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<witness::Error> for Error {
    fn from(error: witness::Error) -> Self {
        Self(error.to_string())
    }
}

/// What all the sandboxes of one run share.
pub struct Host {
    pub cache_dir: PathBuf,
    pub offline: bool,
    pub files: Arc<Files>,
    pub images: image::Store,
    pub notify: Notify,
    /// Clean-up that a `Drop` cannot wait for. The run does not end before these tasks have.
    pub cleanup: TaskTracker,
    native: native::Shared,
    docker: docker::Shared,
    openshell: openshell::Shared,
}

impl Host {
    pub fn new(cache_dir: PathBuf, offline: bool, files: Arc<Files>, notify: Notify) -> Arc<Self> {
        Arc::new(Self {
            images: image::Store::new(&cache_dir, offline, files.clone(), notify.clone()),
            cache_dir,
            offline,
            files,
            notify,
            cleanup: TaskTracker::new(),
            native: native::Shared::default(),
            docker: docker::Shared::default(),
            openshell: openshell::Shared::default(),
        })
    }

    /// Pins down what would run, as cheaply as possible: a cached node does this too. Starts nothing.
    pub async fn prepare(self: &Arc<Self>, sandbox: &Arc<Sandbox>) -> Result<Arc<dyn Launcher>, Error> {
        if let rules @ [_, ..] = &sandbox.policy.openshell_only[..]
            && sandbox.backend != Backend::OpenShell
        {
            let (backend, rules) = (sandbox.backend, rules.join(", "));
            return Err(Error(format!(
                "the {backend} back end cannot enforce these rules of the policy: {rules}. Remove them, or use the \
                 openshell back end"
            )));
        }
        match (&sandbox.agent, sandbox.backend) {
            (Agent::Endpoint(endpoint), _) => endpoint::prepare(endpoint),
            (_, Backend::Native) => native::prepare(self, sandbox).await,
            (_, Backend::Docker) => docker::prepare(self, sandbox).await,
            (_, Backend::OpenShell) => openshell::prepare(self, sandbox).await,
        }
    }
}

/// What starts the agent of an image.
fn command(sandbox: &Sandbox, image: &image::Config) -> Result<Vec<String>, Error> {
    let command = sandbox.command.clone().unwrap_or_else(|| [&image.entrypoint[..], &image.cmd].concat());
    if command.is_empty() {
        return Err(Error("the image has no entrypoint or cmd; give the sandbox a `command`".into()));
    }
    Ok(command)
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

    /// Starts the agent with `witness` as its way out. It need not be listening yet.
    async fn start(&self, witness: &Arc<Witness>) -> Result<Box<dyn Instance>, Error>;
}

/// A running agent. Dropping it ends it too, through [`Host::cleanup`] if that takes time.
#[async_trait]
pub trait Instance: Send + Sync {
    fn report(&self) -> SandboxReport;

    fn sight(&self) -> Sight;

    /// Opens a connection to the agent's port.
    async fn connect(&self) -> io::Result<Box<dyn Stream>>;

    /// What requests to the agent carry.
    fn address(&self) -> Address {
        Address { host: "localhost".into(), ..Address::default() }
    }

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
}
