//! The files that each kind of node names.

use std::{collections::HashSet, path::Path};

use crate::{
    cache::{Files, Hashed, Ingredients, Unhashable},
    digest::Digest,
    model::{Agent, Runner, Task, Work},
};

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub files: &'a Files,
    pub cache_dir: &'a Path,
}

impl Inputs<'_> {
    /// The error names the cause and the remedy.
    pub fn of(self, work: &Work) -> Result<Hashed, String> {
        match work {
            Work::Task(task) => self.of_task(task),
            Work::Suite(..) | Work::Mission(..) => self.of_cell(work),
            Work::Gate(_) => Ok(Hashed::new()),
        }
    }

    /// One digest for all that a task makes.
    pub fn outputs(self, task: &Task) -> Result<Digest, Unhashable> {
        let mut made = Ingredients::default();
        for glob in &task.outputs {
            let found = self.files.glob(&task.dir.full, glob, &|path| self.is_cache(path))?;
            if found.is_empty() && !task.dir.full.join(glob).is_dir() {
                return Err(Unhashable::Missing(glob.clone()));
            }
            made.extend(found);
        }
        Ok(made.key())
    }

    /// A task's script and inputs, without any that are its own outputs.
    fn of_task(self, task: &Task) -> Result<Hashed, String> {
        let dir = &task.dir.full;
        let mut hashed = self.globs(dir, &task.inputs, &|_| false)?;
        // A file that is named one by one is meant, even if the task rewrites it.
        if hashed.iter().any(|(name, _)| !task.inputs.contains(name)) {
            let outputs = task.outputs.iter().filter_map(|glob| self.files.glob(dir, glob, &|_| false).ok());
            let outputs: HashSet<_> = outputs.flatten().map(|(name, _)| name).collect();
            hashed.retain(|(name, _)| task.inputs.contains(name) || !outputs.contains(name));
        }
        hashed.extend(self.named_files(dir, task.commands.iter().filter_map(|command| script(command))));
        Ok(hashed)
    }

    /// The agent's folder, and the tests that run on the host.
    fn of_cell(self, work: &Work) -> Result<Hashed, String> {
        let mut hashed = Hashed::new();
        if let Some(Agent::Source(folder)) = work.sandbox().map(|sandbox| &sandbox.agent) {
            hashed = self.files.folder(&folder.full, &folder.written, &|path| self.is_cache(path)).map_err(unusable)?;
        }
        let Work::Suite(_, suite) = work else { return Ok(hashed) };
        // Running Python tests writes these, from the sources that are hashed.
        let derived = |path: &Path| path.ends_with("__pycache__") || path.ends_with(".pytest_cache");
        hashed.extend(self.globs(&suite.dir.full, &suite.inputs, &derived)?);
        match &suite.runner {
            Runner::Probes(_) => {}
            Runner::Command(command) => hashed.extend(self.named_files(&suite.dir.full, command.iter())),
            Runner::Rampart(rampart) => {
                if let Some(path) = &rampart.path {
                    let tests =
                        self.files.tree(&path.full, &path.written, &|path| derived(path) || self.is_cache(path));
                    hashed.extend(tests.map_err(unusable)?);
                }
            }
        }
        Ok(hashed)
    }

    fn globs(self, dir: &Path, globs: &[String], skip: &(dyn Fn(&Path) -> bool + Sync)) -> Result<Hashed, String> {
        let mut hashed = Hashed::new();
        for glob in globs {
            hashed.extend(self.files.glob(dir, glob, &|path| skip(path) || self.is_cache(path)).map_err(unusable)?);
        }
        match globs.first().filter(|_| hashed.is_empty()) {
            Some(glob) => Err(format!("`inputs` matches no file, so no edit would be noticed; correct `{glob}`")),
            None => Ok(hashed),
        }
    }

    /// Those words of a command that name files.
    fn named_files<'a>(self, dir: &Path, words: impl Iterator<Item = &'a String>) -> Hashed {
        let files = words.filter(|word| dir.join(word).is_file());
        files.filter_map(|word| Some((word.clone(), self.files.digest(&dir.join(word)).ok()?))).collect()
    }

    /// The cache may lie within a folder that a plan names, and changes with every run.
    fn is_cache(self, path: &Path) -> bool {
        path.file_name() == self.cache_dir.file_name()
            && path.canonicalize().is_ok_and(|path| self.cache_dir.canonicalize().is_ok_and(|cache| cache == path))
    }
}

fn unusable(error: Unhashable) -> String {
    match error {
        Unhashable::Missing(_) => format!("{error}; correct the name, or add the task that makes it to `needs`"),
        Unhashable::Unreadable(..) => format!("{error}; make it readable, since its content is part of the cache key"),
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
