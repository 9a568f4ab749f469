//! The built-in sandbox, from Gauntlet's side. [`crate::jail`] is the other.

mod duplicate;
mod egress;
mod instance;
mod launcher;
mod output;
mod packet;
mod programs;
mod runtime;
mod sockets;
mod warden;

use std::sync::{Arc, OnceLock};

pub use duplicate::remove_abandoned;

use self::{duplicate::MountPoints, launcher::NativeLauncher};
use super::{Error, Host, Launcher};
use crate::{
    digest::Digest,
    jail::{self, Protection},
    model::{Agent, PlanPath, Sandbox},
};

/// What this back end keeps for the length of a run.
#[derive(Default)]
pub struct Shared {
    runtime: OnceLock<Digest>,
    kernel: OnceLock<String>,
    mounts: OnceLock<MountPoints>,
}

impl Shared {
    fn runtime(&self) -> Digest {
        *self.runtime.get_or_init(runtime::fingerprint)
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
            format!("{arch} landlock={landlock:?} only-root={only_root} off={off:?}")
        })
    }
}

pub async fn prepare(host: &Arc<Host>, sandbox: &Arc<Sandbox>) -> Result<Arc<dyn Launcher>, Error> {
    Ok(Arc::new(NativeLauncher::new(host, sandbox).await?))
}

/// Really tries this back end, for `gauntlet doctor`, and describes what works.
pub async fn check(host: &Arc<Host>) -> Result<String, Error> {
    let folder = tempfile::tempdir().map_err(|error| Error(format!("cannot make a temporary folder: {error}")))?;
    let source = PlanPath { written: ".".into(), full: folder.path().into() };
    let sandbox = Sandbox { command: Some(vec!["true".into()]), ..Sandbox::new(Agent::Source(source)) };
    let launcher = NativeLauncher::new(host, &Arc::new(sandbox)).await?;
    let (warden, handover) = launcher.launch(Default::default(), None).await?;
    let how = warden.ended().await;
    if how != "exited with code 0" {
        return Err(Error(format!("`true` {how} in the sandbox: {}", warden.output())));
    }
    let report = launcher.report(&handover.started, None);
    let landlock = crate::sys::landlock_abi().map_or(String::new(), |abi| format!(" (version {abi})"));
    let name =
        |name: &String| if name == Protection::Landlock.name() { format!("{name}{landlock}") } else { name.clone() };
    let enforced = report.enforced.iter().map(name).collect::<Vec<_>>().join(", ");
    Ok(report.notes.iter().fold(enforced, |text, note| format!("{text}; {note}")))
}
