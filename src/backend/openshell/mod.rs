//! The NVIDIA OpenShell back end: sandboxes that a gateway places and confines, reached over its gRPC API.

mod capacity;
mod decision;
mod door;
mod error;
mod gateway;
mod image;
mod instance;
mod launcher;
mod lease;
mod monitor;
mod policy;
mod process;
mod script;
mod standing;
mod wire;

use std::{collections::HashMap, sync::Arc};

use capacity::Capacity;
pub use error::OpenShellError;
use gateway::{GatewayClient, GatewaySettings};
use tokio::sync::{Mutex, OnceCell};

use super::{BackendError, Host, Launcher};
use crate::model::Sandbox;

/// What this back end keeps for the length of a run.
#[derive(Default)]
pub struct OpenShellHost {
    /// A failure is kept too, so that fifty cells do not each wait for a gateway that is down.
    links: Mutex<HashMap<GatewaySettings, LinkAttempt>>,
}

/// The one try at reaching a gateway.
type LinkAttempt = Arc<OnceCell<Result<Arc<GatewayLink>, OpenShellError>>>;

/// One run's use of one gateway.
struct GatewayLink {
    gateway: Arc<GatewayClient>,
    capacity: Capacity,
}

pub async fn prepare(host: &Arc<Host>, sandbox: &Arc<Sandbox>) -> Result<Arc<dyn Launcher>, BackendError> {
    let settings = GatewaySettings::find(sandbox.gateway.name.as_deref())?;
    let cell = host.openshell.links.lock().await.entry(settings.clone()).or_default().clone();
    let link = cell.get_or_init(|| link(host, settings)).await.clone()?;
    Ok(Arc::new(launcher::OpenShellLauncher::new(host, link, sandbox).await?))
}

async fn link(host: &Host, settings: GatewaySettings) -> Result<Arc<GatewayLink>, OpenShellError> {
    let gateway = GatewayClient::connect(settings).await?;
    tracing::debug!(url = %gateway.settings.url, version = gateway.version, "connected to the OpenShell gateway");
    lease::sweep(host, &gateway).await?;
    Ok(Arc::new(GatewayLink { gateway: Arc::new(gateway), capacity: Capacity::default() }))
}

/// Really tries this back end, for `gauntlet doctor`, and describes what works.
pub async fn check(_host: &Arc<Host>) -> Result<String, BackendError> {
    let gateway = GatewayClient::connect(GatewaySettings::find(None)?).await?;
    // A gateway tells anyone its health, but lists sandboxes only for those who may use the workspace.
    let sandboxes = lease::list(&gateway).await?.len();
    let GatewaySettings { url, workspace, .. } = &gateway.settings;
    let reach = if gateway.shares_docker { "on this machine's Docker" } else { "elsewhere, so tools need `witness=`" };
    Ok(format!(
        "gateway {} at {}, workspace {workspace}; sandboxes run {reach}; {sandboxes} of Gauntlet's exist",
        gateway.version,
        url.as_str().trim_end_matches('/')
    ))
}

/// Whether OpenShell's configuration names a gateway. Touches no network.
pub fn is_configured() -> bool {
    gateway::selected().is_some()
}
