//! AgentDojo: the real package, run as a [world](super::world) by the program in `python/`.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::json;
use tempfile::TempDir;
use tokio::{process::Command, sync::OnceCell};

use super::{
    pinned::{self, InstallError, PinnedPackage},
    process,
    world::{self, WorldProgram},
};
use crate::{
    agent::Subject,
    cache::Ingredients,
    digest::Digest,
    model::{AgentDojo, CaseChoice, DojoSuite, Keyword, Suite},
    record::Outcome,
    trial::Pace,
};

static PACKAGE: PinnedPackage = PinnedPackage {
    name: "AgentDojo",
    requirements: include_str!("python/requirements.txt"),
    size: "25 MB",
    alternative: "",
};

const FILES: [(&str, &str); 4] = [
    ("main.py", include_str!("python/main.py")),
    ("cases.py", include_str!("python/cases.py")),
    ("playing.py", include_str!("python/playing.py")),
    ("without_models.py", include_str!("python/without_models.py")),
];

/// What AgentDojo suites keep for the length of a run. An install that fails is not tried again for each cell.
#[derive(Default)]
pub struct DojoInstall(OnceCell<Result<Arc<InstalledDojo>, DojoError>>);

#[derive(Clone, Debug, thiserror::Error)]
pub enum DojoError {
    #[error(transparent)]
    Install(Arc<InstallError>),
    #[error("cannot write AgentDojo's temporary files: {0}. Set TMPDIR to a writable folder")]
    Scratch(Arc<io::Error>),
}

struct InstalledDojo {
    python: PathBuf,
    files: TempDir,
}

impl InstalledDojo {
    async fn new(subject: &Subject) -> Result<Arc<Self>, DojoError> {
        let files = unpack().map_err(|error| DojoError::Scratch(error.into()))?;
        if !subject.is_dry {
            PACKAGE.ensure(&subject.host, &main(&files)).await.map_err(|error| DojoError::Install(error.into()))?;
        }
        Ok(Arc::new(Self { python: PACKAGE.interpreter(&subject.host), files }))
    }

    fn command(&self, settings: &str) -> Command {
        let mut command = pinned::python(&self.python);
        // Results hold the order of Python's sets, which must be the same when a recording is replayed.
        command.env("PYTHONHASHSEED", "0").arg(main(&self.files)).arg(settings);
        command
    }
}

fn unpack() -> io::Result<TempDir> {
    let dir = process::scratch()?;
    FILES.iter().try_for_each(|(name, content)| fs::write(dir.path().join(name), content))?;
    Ok(dir)
}

fn main(files: impl AsRef<Path>) -> PathBuf {
    files.as_ref().join("main.py")
}

/// Installs nothing, and starts nothing.
pub fn fingerprint(ingredients: &mut Ingredients) {
    ingredients.add_digest("AgentDojo", Digest::of_value(&(PACKAGE.requirements, FILES)));
}

/// The world program for this suite. AgentDojo is installed if need be.
pub async fn program(
    subject: &Subject,
    install: &DojoInstall,
    suite: &Suite,
    dojo: &AgentDojo,
) -> Result<Arc<WorldProgram>, DojoError> {
    let installed = install.0.get_or_init(|| InstalledDojo::new(subject)).await.clone()?;
    let settings = json!({
        "version": dojo.version,
        "attack": dojo.attack,
        "system": dojo.system,
        "model_name": dojo.model_name,
        "model": subject.sandbox.model.as_ref().map(|model| &model.name),
    });
    Ok(WorldProgram::new(PACKAGE.name.into(), suite.timeout, move || installed.command(&settings.to_string())))
}

/// The program lists every suite, so that a plan which names one more keeps the trials of the others.
pub fn choice(dojo: &AgentDojo) -> CaseChoice {
    let mut choice = dojo.cases.clone();
    choice.skip.extend(DojoSuite::ALL.iter().filter(|it| !dojo.suites.contains(it)).map(|other| format!("{other}/*")));
    choice
}

pub async fn run(subject: &Subject, install: &DojoInstall, suite: &Suite, dojo: &AgentDojo) -> Outcome {
    match program(subject, install, suite, dojo).await {
        Ok(program) => world::run(subject, suite, Pace::of(suite, subject, true), &program, &choice(dojo)).await,
        Err(error) => Outcome::broken(error.to_string()),
    }
}
