//! One OpenShell gateway: where it is, which generation it speaks, and the calls to it.

mod calls;
mod login;
mod settings;
mod transport;

pub use calls::SandboxHandle;
pub use settings::{GatewaySettings, selected};
use tonic::{Code, Status};
use transport::GrpcTransport;

use super::wire::{self, v1};
use crate::{backend::openshell::OpenShellError, redact};

/// The last release of 0.0. Development builds after it carry that number too, whatever they speak.
const LAST_OF_V0: u32 = 116;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    V0,
    V1,
}

pub struct GatewayClient {
    pub settings: GatewaySettings,
    pub version: String,
    pub generation: Generation,
    /// Whether its sandboxes run in this machine's Docker daemon.
    pub shares_docker: bool,
    /// Changes with the settings and the policy that it imposes on every sandbox. `None` if it will not say.
    pub revision: Option<String>,
    transport: GrpcTransport,
}

impl GatewayClient {
    /// Learns which generation answers, before anything is created: a 0.0 gateway accepts a 0.1 request, misreads its
    /// workspace, and then cannot find the sandbox to delete it.
    pub async fn connect(settings: GatewaySettings) -> Result<Self, OpenShellError> {
        let transport = GrpcTransport::new(&settings)?;
        let failed = |status| failure(&settings, "did not answer", &status);
        let wire::HealthResponse { version } = transport.call("Health", ()).await.map_err(failed)?;
        let version = redact::name(&version);
        let numbers = version.trim_start_matches('v').split(['.', '-', '+']).map_while(|part| part.parse().ok());
        let generation = match numbers.take(3).collect::<Vec<u32>>()[..] {
            [0, 1, _] => Some(Generation::V1),
            [0, 0, 1..=LAST_OF_V0] => Some(Generation::V0),
            [0, 0, patch] => match has_templates(&transport, &settings).await.map_err(failed)? {
                false => Some(Generation::V0),
                // 0.0.0 is a build without a tag. Any other number lies between the generations.
                true => (patch == 0).then_some(Generation::V1),
            },
            _ => None,
        };
        let generation = generation.ok_or_else(|| OpenShellError::UnknownVersion {
            url: settings.url.to_string(),
            version: version.clone(),
        })?;
        let shares_docker = settings.is_loopback() && uses_docker(&transport).await.map_err(failed)?;
        let revision = revision(&transport).await.map_err(failed)?;
        Ok(Self { settings, version, generation, shares_docker, revision, transport })
    }

    /// `what` completes "the gateway …".
    pub fn failure(&self, what: &'static str, status: &Status) -> OpenShellError {
        failure(&self.settings, what, status)
    }
}

fn failure(settings: &GatewaySettings, what: &'static str, status: &Status) -> OpenShellError {
    OpenShellError::CallFailed { url: settings.url.as_str().trim_end_matches('/').into(), what, status: status.clone() }
}

async fn has_templates(transport: &GrpcTransport, settings: &GatewaySettings) -> Result<bool, Status> {
    let workspace_scope = Some(v1::WorkspaceSelector { workspace: settings.workspace.clone() });
    let request = v1::ListSandboxTemplatesRequest { page_size: 1, workspace_scope };
    match transport.call::<()>("ListSandboxTemplates", request).await {
        Err(status) if status.code() == Code::Unimplemented => Ok(false),
        answer => answer.map(|()| true),
    }
}

async fn uses_docker(transport: &GrpcTransport) -> Result<bool, Status> {
    let info = if_told::<wire::GetGatewayInfoResponse>(transport.call("GetGatewayInfo", ()).await)?;
    Ok(info.is_some_and(|info| info.compute_drivers.iter().any(|driver| driver.name == "docker")))
}

/// Setting a gateway-wide policy moves the counter. Its hash, which only an administrator sees, also tells apart two
/// installations whose counters happen to agree.
async fn revision(transport: &GrpcTransport) -> Result<Option<String>, Status> {
    let config = if_told::<wire::GetGatewayConfigResponse>(transport.call("GetGatewayConfig", ()).await)?;
    let request = wire::GetSandboxPolicyStatusRequest { global: true };
    let status =
        if_told::<wire::GetSandboxPolicyStatusResponse>(transport.call("GetSandboxPolicyStatus", request).await)?;
    let hash = status.and_then(|status| status.revision).unwrap_or_default().policy_hash;
    Ok(config.map(|config| format!("{} {hash}", config.settings_revision)))
}

/// `None` for what a gateway does not have, or keeps from this user.
fn if_told<T>(answer: Result<T, Status>) -> Result<Option<T>, Status> {
    const UNTOLD: [Code; 4] = [Code::PermissionDenied, Code::NotFound, Code::Unimplemented, Code::InvalidArgument];
    match answer {
        Err(status) if UNTOLD.contains(&status.code()) => Ok(None),
        answer => answer.map(Some),
    }
}
