//! The pinned RAMPART environment, installed on first use.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::process::Command;

use super::{
    error::{MINOR_VERSIONS, RampartInstallError},
    runner::{self, REQUIREMENTS},
};
use crate::{
    backend::{Host, uv},
    digest::Digest,
    disk,
    record::Notice,
    suite::process,
};

const STEP_TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub struct PinnedEnvironment {
    dir: PathBuf,
}

impl PinnedEnvironment {
    /// Each set of pins has a folder of its own, so versions of Gauntlet can share a cache.
    pub fn of(host: &Host) -> Self {
        let chosen = env::var_os("GAUNTLET_RUNNERS_DIR").and_then(|dir| std::path::absolute(dir).ok());
        let runners = chosen.unwrap_or_else(|| host.cache_dir.join("runners"));
        Self { dir: runners.join(format!("rampart-{}", Digest::of(REQUIREMENTS).short())) }
    }

    pub fn python(&self) -> PathBuf {
        self.dir.join("bin/python")
    }

    /// The mark is written last. The interpreter is a link, whose target an upgrade of the system can remove.
    pub fn is_installed(&self) -> bool {
        self.mark().exists() && self.python().exists()
    }

    fn mark(&self) -> PathBuf {
        self.dir.join(".complete")
    }

    /// Installs it unless that has been done. `main` is the runner, which must start before the result is trusted.
    pub async fn ensure(&self, host: &Host, main: &Path) -> Result<(), RampartInstallError> {
        if self.is_installed() {
            return Ok(());
        }
        if host.offline {
            return Err(RampartInstallError::Offline);
        }
        let _lock = uv::lock(&self.dir, "RAMPART", &host.notify).await?;
        if self.is_installed() {
            return Ok(());
        }
        let installer = Installer::find().await?;
        (host.notify)(Notice::info(format!("installing RAMPART with {} (once; 900 MB)", installer.name())));
        self.empty()?;
        installer.install(self).await?;
        let mut first_start = runner::python(&self.python());
        first_start.arg(main);
        step("the new environment's Python", first_start).await?;
        Ok(fs::write(self.mark(), "")?)
    }

    /// Removes what an interrupted install left, and its mark first in case this is interrupted too.
    fn empty(&self) -> io::Result<()> {
        disk::remove(&self.mark())?;
        disk::remove(&self.dir)
    }
}

enum Installer {
    Uv,
    /// The interpreter whose venv and pip to use.
    Pip(String),
}

impl Installer {
    async fn find() -> Result<Self, RampartInstallError> {
        let works = async |command| process::output(command, STEP_TIMEOUT).await.is_ok();
        let mut uv = uv::command();
        uv.arg("--version");
        if works(uv).await {
            return Ok(Self::Uv);
        }
        let (oldest, too_new) = (MINOR_VERSIONS.start, MINOR_VERSIONS.end);
        let fits = format!("import sys; sys.exit(not (3, {oldest}) <= sys.version_info < (3, {too_new}))");
        let versioned = MINOR_VERSIONS.rev().map(|minor| format!("python3.{minor}"));
        for name in std::iter::once("python3".to_owned()).chain(versioned) {
            let mut python = runner::python(Path::new(&name));
            python.args(["-I", "-c", &fits]);
            if works(python).await {
                return Ok(Self::Pip(name));
            }
        }
        Err(RampartInstallError::NoInstaller)
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Uv => "uv",
            Self::Pip(_) => "pip",
        }
    }

    async fn install(&self, environment: &PinnedEnvironment) -> Result<(), RampartInstallError> {
        let (mut create, mut fill);
        match self {
            Self::Uv => {
                let versions = format!(">=3.{},<3.{}", MINOR_VERSIONS.start, MINOR_VERSIONS.end);
                (create, fill) = (uv::command(), uv::command());
                create.args(["venv", "--no-project", "--python", &versions]);
                fill.args(["pip", "install", "--python"]).arg(environment.python());
            }
            Self::Pip(python) => {
                (create, fill) = (runner::python(Path::new(python)), runner::python(&environment.python()));
                create.args(["-I", "-m", "venv"]);
                fill.args(["-I", "-m", "pip", "install", "--no-compile", "--no-input", "--no-user"]);
            }
        }
        create.arg(&environment.dir);
        step("making a virtual environment", create).await?;
        let requirements = environment.dir.join("requirements.txt");
        fs::write(&requirements, REQUIREMENTS)?;
        fill.args(["--quiet", "--no-deps", "-r"]).arg(requirements);
        step(self.name(), fill).await
    }
}

async fn step(step: &'static str, command: Command) -> Result<(), RampartInstallError> {
    process::output(command, STEP_TIMEOUT).await.map(drop).map_err(|cause| RampartInstallError::Step { step, cause })
}
