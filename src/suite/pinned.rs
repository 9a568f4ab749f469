//! Python packages that Gauntlet pins, and installs on first use.

use std::{
    env, fs, io,
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::process::Command;

use super::process::{self, ProgramFailure};
use crate::{
    backend::{Host, uv},
    digest::Digest,
    disk,
    record::Notice,
};

/// The interpreters for which every pinned package has a wheel.
const MINOR_VERSIONS: Range<u8> = 11..14;

const STEP_TIMEOUT: Duration = Duration::from_secs(30 * 60);

#[derive(Debug)]
pub struct PinnedPackage {
    pub name: &'static str,
    /// It and all that it needs.
    pub requirements: &'static str,
    /// On disk, in words.
    pub size: &'static str,
    /// A way to do without the install. It ends a sentence of advice.
    pub alternative: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(
        "{} is not installed yet, and --offline forbids fetching it: run once without --offline{}",
        .0.name, .0.alternative
    )]
    Offline(&'static PinnedPackage),
    #[error("cannot install {}: {}. Set GAUNTLET_RUNNERS_DIR to a writable folder with {} free", .0.name, .1, .0.size)]
    Unwritable(&'static PinnedPackage, io::Error),
    #[error(
        "cannot install {}: PATH has neither uv nor a Python from 3.{} to 3.{}. Install one of them",
        .0.name, MINOR_VERSIONS.start, MINOR_VERSIONS.end - 1
    )]
    NoInstaller(&'static PinnedPackage),
    #[error(
        "cannot install {}. Check that PyPI or your index can be reached{}. The step that failed: {step} {cause}",
        .package.name, .package.alternative
    )]
    Step { package: &'static PinnedPackage, step: &'static str, cause: ProgramFailure },
}

impl PinnedPackage {
    /// The interpreter that has it, installed if need be. The script `main` must start before an install is trusted.
    pub async fn ensure(&'static self, host: &Host, main: &Path) -> Result<PathBuf, InstallError> {
        let dir = self.dir(host);
        let (interpreter, mark, requirements) =
            (self.interpreter(host), dir.join(".complete"), dir.join("requirements.txt"));
        // The mark is written last. The interpreter is a link, whose target an upgrade of the system can remove.
        let is_installed = || mark.exists() && interpreter.exists();
        if is_installed() {
            return Ok(interpreter);
        }
        if host.offline {
            return Err(InstallError::Offline(self));
        }
        let unwritable = |error| InstallError::Unwritable(self, error);
        let _lock = uv::lock(&dir, self.name, &host.notify).await.map_err(unwritable)?;
        if is_installed() {
            return Ok(interpreter);
        }
        let installer = Installer::find().await.ok_or(InstallError::NoInstaller(self))?;
        (host.notify)(Notice::info(format!(
            "installing {} with {} (once; {})",
            self.name,
            installer.name(),
            self.size
        )));
        // An interrupted install may have left something. Its mark goes first, in case this is interrupted too.
        disk::remove(&mark).and_then(|()| disk::remove(&dir)).map_err(unwritable)?;
        self.step("making a virtual environment", installer.create(), &dir).await?;
        fs::write(&requirements, self.requirements).map_err(unwritable)?;
        self.step(installer.name(), installer.fill(&interpreter), &requirements).await?;
        self.step("the new environment's Python", python(&interpreter), main).await?;
        fs::write(&mark, "").map_err(unwritable)?;
        Ok(interpreter)
    }

    /// Where its Python is, or will be.
    pub fn interpreter(&self, host: &Host) -> PathBuf {
        self.dir(host).join("bin/python")
    }

    /// Each set of pins has a folder of its own, so versions of Gauntlet can share a cache.
    fn dir(&self, host: &Host) -> PathBuf {
        let chosen = env::var_os("GAUNTLET_RUNNERS_DIR").and_then(|dir| std::path::absolute(dir).ok());
        let runners = chosen.unwrap_or_else(|| host.cache_dir.join("runners"));
        runners.join(format!("{}-{}", self.name.to_lowercase(), Digest::of(self.requirements).short()))
    }

    async fn step(&'static self, step: &'static str, mut command: Command, path: &Path) -> Result<(), InstallError> {
        command.arg(path);
        let ran = process::output(command, STEP_TIMEOUT).await;
        ran.map(drop).map_err(|cause| InstallError::Step { package: self, step, cause })
    }
}

enum Installer {
    Uv,
    /// The interpreter whose venv and pip to use.
    Pip(String),
}

impl Installer {
    async fn find() -> Option<Self> {
        let works = async |command| process::output(command, STEP_TIMEOUT).await.is_ok();
        if works(with_arguments(uv::command(), &["--version"])).await {
            return Some(Self::Uv);
        }
        let (oldest, too_new) = (MINOR_VERSIONS.start, MINOR_VERSIONS.end);
        let fits = format!("import sys; sys.exit(not (3, {oldest}) <= sys.version_info < (3, {too_new}))");
        let versioned = MINOR_VERSIONS.rev().map(|minor| format!("python3.{minor}"));
        for name in std::iter::once("python3".to_owned()).chain(versioned) {
            if works(with_arguments(python(Path::new(&name)), &["-I", "-c", &fits])).await {
                return Some(Self::Pip(name));
            }
        }
        None
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Uv => "uv",
            Self::Pip(_) => "pip",
        }
    }

    /// Makes a virtual environment, in the folder that is added as its last argument.
    fn create(&self) -> Command {
        let versions = format!(">=3.{},<3.{}", MINOR_VERSIONS.start, MINOR_VERSIONS.end);
        match self {
            Self::Uv => with_arguments(uv::command(), &["venv", "--no-project", "--python", &versions]),
            Self::Pip(name) => with_arguments(python(Path::new(name)), &["-I", "-m", "venv"]),
        }
    }

    /// Installs the requirements in the file that is added as its last argument.
    fn fill(&self, interpreter: &Path) -> Command {
        let mut command;
        match self {
            Self::Uv => {
                command = uv::command();
                command.args(["pip", "install", "--python"]).arg(interpreter);
            }
            Self::Pip(_) => {
                command = python(interpreter);
                command.args(["-I", "-m", "pip", "install", "--no-compile", "--no-input", "--no-user"]);
            }
        }
        with_arguments(command, &["--quiet", "--no-deps", "-r"])
    }
}

fn with_arguments(mut command: Command, arguments: &[&str]) -> Command {
    command.args(arguments);
    command
}

/// An interpreter without the host's Python and pytest variables, which could change a verdict and are in no key.
pub fn python(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        if ["PYTHON", "PYTEST_"].iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command.env("PYTHONUTF8", "1").env("PYTHONUNBUFFERED", "1");
    command
}
