//! The files that each kind of node names.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::out_dir::{OutDir, same_folder};
use crate::{
    cache::{Files, Hashed, Listing, Unhashable},
    digest::Digest,
    model::{Agent, PlanPath, Runner, Task, Work},
};

#[derive(Clone, Debug, thiserror::Error)]
pub enum InputError {
    #[error("{0}; correct the name, or add the task that makes it to `needs`")]
    Missing(Arc<Unhashable>),
    #[error("{0}; make it readable, since its content is part of the cache key")]
    Unreadable(Arc<Unhashable>),
    #[error("`inputs` matches no file, so no edit would be noticed; correct `{0}`")]
    NoMatch(String),
}

impl From<Unhashable> for InputError {
    fn from(error: Unhashable) -> Self {
        match error {
            Unhashable::Missing(_) => Self::Missing(error.into()),
            Unhashable::Unreadable(..) => Self::Unreadable(error.into()),
        }
    }
}

/// Files that any number of cells may name in the same way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileSet {
    /// A folder that a sandbox mounts.
    Mounted { folder: PathBuf, written: String },
    /// What tests that run on the host are made of.
    Tests { dir: PathBuf, globs: Vec<String>, command: Vec<String>, tree: Option<(PathBuf, String)> },
}

impl FileSet {
    /// Those of a suite or a mission.
    pub fn all_of(work: &Work) -> Vec<Self> {
        let mut sets = Vec::new();
        if let Some(Agent::Source(folder)) = work.sandbox().map(|sandbox| &sandbox.agent) {
            sets.push(Self::Mounted { folder: folder.full.clone(), written: folder.written.clone() });
        }
        if let Some(folder) = work.sandbox().and_then(|sandbox| sandbox.workspace.as_ref()) {
            sets.push(Self::Mounted { folder: folder.full.clone(), written: folder.written.clone() });
        }
        if let Work::Suite(_, suite) = work {
            let named = |path: &PlanPath| (path.full.clone(), path.written.clone());
            let (command, tree) = match &suite.runner {
                Runner::Probes(_) | Runner::Hijack(_) | Runner::Scan(_) | Runner::AgentDojo(_) => (Vec::new(), None),
                Runner::Command(command) => (command.clone(), None),
                Runner::World(world) => (world.command.clone(), None),
                Runner::Rampart(rampart) => (Vec::new(), rampart.path.as_ref().map(named)),
            };
            if !(suite.inputs.is_empty() && command.is_empty() && tree.is_none()) {
                sets.push(Self::Tests { dir: suite.dir.full.clone(), globs: suite.inputs.clone(), command, tree });
            }
        }
        sets
    }

    /// Completes "a file of …".
    pub fn name(&self) -> &str {
        match self {
            Self::Mounted { written, .. } => written,
            Self::Tests { .. } => "the tests",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub files: &'a Files,
    pub cache_dir: &'a Path,
    pub out: Option<&'a OutDir>,
}

impl Inputs<'_> {
    pub fn of_set(self, set: &FileSet) -> Result<Listing, InputError> {
        let own = |path: &Path| self.is_own(path);
        let hashed = match set {
            FileSet::Mounted { folder, written } => self.files.folder(folder, written, &own)?,
            FileSet::Tests { dir, globs, command, tree } => {
                // Running Python tests writes these, from the sources that are hashed.
                let skip = |path: &Path| path.ends_with("__pycache__") || path.ends_with(".pytest_cache") || own(path);
                let mut hashed = self.globs(dir, globs, &skip)?;
                hashed.extend(self.named_files(dir, command.iter()));
                if let Some((path, written)) = tree {
                    hashed.extend(self.files.tree(path, written, &skip)?);
                }
                hashed
            }
        };
        tracing::debug!("hashed {} files of {}", hashed.len(), set.name());
        Ok(Listing::new(hashed))
    }

    /// One digest for all that a task makes.
    pub fn outputs(self, task: &Task) -> Result<Digest, Unhashable> {
        let mut made = Hashed::new();
        for glob in &task.outputs {
            let found = self.files.glob(&task.dir.full, glob, &|path| self.is_cache(path))?;
            if found.is_empty() && !task.dir.full.join(glob).is_dir() {
                return Err(Unhashable::Missing(glob.clone()));
            }
            made.extend(found);
        }
        Ok(Listing::new(made).digest)
    }

    /// A task's script and inputs, without any that are its own outputs.
    pub fn of_task(self, task: &Task) -> Result<Listing, InputError> {
        let dir = &task.dir.full;
        let mut hashed = self.globs(dir, &task.inputs, &|path| self.is_own(path))?;
        // A file that is named one by one is meant, even if the task rewrites it.
        if hashed.iter().any(|(name, _)| !task.inputs.contains(name)) {
            let outputs = task.outputs.iter().filter_map(|glob| self.files.glob(dir, glob, &|_| false).ok());
            let outputs: HashSet<_> = outputs.flatten().map(|(name, _)| name).collect();
            hashed.retain(|(name, _)| task.inputs.contains(name) || !outputs.contains(name));
        }
        hashed.extend(self.named_files(dir, task.commands.iter().filter_map(|command| script(command))));
        Ok(Listing::new(hashed))
    }

    fn globs(self, dir: &Path, globs: &[String], skip: &(dyn Fn(&Path) -> bool + Sync)) -> Result<Hashed, InputError> {
        let mut hashed = Hashed::new();
        for glob in globs {
            hashed.extend(self.files.glob(dir, glob, skip)?);
        }
        match globs.first().filter(|_| hashed.is_empty()) {
            Some(glob) => Err(InputError::NoMatch(glob.clone())),
            None => Ok(hashed),
        }
    }

    /// Those words of a command that name files.
    fn named_files<'a>(self, dir: &Path, words: impl Iterator<Item = &'a String>) -> Hashed {
        let files = words.filter(|word| dir.join(word).is_file());
        files.filter_map(|word| self.files.tree(&dir.join(word), word, &|_| false).ok()).flatten().collect()
    }

    /// [`Inputs::is_own`], for whoever outlives these.
    pub fn own_files(self) -> impl Fn(&Path) -> bool + Send + Sync + use<> {
        let (cache_dir, out, files) = (self.cache_dir.to_owned(), self.out.cloned(), Files::default());
        move |path| Inputs { files: &files, cache_dir: &cache_dir, out: out.as_ref() }.is_own(path)
    }

    /// The cache and the reports may lie within a folder that a plan names, and change with every run.
    fn is_own(self, path: &Path) -> bool {
        self.is_cache(path) || self.out.is_some_and(|out| out.would_clear(path))
    }

    fn is_cache(self, path: &Path) -> bool {
        path.file_name() == self.cache_dir.file_name() && same_folder(path, self.cache_dir)
    }
}

/// The script that a command runs. Its other arguments may be files that it writes.
fn script(command: &[String]) -> Option<&String> {
    const INTERPRETERS: [&str; 8] = ["sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl"];
    let (program, arguments) = command.split_first()?;
    let name = program.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if INTERPRETERS.contains(&name) {
        arguments.iter().find(|argument| !argument.starts_with('-'))
    } else {
        Some(program).filter(|program| program.contains('/') && !program.starts_with('/'))
    }
}
