//! A Python that the plan names, and the fingerprint of all that it can import.

use std::{
    io,
    path::{Path, PathBuf},
};

use rayon::prelude::*;
use serde::Deserialize;
use walkdir::WalkDir;

use super::{
    error::RampartError,
    runner::{self, RunnerFiles},
};
use crate::{
    cache::Files,
    digest::{Digest, Hasher},
    suite::{pinned, process},
};

#[derive(Debug, Deserialize)]
pub struct Interpreter {
    /// What the name led to, past any shim.
    pub executable: PathBuf,
    pub version: String,
    /// Folders of installed packages.
    packages: Vec<PathBuf>,
    /// Other folders to import from, such as a project that is installed as editable.
    sources: Vec<PathBuf>,
}

impl Interpreter {
    pub async fn ask(python: &Path, runner: &RunnerFiles) -> Result<Self, RampartError> {
        let mut command = pinned::python(python);
        command.arg(runner.describe());
        let name = || python.file_name().unwrap_or_default().display().to_string();
        let output = process::output(command, runner::START_TIMEOUT).await;
        let output = output.map_err(|cause| RampartError::Unfit { name: name(), cause })?;
        output
            .lines()
            .rev()
            .find_map(|line| serde_json::from_str(line).ok())
            .ok_or_else(|| RampartError::NotPython(name()))
    }

    /// The modules outside its packages. The other files of a project, such as reports, change all the time.
    pub fn source_files(&self) -> Vec<PathBuf> {
        // A source that is itself a file is an archive of modules.
        let is_module = |file: &PathBuf| {
            file.extension().is_some_and(|ending| ending == "py" || ending == "so") || self.sources.contains(file)
        };
        let is_foreign = |dir: &Path| {
            dir.file_name().is_some_and(|name| name == "node_modules" || name.as_encoded_bytes().starts_with(b"."))
                || dir.join("pyvenv.cfg").exists()
        };
        self.sources.iter().flat_map(|root| files_under(root, is_foreign)).filter(is_module).collect()
    }

    /// The digest of the content of its packages and sources. That is a gigabyte, most of which `memory` knows already.
    pub fn digest(&self, memory: &Files) -> io::Result<Digest> {
        let mut files: Vec<_> = self.packages.iter().flat_map(|root| files_under(root, |_| false)).collect();
        files.extend(self.source_files());

        let contents: Vec<_> = files.par_iter().map(|file| memory.digest(file)).collect::<io::Result<_>>()?;
        let mut hasher = Hasher::default();
        for (file, content) in files.iter().zip(contents) {
            let mut roots = self.packages.iter().chain(&self.sources);
            let name = roots.find_map(|root| file.strip_prefix(root).ok()).unwrap_or(file);
            hasher.update([name.as_os_str().as_encoded_bytes(), b"\0", &content.0].concat());
        }
        Ok(hasher.finish())
    }
}

/// In a fixed order, without bytecode and the folders that `skip` names.
fn files_under(root: &Path, skip: impl Fn(&Path) -> bool) -> impl Iterator<Item = PathBuf> {
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    walk.filter_entry(move |entry| {
        entry.depth() == 0 || !entry.file_type().is_dir() || !(entry.file_name() == "__pycache__" || skip(entry.path()))
    })
    .flatten()
    .filter(|entry| entry.file_type().is_file())
    .map(walkdir::DirEntry::into_path)
}
