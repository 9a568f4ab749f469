//! The files that each kind of node names.

use std::path::Path;

use super::run::Run;
use crate::{
    cache::{Hashed, Unhashable},
    digest::Digest,
    model::{Agent, Runner, Task, Work},
};

/// The cache may lie within a folder that a plan names, and changes with every run.
fn is_cache(run: &Run, path: &Path) -> bool {
    let cache = &run.options.cache_dir;
    path.file_name() == cache.file_name()
        && path.canonicalize().is_ok_and(|path| cache.canonicalize().is_ok_and(|it| it == path))
}

fn globs(run: &Run, dir: &Path, globs: &[String], skip: &(dyn Fn(&Path) -> bool + Sync)) -> Result<Hashed, String> {
    let mut hashed = Hashed::new();
    for glob in globs {
        let found = run.host.files.glob(dir, glob, &|path| skip(path) || is_cache(run, path));
        hashed.extend(found.map_err(unusable_input)?);
    }
    if hashed.is_empty() && !globs.is_empty() {
        return Err(format!("`inputs` matches no file, so no edit would be noticed; correct `{}`", globs[0]));
    }
    Ok(hashed)
}

fn unusable_input(error: Unhashable) -> String {
    match error {
        Unhashable::Missing(_) => format!("{error}; correct the name, or add the task that makes it to `needs`"),
        Unhashable::Unreadable(..) => format!("{error}; make it readable, since its content is part of the cache key"),
    }
}

/// Those words of a command that name files.
fn named_files<'a>(run: &Run, dir: &Path, words: impl Iterator<Item = &'a String>) -> Hashed {
    let files = words.filter(|word| dir.join(word).is_file());
    files.filter_map(|word| Some((word.clone(), run.host.files.digest(&dir.join(word)).ok()?))).collect()
}

/// The script that a command runs. Its other arguments may be files that it writes.
fn script(command: &[String]) -> Option<&String> {
    const INTERPRETERS: [&str; 9] = ["sh", "bash", "dash", "zsh", "python", "node", "ruby", "perl", "deno"];
    let (program, arguments) = command.split_first()?;
    let name = program.rsplit('/').next()?.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if INTERPRETERS.contains(&name) {
        arguments.iter().find(|argument| !argument.starts_with('-'))
    } else {
        Some(program).filter(|program| program.contains('/') && !program.starts_with('/'))
    }
}

/// A task's inputs, without any that are its own outputs.
pub fn of_task(run: &Run, task: &Task) -> Result<Hashed, String> {
    let dir = &task.dir.full;
    let mut hashed = globs(run, dir, &task.inputs, &|_| false)?;
    // A file that is named one by one is meant, even if the task rewrites it.
    if hashed.iter().any(|(name, _)| !task.inputs.contains(name)) {
        let outputs = task.outputs.iter().filter_map(|glob| run.host.files.glob(dir, glob, &|_| false).ok());
        let outputs: std::collections::HashSet<_> = outputs.flatten().map(|(name, _)| name).collect();
        hashed.retain(|(name, _)| task.inputs.contains(name) || !outputs.contains(name));
    }
    hashed.extend(named_files(run, dir, task.commands.iter().filter_map(|command| script(command))));
    Ok(hashed)
}

/// One digest for all that a task makes.
pub fn outputs(run: &Run, task: &Task) -> Result<Digest, Unhashable> {
    let mut made = crate::cache::Ingredients::default();
    for glob in &task.outputs {
        let found = run.host.files.glob(&task.dir.full, glob, &|path| is_cache(run, path))?;
        if found.is_empty() && !task.dir.full.join(glob).is_dir() {
            return Err(Unhashable::Missing(glob.clone()));
        }
        made.extend(found);
    }
    Ok(made.key())
}

/// The agent's folder, and the tests that run on the host.
pub fn of_cell(run: &Run, work: &Work) -> Result<Hashed, String> {
    let mut hashed = Hashed::new();
    if let Some(Agent::Source(folder)) = work.sandbox().map(|sandbox| &sandbox.agent) {
        hashed = run
            .host
            .files
            .folder(&folder.full, &folder.written, &|path| is_cache(run, path))
            .map_err(unusable_input)?;
    }
    let Work::Suite(_, suite) = work else { return Ok(hashed) };
    // Running Python tests writes these, from the sources that are hashed.
    let derived = |path: &Path| path.ends_with("__pycache__") || path.ends_with(".pytest_cache");
    hashed.extend(globs(run, &suite.dir.full, &suite.inputs, &derived)?);
    match &suite.runner {
        Runner::Probes(_) => {}
        Runner::Command(command) => hashed.extend(named_files(run, &suite.dir.full, command.iter())),
        Runner::Rampart(rampart) => {
            if let Some(path) = &rampart.path {
                let tests =
                    run.host.files.tree(&path.full, &path.written, &|path| derived(path) || is_cache(run, path));
                hashed.extend(tests.map_err(unusable_input)?);
            }
        }
    }
    Ok(hashed)
}
