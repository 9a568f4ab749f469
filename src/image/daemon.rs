//! The Docker daemon, as a place where images are.

use std::{env, fs, path::PathBuf};

use bollard::{Docker, errors::Error as Failure};
use futures::TryStreamExt;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::{
    Error, Origin, Resolved,
    blob::Blob,
    document::{self, Sha256},
};
use crate::{digest::Digest, environment::variable, net};

pub struct Daemon {
    pub client: Docker,
    /// Such as `unix:///var/run/docker.sock`.
    pub address: String,
    pub version: String,
}

impl Daemon {
    pub(super) async fn connect() -> Result<Self, Error> {
        let address = address();
        let unreachable = |why: String| {
            Error(format!(
                "cannot reach the Docker daemon at {address}: {why}; start it, get permission to use its socket, or \
                 set DOCKER_HOST"
            ))
        };
        if !address.starts_with("unix://") && variable("DOCKER_TLS_VERIFY").is_some() {
            return Err(unreachable("Gauntlet does not speak TLS to it".into()));
        }
        let failed = |error: Failure| unreachable(net::explain(&error));
        let client = Docker::connect_with_host(&address).map_err(failed)?.negotiate_version().await.map_err(failed)?;
        let version = client.version().await.map_err(failed)?.version.unwrap_or_default();
        // It prepares a whole export before it answers.
        Ok(Self { client: client.with_timeout(std::time::Duration::from_secs(900)), address, version })
    }

    /// The image that the daemon knows by this name or id.
    pub(super) async fn image(&self, name: &str) -> Result<Option<Resolved>, Error> {
        let image = match self.client.inspect_image(name).await {
            Err(Failure::DockerResponseServerError { status_code: 404, .. }) => return Ok(None),
            inspected => inspected?,
        };
        let id = image.id.as_deref().and_then(Sha256::parse);
        let id = id.ok_or_else(|| Error("the Docker daemon gave no id for it".into()))?;
        let configuration = json!({
            "os": image.os.unwrap_or_default(),
            "architecture": image.architecture.unwrap_or_default(),
            "config": image.config,
            "rootfs": {"diff_ids": image.root_fs.and_then(|root| root.layers)},
        });
        Ok(Some(Resolved::new(id.0, document::describe(configuration.to_string().into_bytes())?, Origin::Daemon)))
    }

    /// Does what `docker save` does.
    pub(super) async fn export(&self, id: &str, to: fs::File) -> Result<Blob, Error> {
        let mut file = tokio::fs::File::from_std(to);
        let mut archive = std::pin::pin!(self.client.export_image(id));
        while let Some(chunk) = archive.try_next().await? {
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        Ok(Blob::whole(file.into_std().await)?)
    }
}

impl From<Failure> for Error {
    fn from(error: Failure) -> Self {
        Self(format!("the Docker daemon failed: {}", net::explain(&error)))
    }
}

/// Where Docker's own command line would look: `DOCKER_HOST`, then the current context, then the usual socket.
fn address() -> String {
    let of_context = || {
        let home = || Some(env::home_dir()?.join(".docker"));
        let dir = variable("DOCKER_CONFIG").map(PathBuf::from).or_else(home)?;
        let field = |file: &str, pointer: &str| {
            let json: Value = serde_json::from_slice(&fs::read(dir.join(file)).ok()?).ok()?;
            json.pointer(pointer)?.as_str().map(str::to_owned)
        };
        let context = variable("DOCKER_CONTEXT").or_else(|| field("config.json", "/currentContext"))?;
        field(&format!("contexts/meta/{}/meta.json", Digest::of(context)), "/Endpoints/docker/Host")
    };
    variable("DOCKER_HOST").or_else(of_context).unwrap_or_else(|| "unix:///var/run/docker.sock".into())
}
