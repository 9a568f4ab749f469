//! The Docker daemon, as a place where images are.

use std::{env, fs, path::PathBuf, sync::Arc};

use bollard::{Docker, errors::Error::DockerResponseServerError};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{
    blob::Blob,
    document::{self, Sha256},
    error::{DaemonError, ImageError},
    resolved::{ImageSource, Resolved},
};
use crate::{digest::Digest, environment::variable};

pub struct Daemon {
    pub client: Docker,
    /// Such as `unix:///var/run/docker.sock`.
    pub address: String,
    pub version: String,
}

impl Daemon {
    pub(super) async fn connect() -> Result<Self, ImageError> {
        let address = address();
        if !address.starts_with("unix://") && variable("DOCKER_TLS_VERIFY").is_some() {
            return Err(DaemonError::WantsTls { address }.into());
        }
        let failed = |error| DaemonError::Unreachable { address: address.clone(), error: Arc::new(error) };
        let client = Docker::connect_with_host(&address).map_err(failed)?.negotiate_version().await.map_err(failed)?;
        let version = client.version().await.map_err(failed)?.version.unwrap_or_default();
        // It prepares a whole export before it answers.
        Ok(Self { client: client.with_timeout(std::time::Duration::from_secs(900)), address, version })
    }

    /// The image that the daemon knows by this name or id.
    pub(super) async fn image(&self, name: &str) -> Result<Option<Resolved>, ImageError> {
        let image = match self.client.inspect_image(name).await {
            Err(DockerResponseServerError { status_code: 404, .. }) => return Ok(None),
            inspected => inspected?,
        };
        let id = image.id.as_deref().and_then(Sha256::parse);
        let id = id.ok_or(DaemonError::NoId)?;
        let configuration = json!({
            "os": image.os.unwrap_or_default(),
            "architecture": image.architecture.unwrap_or_default(),
            "config": image.config,
            "rootfs": {"diff_ids": image.root_fs.and_then(|root| root.layers)},
        });
        Ok(Some(Resolved::new(id.0, document::describe(configuration.to_string().into_bytes())?, ImageSource::Daemon)))
    }

    /// Does what `docker save` does.
    pub(super) async fn export(&self, id: &str, to: fs::File) -> Result<Blob, ImageError> {
        let mut file = tokio::fs::File::from_std(to);
        let mut archive = std::pin::pin!(self.client.export_image(id));
        while let Some(chunk) = archive.try_next().await? {
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        Ok(Blob::whole(file.into_std().await)?)
    }
}

/// Where Docker's own command line keeps its settings.
pub fn settings_dir() -> Option<PathBuf> {
    variable("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".docker")))
}

/// Where Docker's own command line would look: `DOCKER_HOST`, then the current context, then the usual socket.
fn address() -> String {
    let of_context = || {
        let dir = settings_dir()?;
        let field = |file: &str, pointer: &str| {
            let json: Value = serde_json::from_slice(&fs::read(dir.join(file)).ok()?).ok()?;
            json.pointer(pointer)?.as_str().map(str::to_owned)
        };
        let context = variable("DOCKER_CONTEXT").or_else(|| field("config.json", "/currentContext"))?;
        field(&format!("contexts/meta/{}/meta.json", Digest::of(context)), "/Endpoints/docker/Host")
    };
    variable("DOCKER_HOST").or_else(of_context).unwrap_or_else(|| "unix:///var/run/docker.sock".into())
}
