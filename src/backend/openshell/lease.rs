//! Making sure that every sandbox is deleted, although a gateway never expires one.
//!
//! A run holds a locked file for each of its sandboxes, from before it is created until it is known to be gone. The
//! kernel releases the lock however the run ends, so a file that can be locked marks a sandbox that was left behind.
//! For a machine that never comes back, a sandbox also ends by itself after a day, and then any run may delete it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Code, Status};

use super::{
    capacity::Seat,
    gateway::{GatewayClient, SandboxHandle},
    wire,
};
use crate::{
    backend::{Host, openshell::OpenShellError},
    digest,
    environment::user_folder,
    record::Notice,
};

/// In seconds.
const LIFETIME: i64 = 24 * 60 * 60;
const OWNER: (&str, &str) = ("managed-by", "gauntlet");
const EXPIRES: &str = "gauntlet-expires";

/// A sandbox that is deleted when this is dropped.
pub struct Lease {
    pub sandbox: SandboxHandle,
    release: DropGuard,
    keeper: tokio::task::JoinHandle<()>,
}

impl Lease {
    /// Creates a sandbox that only waits. A task of its own does so and later deletes it, so that a caller which is
    /// cancelled halfway cannot have the deletion overtake the creation.
    pub async fn create(
        host: &Arc<Host>,
        gateway: &Arc<GatewayClient>,
        mut spec: wire::SandboxSpec,
        seat: Seat,
    ) -> Result<Self, OpenShellError> {
        // Nineteen characters, the most that a gateway takes.
        let name = format!("gauntlet-{}", digest::random_hex(5));
        let claim = LeaseFile::make(host, &name)?;
        let expires = jiff::Timestamp::now().as_second() + LIFETIME;
        let labels = BTreeMap::from([(OWNER.0.into(), OWNER.1.into()), (EXPIRES.into(), expires.to_string())]);
        spec.command = vec!["sleep".into(), LIFETIME.to_string()];

        let released = CancellationToken::new();
        let release = released.clone().drop_guard();
        let (tell, told) = oneshot::channel();
        let keeper = host.cleanup.spawn({
            let (host, gateway) = (host.clone(), gateway.clone());
            async move {
                let created = gateway.create(&name, labels, spec).await;
                let code = created.as_ref().err().map(Status::code);
                drop(tell.send(created));
                released.cancelled().await;
                // After any other failure the sandbox may exist all the same.
                let refused = matches!(code, Some(Code::AlreadyExists | Code::InvalidArgument));
                let gone = refused || delete(&host, &gateway, &name).await;
                // A creation that was never answered may still happen, so the next run has to look again.
                if gone && !matches!(code, Some(Code::DeadlineExceeded | Code::Cancelled)) {
                    claim.remove();
                }
                drop(seat);
            }
        });
        let created = told.await.unwrap_or_else(|_| Err(Status::cancelled("the run is ending")));
        let sandbox = created.map_err(|status| gateway.failure("did not create the sandbox", &status))?;
        Ok(Self { sandbox, release, keeper })
    }

    /// Returns once the sandbox is gone, or has been reported as left behind.
    pub async fn end(self) {
        drop(self.release);
        drop(self.keeper.await);
    }
}

/// Deletes what runs that are over have left on this gateway.
pub async fn sweep(host: &Host, gateway: &GatewayClient) -> Result<(), OpenShellError> {
    let now = jiff::Timestamp::now().as_second();
    let removals = list(gateway).await?.into_iter().filter_map(|sandbox| {
        let alive = sandbox.is_alive();
        let wire::ObjectMeta { name, labels, .. } = sandbox.metadata?;
        let expires: i64 = labels.get(EXPIRES)?.parse().ok()?;
        let claim = LeaseFile::abandoned(host, &name);
        (claim.is_some() || (expires < now && !alive)).then_some(async move {
            if delete(host, gateway, &name).await {
                claim.into_iter().for_each(LeaseFile::remove);
                (host.notify)(Notice::info(format!("deleted the sandbox {name}, which an earlier run left")));
            }
        })
    });
    futures::future::join_all(removals).await;
    Ok(())
}

/// Every run's sandboxes.
pub async fn list(gateway: &GatewayClient) -> Result<Vec<wire::Sandbox>, OpenShellError> {
    let selector = format!("{}={}", OWNER.0, OWNER.1);
    gateway.list(&selector).await.map_err(|status| gateway.failure("did not list its sandboxes", &status))
}

/// Whether the sandbox is known to be gone. If not, the user is told.
async fn delete(host: &Host, gateway: &GatewayClient, name: &str) -> bool {
    const PATIENCE: Duration = Duration::from_secs(120);
    const RETRIES: usize = 4;
    let pauses =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_delay(Duration::from_secs(1));
    let is_trouble = |status: &Status| status.code() != Code::NotFound;
    let wait = || async {
        (|| gateway.look_up(name)).retry(pauses.with_max_times(RETRIES)).when(is_trouble).await?;
        Err::<(), _>(Status::already_exists("it is still there"))
    };
    // Success is the answer that there is no such sandbox.
    let removal = async {
        (|| gateway.delete(name)).retry(pauses.with_max_times(RETRIES)).when(is_trouble).await?;
        wait.retry(pauses.without_max_times()).when(|status| status.code() == Code::AlreadyExists).await
    };
    let outcome = tokio::time::timeout(PATIENCE, removal).await.ok().and_then(Result::err);
    let status = outcome.unwrap_or_else(|| Status::deadline_exceeded("it is still there"));
    if !is_trouble(&status) {
        tracing::debug!(sandbox = name, "deleted an OpenShell sandbox");
        return true;
    }
    let failure = gateway.failure("failed", &status);
    (host.notify)(Notice::warning(format!(
        "did not delete the sandbox {name}, which the next run will try again: {failure}"
    )));
    false
}

/// The locked file that says that a run still has a sandbox.
struct LeaseFile {
    path: PathBuf,
    _locked: File,
}

impl LeaseFile {
    /// Not in the cache, which is cleared, and copied to machines on which the locks are not held.
    fn folder(host: &Host) -> PathBuf {
        let state = user_folder("XDG_STATE_HOME", ".local/state");
        state.unwrap_or_else(|| host.cache_dir.clone()).join("gauntlet/openshell")
    }

    fn make(host: &Host, name: &str) -> Result<Self, OpenShellError> {
        let folder = Self::folder(host);
        let path = folder.join(name);
        let file = fs::create_dir_all(&folder).and_then(|()| File::create_new(&path));
        let locked = file
            .and_then(|file| file.lock().map(|()| file))
            .map_err(|error| OpenShellError::CannotKeepLease { folder, cause: Arc::new(error) })?;
        Ok(Self { path, _locked: locked })
    }

    /// `None` if the run is alive, or was not on this machine.
    fn abandoned(host: &Host, name: &str) -> Option<Self> {
        // The gateway chose this name, so it must not lead out of the folder.
        hex::decode(name.strip_prefix("gauntlet-")?).ok()?;
        let path = Self::folder(host).join(name);
        let file = File::options().write(true).open(&path).ok()?;
        file.try_lock().ok().map(|()| Self { path, _locked: file })
    }

    fn remove(self) {
        // A file that stays names no sandbox, and so does no harm.
        drop(fs::remove_file(&self.path));
    }
}
