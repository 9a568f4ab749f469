//! Naming an image so that the gateway runs exactly the one that is in the cache key.

use std::sync::Arc;

use super::gateway::GatewayClient;
use crate::{
    backend::{BackendError, Host, openshell::OpenShellError},
    image::{Config, Resolved},
    model::{Agent, Reference, Sandbox},
};

pub struct AgentImage {
    /// As the plan writes it.
    pub reference: String,
    /// Empty if this machine cannot read the image.
    pub config: Config,
    pub runs_as_root: bool,
    pub note: Option<String>,
    /// `None` if the gateway is given the bare reference, which may mean anything there.
    pinned: Option<Resolved>,
}

impl AgentImage {
    pub async fn find(host: &Host, gateway: &GatewayClient, sandbox: &Sandbox) -> Result<Self, BackendError> {
        let Agent::Image(image) = &sandbox.agent else {
            return Err(OpenShellError::NotAnImage.into());
        };
        let reference = image.reference.clone();
        // Only this machine can follow any other kind of reference.
        let is_local = !matches!(Reference::parse(&reference), Ok(Reference::Named(_)));
        let resolved = match host.images.resolve(image).await {
            Ok(resolved) => resolved,
            Err(error) if is_local => return Err(error.into()),
            Err(error) if sandbox.command.is_none() => {
                return Err(OpenShellError::UnreadableImage(Arc::new(error)).into());
            }
            Err(_) => {
                let note =
                    "this machine cannot read the image: its own ENV is not applied, and the result is not cached";
                return Ok(Self {
                    reference,
                    config: Config::default(),
                    runs_as_root: false,
                    note: Some(note.into()),
                    pinned: None,
                });
            }
        };
        let config = resolved.config.clone();
        let user = config.user.as_deref().and_then(|user| user.split(':').next());
        let runs_as_root = matches!(user, None | Some("" | "root" | "0"));
        if gateway.shares_docker || resolved.pullable().is_some() {
            return Ok(Self { reference, config, runs_as_root, note: resolved.note.clone(), pinned: Some(resolved) });
        }
        if is_local {
            return Err(OpenShellError::LocalImage(reference).into());
        }
        let note =
            "the gateway resolves the image's name itself, so its digest is unknown and the result is not cached";
        Ok(Self { reference, config, runs_as_root, note: Some(note.into()), pinned: None })
    }

    pub fn digest(&self) -> Option<&str> {
        self.pinned.as_ref().map(|resolved| resolved.digest.as_str())
    }

    /// The name to give the gateway. This may load the image into the Docker daemon.
    pub async fn deliver(&self, host: &Host, gateway: &GatewayClient) -> Result<String, BackendError> {
        match &self.pinned {
            Some(resolved) if gateway.shares_docker => Ok(host.images.load(resolved).await?),
            pinned => Ok(pinned.as_ref().and_then(Resolved::pullable).unwrap_or_else(|| self.reference.clone())),
        }
    }
}
