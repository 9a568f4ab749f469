//! The runner and the interpreters that the RAMPART suites of one run share.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use tokio::sync::{Mutex, OnceCell};

use super::{
    error::RampartError,
    interpreter::Interpreter,
    runner::{PACKAGE, RunnerFiles},
};
use crate::{backend::Host, digest::Digest, suite::pinned::InstallError};

/// What RAMPART suites keep for the length of a run.
#[derive(Default)]
pub struct RampartInstall {
    runner: OnceCell<RunnerFiles>,
    /// An install that fails is not tried again for each cell.
    installed: OnceCell<Result<PathBuf, Arc<InstallError>>>,
    /// The digest of each of the plan's own interpreters, and when the look at it began.
    digests: Mutex<HashMap<PathBuf, (Instant, Digest)>>,
}

impl RampartInstall {
    pub(super) async fn runner(&self) -> Result<&RunnerFiles, RampartError> {
        let unpacked = self.runner.get_or_try_init(async || RunnerFiles::unpack()).await;
        unpacked.map_err(RampartError::Scratch)
    }

    pub(super) async fn builtin_python(&self, host: &Host) -> Result<PathBuf, RampartError> {
        let main = self.runner().await?.main();
        let install = async || PACKAGE.ensure(host, &main).await.map_err(Arc::new);
        Ok(self.installed.get_or_init(install).await.clone()?)
    }

    /// Cells that ask together share one look. An earlier look will not do, since a task may have changed things.
    pub(super) async fn digest(&self, python: &Path, host: &Host) -> Result<Digest, RampartError> {
        let asked = Instant::now();
        let mut digests = self.digests.lock().await;
        if let Some((_, digest)) = digests.get(python).filter(|(began, _)| *began >= asked) {
            return Ok(*digest);
        }
        let began = Instant::now();
        let interpreter = Interpreter::ask(python, self.runner().await?).await?;
        let files = host.files.clone();
        let hashing = move || Ok(Digest::of_value(&(interpreter.digest(&files)?, &interpreter.version)));
        let digest =
            tokio::task::spawn_blocking(hashing).await.unwrap_or_else(|panic| Err(std::io::Error::other(panic)));
        let digest = digest.map_err(RampartError::Packages)?;
        digests.insert(python.to_owned(), (began, digest));
        Ok(digest)
    }
}
