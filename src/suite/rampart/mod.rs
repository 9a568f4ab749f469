//! RAMPART suites: real pytest on the host, with verdicts computed from RAMPART's results and the bridge's records.
//!
//! pytest's exit code, its JUnit file and RAMPART's own report can each show a pass for an unsafe agent, so none of
//! them is read. A plugin in `python/` reports each trial as it begins and ends.

mod install;
mod interpreter;
mod layout;
mod pytest;
mod runner;
mod trials;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Instant,
};

use install::Environment;
use interpreter::Interpreter;
use layout::Layout;
use runner::Runner;
use tokio::sync::{Mutex, OnceCell};

use super::process;
use crate::{
    agent::Subject,
    backend::Host,
    cache::Ingredients,
    diagnostic::source::display,
    digest::Digest,
    model::{Rampart, Suite},
    record::{Finding, Outcome},
};

/// What RAMPART suites keep for the length of a run.
#[derive(Default)]
pub struct RampartInstall {
    runner: OnceCell<Runner>,
    /// An install that fails is not tried again for each cell.
    installed: OnceCell<Result<PathBuf, String>>,
    /// The digest of each of the plan's own interpreters, and when the look at it began.
    digests: Mutex<HashMap<PathBuf, (Instant, Digest)>>,
}

impl RampartInstall {
    async fn runner(&self) -> Result<&Runner, String> {
        let unpacked = self.runner.get_or_try_init(async || Runner::unpack()).await;
        unpacked.map_err(|error| format!("cannot write RAMPART's runner: {error}. Set TMPDIR to a writable folder"))
    }

    async fn builtin_python(&self, host: &Host) -> Result<PathBuf, String> {
        let install = async || {
            let environment = Environment::of(host);
            environment.ensure(host, &self.runner().await?.main()).await.map(|()| environment.python())
        };
        self.installed.get_or_init(install).await.clone()
    }

    /// Cells that ask together share one look. An earlier look will not do, since a task may have changed things.
    async fn digest(&self, python: &Path, host: &Host) -> Result<Digest, String> {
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
        let digest = digest.map_err(|error| format!("cannot read the packages of the suite's `python`: {error}"))?;
        digests.insert(python.to_owned(), (began, digest));
        Ok(digest)
    }
}

/// Installs nothing. The engine hashes the suite's own files.
pub async fn fingerprint(
    subject: &Subject,
    install: &RampartInstall,
    rampart: &Rampart,
    ingredients: &mut Ingredients,
) -> Result<(), String> {
    ingredients.add_digest("Gauntlet's RAMPART runner", Runner::digest());
    let environment = match &rampart.python {
        Some(python) => install.digest(python, &subject.host).await?,
        None => Digest::of(runner::REQUIREMENTS),
    };
    ingredients.add_digest("the Python environment", environment);
    if let Some(path) = &rampart.path {
        let unreadable = |error| format!("cannot read the RAMPART suite `{path}`: {error}");
        for (name, file) in Layout::of(&path.full).map_err(unreadable)?.surroundings() {
            ingredients
                .add_digest(format!("{name} beside the tests"), subject.host.files.digest(&file).map_err(unreadable)?);
        }
    }
    Ok(())
}

pub async fn run(subject: &Subject, install: &RampartInstall, suite: &Suite, rampart: &Rampart) -> Outcome {
    pytest::run(subject, install, suite, rampart).await.unwrap_or_else(Outcome::broken)
}

/// A run gives each test's file relative to the suite's folder.
pub fn locate(rampart: &Rampart, findings: &mut [Finding]) {
    let layout = rampart.path.as_ref().and_then(|path| Layout::of(&path.full).ok());
    for origin in findings.iter_mut().filter_map(|finding| finding.location.as_mut()) {
        origin.file =
            layout.as_ref().map_or("builtin:rampart".into(), |layout| display(&layout.root.join(&origin.file)));
    }
}

/// Really tries the Python set-up, for `gauntlet doctor`, and describes what works.
pub async fn check(host: &Host) -> Result<String, String> {
    let shared = RampartInstall::default();
    let mut command = runner::python(&shared.builtin_python(host).await?);
    command.arg(shared.runner().await?.main());
    let output = process::output(command, runner::START_TIMEOUT).await.map_err(|cause| {
        format!("RAMPART is damaged: remove the cache's `runners` folder to install it again. Its Python {cause}")
    })?;
    Ok(output.lines().last().unwrap_or_default().to_owned())
}
