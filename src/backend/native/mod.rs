//! The built-in sandbox, from Gauntlet's side. [`crate::jail`] is the other.

mod cgroups;
mod checkout;
mod duplicate;
mod egress;
mod error;
mod folder;
mod instance;
mod launcher;
mod nursery;
mod output;
mod packet;
mod programs;
mod report;
mod requirements;
mod runtime;
mod sightings;
mod sockets;
mod turns;
mod warden;

use std::sync::{Arc, OnceLock};

pub use duplicate::remove_abandoned;
pub use error::NativeError;
pub use requirements::remove_unused as remove_unused_requirements;

use self::{duplicate::MountPoints, launcher::NativeLauncher};
use super::{BackendError, Host, Launcher};
use crate::{
    digest::Digest,
    jail::{self, NoCgroup, Protection},
    model::{Agent, PlanPath, Sandbox},
};

/// What this back end keeps for the length of a run.
#[derive(Default)]
pub struct NativeHost {
    runtime: OnceLock<Digest>,
    kernel: OnceLock<String>,
    could_be_host_root: OnceLock<bool>,
    mounts: OnceLock<MountPoints>,
}

impl NativeHost {
    fn runtime(&self) -> Digest {
        *self.runtime.get_or_init(runtime::fingerprint)
    }

    fn could_be_host_root(&self) -> bool {
        *self.could_be_host_root.get_or_init(jail::could_be_host_root)
    }

    fn mounts(&self) -> &MountPoints {
        self.mounts.get_or_init(MountPoints::read)
    }

    /// What decides, on this machine, which protections a sandbox gets.
    fn kernel(&self) -> &str {
        self.kernel.get_or_init(|| {
            let (arch, landlock, off) =
                (std::env::consts::ARCH, crate::sys::landlock_abi(), jail::Guard::switched_off());
            let only_root = rustix::process::geteuid().is_root() && jail::stand_in().is_none();
            let held = cgroups::on_offer();
            let masked = if jail::proc_is_masked() { " masked-proc" } else { "" };
            format!("{arch} landlock={landlock:?} only-root={only_root} off={off:?}{masked} cgroup={held:?}")
        })
    }
}

pub async fn prepare(host: &Arc<Host>, sandbox: &Arc<Sandbox>) -> Result<Arc<dyn Launcher>, BackendError> {
    Ok(Arc::new(NativeLauncher::new(host, sandbox).await?))
}

/// Really starts a sandbox, and gives what was in force in it.
pub async fn try_out(host: &Arc<Host>) -> Result<crate::record::SandboxReport, BackendError> {
    let folder = tempfile::tempdir().or_else(|_| {
        // A container with a read-only root may have no other place.
        std::fs::create_dir_all(&host.cache_dir).and_then(|()| tempfile::tempdir_in(&host.cache_dir))
    });
    let folder = folder.map_err(NativeError::Scratch)?;
    let source = PlanPath { written: ".".into(), full: folder.path().into() };
    let sandbox = Sandbox { command: Some(vec!["true".into()]), ..Sandbox::new(Agent::Source(source)) };
    let launcher = NativeLauncher::new(host, &Arc::new(sandbox)).await?;
    let (warden, handover) = launcher.launch(Default::default(), &Default::default(), None).await?;
    let how = warden.ended().await;
    if how != "exited with code 0" {
        return Err(NativeError::SelfTest { how, output: warden.output() }.into());
    }
    Ok(launcher.report(&handover.started))
}

/// Describes what works, for `gauntlet doctor`.
pub async fn check(host: &Arc<Host>) -> Result<String, BackendError> {
    let report = try_out(host).await?;
    let landlock = crate::sys::landlock_abi().map_or(String::new(), |abi| format!(" (version {abi})"));
    let name =
        |name: &String| if name == Protection::Landlock.name() { format!("{name}{landlock}") } else { name.clone() };
    let enforced = report.protections().iter().map(name).collect::<Vec<_>>().join(", ");
    let text = report.notes.iter().fold(enforced, |text, note| format!("{text}; {note}"));
    Ok(match cgroups::lack() {
        Some(why) => format!("{text}\nNot every limit can be held, because {why}. {}", NoCgroup::REMEDY),
        None => text,
    })
}
