//! RAMPART suites: real pytest on the host, with verdicts computed from RAMPART's results and the bridge's records.
//!
//! pytest's exit code, its JUnit file and RAMPART's own report can each show a pass for an unsafe agent, so none of
//! them is read. A plugin in `python/` reports each trial as it begins and ends.

mod error;
mod interpreter;
mod layout;
mod pytest;
mod runner;
mod shared;
mod trials;

use std::sync::Arc;

pub use error::RampartError;
pub use shared::RampartInstall;

use layout::SuiteLayout;
use runner::RunnerFiles;

use super::process;
use crate::{
    agent::Subject,
    backend::Host,
    cache::Ingredients,
    diagnostic::source::display,
    digest::Digest,
    model::{Rampart, Suite},
    record::{Finding, Outcome},
    trial::EarlyFailures,
};

/// Installs nothing. The engine hashes the suite's own files.
pub async fn fingerprint(
    subject: &Subject,
    install: &RampartInstall,
    rampart: &Rampart,
    ingredients: &mut Ingredients,
) -> Result<(), RampartError> {
    ingredients.add_digest("Gauntlet's RAMPART runner", RunnerFiles::digest());
    let environment = match &rampart.python {
        Some(python) => install.digest(python, &subject.host).await?,
        None => Digest::of(runner::PACKAGE.requirements),
    };
    ingredients.add_digest("the Python environment", environment);
    if let Some(path) = &rampart.path {
        let unreadable = |error| RampartError::Unreadable { path: path.to_string(), error };
        for (name, file) in SuiteLayout::of(&path.full).map_err(unreadable)?.surroundings() {
            ingredients
                .add_digest(format!("{name} beside the tests"), subject.host.files.digest(&file).map_err(unreadable)?);
        }
    }
    Ok(())
}

pub async fn run(
    subject: &Subject,
    install: &RampartInstall,
    suite: Suite,
    rampart: &Rampart,
    early: Arc<EarlyFailures<'_>>,
) -> Outcome {
    pytest::run(subject, install, &suite, rampart, &early)
        .await
        .unwrap_or_else(|error| Outcome::broken(error.to_string()))
}

/// The files beside the suite's own that pytest may load.
pub fn surroundings(rampart: &Rampart) -> Vec<std::path::PathBuf> {
    let Some((path, layout)) = rampart.path.as_ref().and_then(|it| Some((&it.full, SuiteLayout::of(&it.full).ok()?)))
    else {
        return Vec::new();
    };
    let root = if layout.path == layout.root { path.clone() } else { path.with_file_name("") };
    layout.surroundings().into_iter().map(|(name, _)| root.join(name)).collect()
}

/// A run gives each test's file relative to the suite's folder.
pub fn locate(rampart: &Rampart, findings: &mut [Finding]) {
    let layout = rampart.path.as_ref().and_then(|path| SuiteLayout::of(&path.full).ok());
    for origin in findings.iter_mut().filter_map(|finding| finding.location.as_mut()) {
        origin.file =
            layout.as_ref().map_or("builtin:rampart".into(), |layout| display(&layout.root.join(&origin.file)));
    }
}

/// Really tries the Python set-up, for `gauntlet doctor`, and describes what works.
pub async fn check(host: &Host) -> Result<String, RampartError> {
    let shared = RampartInstall::default();
    let mut command = super::pinned::python(&shared.builtin_python(host).await?);
    command.arg(shared.runner().await?.main());
    let output = process::output(command, runner::START_TIMEOUT).await.map_err(RampartError::Damaged)?;
    Ok(output.lines().last().unwrap_or_default().to_owned())
}
