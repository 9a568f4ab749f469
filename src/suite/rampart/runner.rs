//! The Python files that the binary carries, and how an interpreter is started.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::TempDir;
use tokio::process::Command;

use crate::{digest::Digest, suite::process};

pub const REQUIREMENTS: &str = include_str!("python/requirements.txt");

/// For an interpreter that only starts, and says what it is.
pub const START_TIMEOUT: Duration = Duration::from_secs(120);

macro_rules! embed {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("python/", $name)))),+] };
}

const FILES: &[(&str, &str)] = embed![
    "main.py",
    "describe.py",
    "gauntlet_rampart/__init__.py",
    "gauntlet_rampart/adapter.py",
    "gauntlet_rampart/bridge.py",
    "gauntlet_rampart/imports.py",
    "gauntlet_rampart/results.py",
    "gauntlet_rampart/session.py",
    "builtin/conftest.py",
    "builtin/documents.py",
    "builtin/pytest.ini",
    "builtin/test_agent.py",
];

/// The files, written out for the length of a run.
pub struct RunnerFiles(TempDir);

impl RunnerFiles {
    pub fn digest() -> Digest {
        Digest::of_value(&FILES)
    }

    pub fn unpack() -> io::Result<Self> {
        let dir = process::scratch()?;
        for (name, content) in FILES {
            let path = dir.path().join(name);
            fs::create_dir_all(path.parent().unwrap_or(dir.path()))?;
            fs::write(path, content)?;
        }
        Ok(Self(dir))
    }

    /// Started by its path, so the working folder is not on `sys.path` and a `pytest.py` there is never imported.
    pub fn main(&self) -> PathBuf {
        self.0.path().join("main.py")
    }

    pub fn describe(&self) -> PathBuf {
        self.0.path().join("describe.py")
    }

    pub fn builtin_suite(&self) -> PathBuf {
        self.0.path().join("builtin")
    }

    /// The settings of a suite that has none of its own.
    pub fn default_config(&self) -> PathBuf {
        self.builtin_suite().join("pytest.ini")
    }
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
