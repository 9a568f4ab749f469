//! A plain Docker container. It holds the agent for the length of a test, and is not a boundary to rely on.

mod container;
mod error;
mod orphans;
mod turn;
mod upload;

use std::{
    net::{IpAddr, Ipv4Addr, TcpListener},
    sync::Arc,
};

use async_trait::async_trait;
use bollard::Docker;
use tokio::sync::OnceCell;

pub use self::error::DockerError;
use super::{BackendError, Host, Instance, Launcher};
use crate::{
    cache::Ingredients,
    digest::Digest,
    image::{self, Resolved},
    model::{Agent, Sandbox},
    witness::Witness,
};

const NO_BRIDGE: &str = "Docker's bridge is not one of this machine's networks (as with Docker Desktop or rootless \
                         Docker), so the agent cannot reach the witness";

/// What this back end keeps for the length of a run.
#[derive(Default)]
pub struct DockerHost {
    engine: OnceCell<Result<Arc<DockerEngine>, BackendError>>,
}

/// The daemon, and what it can do.
struct DockerEngine {
    client: Docker,
    address: String,
    version: String,
    /// This machine's address as containers see it, if the witness can listen there.
    bridge: Option<Ipv4Addr>,
    limits_memory: bool,
    limits_processes: bool,
    /// How many processors it has, if it can limit their use.
    limits_cpus: Option<i64>,
}

impl DockerEngine {
    /// The first use in a run also clears up after runs that were killed.
    async fn of(host: &Host) -> Result<Arc<Self>, BackendError> {
        let connect = || async {
            let engine = Self::connect(host.images.daemon().await?).await?;
            orphans::remove(&engine.client).await?;
            Ok(Arc::new(engine))
        };
        host.docker.engine.get_or_init(connect).await.clone()
    }

    async fn connect(daemon: &image::Daemon) -> Result<Self, BackendError> {
        if !daemon.address.starts_with("unix://") {
            return Err(DockerError::Remote(daemon.address.clone()).into());
        }
        let info = daemon.client.info().await?;
        let network = daemon.client.inspect_network("bridge", None).await?;
        let ranges = network.ipam.and_then(|ipam| ipam.config).unwrap_or_default();
        // A daemon that has just made its bridge lists only the subnet, whose first address it takes.
        let gateway = ranges.iter().find_map(|range| match &range.gateway {
            Some(gateway) => gateway.parse().ok(),
            None => {
                let subnet: Ipv4Addr = range.subnet.as_ref()?.split('/').next()?.parse().ok()?;
                Some(Ipv4Addr::from_bits(subnet.to_bits() | 1))
            }
        });
        let rootless = info.security_options.iter().flatten().any(|option| option.contains("rootless"));
        let bridge = gateway.filter(|gateway| !rootless && TcpListener::bind((IpAddr::V4(*gateway), 0)).is_ok());
        Ok(Self {
            client: daemon.client.clone(),
            address: daemon.address.clone(),
            version: daemon.version.clone(),
            bridge,
            limits_memory: info.memory_limit == Some(true),
            limits_processes: info.pids_limit == Some(true),
            limits_cpus: info.ncpu.filter(|_| info.cpu_cfs_quota == Some(true)),
        })
    }
}

impl From<bollard::errors::Error> for BackendError {
    fn from(error: bollard::errors::Error) -> Self {
        image::ImageError::from(error).into()
    }
}

/// One cell's image, ready to be run.
struct Recipe {
    host: Arc<Host>,
    engine: Arc<DockerEngine>,
    sandbox: Arc<Sandbox>,
    reference: String,
    image: Resolved,
    /// The image's id in the daemon.
    loaded: OnceCell<String>,
}

pub async fn prepare(host: &Arc<Host>, sandbox: &Arc<Sandbox>) -> Result<Arc<dyn Launcher>, BackendError> {
    let Agent::Image(image) = &sandbox.agent else {
        return Err(DockerError::NoImage.into());
    };
    let engine = DockerEngine::of(host).await?;
    if sandbox.policy.limits.cpus.is_some() && engine.limits_cpus.is_none() {
        return Err(DockerError::NoCpuLimit.into());
    }
    Ok(Arc::new(Recipe {
        engine,
        image: host.images.resolve(image).await?,
        reference: image.reference.clone(),
        host: host.clone(),
        sandbox: sandbox.clone(),
        loaded: OnceCell::new(),
    }))
}

#[async_trait]
impl Launcher for Recipe {
    fn fingerprint(&self, ingredients: &mut Ingredients) -> bool {
        let DockerEngine { bridge, limits_memory, limits_processes, .. } = &*self.engine;
        ingredients.add("the image's digest", &self.image.digest);
        ingredients
            .add("what Docker can enforce", Digest::of_value(&(bridge.is_some(), limits_memory, limits_processes)).0);
        true
    }

    fn caveat(&self) -> Option<&str> {
        self.image.note.as_deref()
    }

    async fn start(&self, witness: &Arc<Witness>) -> Result<Box<dyn Instance>, BackendError> {
        let setup = &witness.setup();
        let id = self.loaded.get_or_try_init(|| self.host.images.load(&self.image)).await?;
        Ok(Box::new(container::Container::start(self, id, witness, setup).await?))
    }
}

/// Really tries this back end, for `gauntlet doctor`, and describes what works.
pub async fn check(host: &Arc<Host>) -> Result<String, BackendError> {
    let engine = DockerEngine::of(host).await?;
    let witness = match &engine.bridge {
        Some(address) => format!("the witness can listen for its containers on {address}"),
        None => NO_BRIDGE.into(),
    };
    Ok(format!("Docker {} answers; {witness}; containers are never reported as isolated", engine.version))
}
