//! The Python files that the binary carries, and the packages that they need.

use std::{fs, io, path::PathBuf, time::Duration};

use tempfile::TempDir;

use crate::{
    digest::Digest,
    suite::{pinned::PinnedPackage, process},
};

pub static PACKAGE: PinnedPackage = PinnedPackage {
    name: "RAMPART",
    requirements: include_str!("python/requirements.txt"),
    size: "900 MB",
    alternative: ", or name a Python that has it with `python \"…\"` in the suite",
};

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
