//! Checking and running a task.

use std::{sync::Arc, time::Instant};

use jiff::Timestamp;

use super::{
    inputs::InputError,
    run::{Done, Miss, Run, Stamp},
};
use crate::{
    cache::{CacheEntry, Ingredients, LastRun, Listing, Unhashable},
    digest::Digest,
    model::{Node, Task, Work},
    record::Status,
    redact::Text,
    suite::process,
};

pub enum AssessedTask {
    UpToDate(Made),
    Unreadable(InputError),
    Stale(Ingredients, Miss),
}

#[derive(thiserror::Error, Debug)]
enum TaskFailure {
    #[error("cannot start `{program}`: {error}; check that it is installed and may be run")]
    CannotStart { program: String, error: std::io::Error },
    #[error("`{program}` {}", finished.explain())]
    Ended { program: String, finished: process::Finished },
    #[error("it ran, but of its outputs {0}; correct `outputs` or the command")]
    Outputs(Unhashable),
}

impl TaskFailure {
    fn status(&self) -> Status {
        match self {
            Self::CannotStart { .. } => Status::Error,
            Self::Ended { finished, .. } if finished.status.is_none() => Status::Error,
            Self::Ended { .. } | Self::Outputs(_) => Status::Fail,
        }
    }
}

fn parts(run: &Run, index: usize) -> (&Node, &Task) {
    let node = &run.graph.nodes[index];
    let Work::Task(task) = &node.work else { unreachable!("only tasks are sent here") };
    (node, task)
}

fn with_files(mut ingredients: Ingredients, task: &Task, files: Listing) -> Ingredients {
    ingredients.add_digest("its definition", Digest::of_value(task));
    ingredients.add_files("its inputs", &files.into());
    ingredients
}

/// Reads files, so it belongs on rayon.
pub fn assess(run: &Run, index: usize, basis: Ingredients) -> AssessedTask {
    let (node, task) = parts(run, index);
    let ingredients = match run.inputs().of_task(task) {
        Ok(files) => with_files(basis, task, files),
        Err(why) => return AssessedTask::Unreadable(why),
    };
    let key = ingredients.key();
    let journalled = || run.memos.last_runs().get(&node.id).filter(|last| last.key == key)?.made();
    let stored = || run.store.get(key).and_then(|entry| Some((entry.outputs()?, entry.created())));
    let reuse = |made: Option<(Digest, Timestamp)>| match made {
        _ if run.options.force => Err(Miss::FORCED),
        _ if task.inputs.is_empty() => Err(Miss::Because("it has no `inputs`, so it always runs")),
        None => Err(Miss::Unknown),
        Some((_, at)) if CacheEntry::expired(at, node.max_age) => Err(Miss::EXPIRED),
        Some((outputs, at)) if run.inputs().outputs(task).is_ok_and(|now| now == outputs) => Ok((outputs, at)),
        Some(_) => Err(Miss::Because("its outputs are missing or changed")),
    };
    match reuse(journalled()).or_else(|miss| stored().map_or(Err(miss), |made| reuse(Some(made)))) {
        Ok((outputs, at)) => AssessedTask::UpToDate(Made { key, outputs, at: Some(at) }),
        Err(miss) => AssessedTask::Stale(ingredients, miss),
    }
}

/// What a task that succeeded made.
#[derive(Clone, Copy)]
pub struct Made {
    pub key: Digest,
    outputs: Digest,
    /// When, if a later run may reuse the result.
    at: Option<Timestamp>,
}

impl Made {
    pub fn stamp(&self) -> Stamp {
        let whole = Digest::of([self.key.0, self.outputs.0].as_flattened());
        Stamp { whole, footing: whole }
    }

    pub fn done(self, run: &Run, node: &Node, cached: bool) -> Done {
        let mut done = run.done(node, Status::Pass);
        (done.report.key, done.report.cached, done.stamp) = (Some(self.key), cached, self.stamp());
        done.last_run = Some(LastRun::new(self.key, self.at.map(|at| (self.outputs, at))));
        done
    }
}

/// The shared cache holds no outputs, so it can only vouch for those that are here.
pub async fn shared(run: &Arc<Run>, index: usize, key: Digest) -> Option<(CacheEntry, Done)> {
    let (node, task) = parts(run, index);
    run.options.remote.as_ref().filter(|_| !run.options.force && !task.inputs.is_empty())?;
    let outputs = run.blocking(move |run| run.inputs().outputs(parts(run, index).1)).await.ok()?;
    let entry = run.shared_entry(node, key).await.filter(|entry| entry.outputs() == Some(outputs))?;
    let done = Made { key, outputs, at: Some(entry.created()) }.done(run, node, true);
    Some((entry, done))
}

/// A task that fails is not cached: as in Make, it is tried again.
pub async fn execute(run: Arc<Run>, index: usize, basis: Ingredients, ingredients: Ingredients) -> Done {
    let (node, task) = parts(&run, index);
    let key = ingredients.key();
    if let Some((entry, done)) = shared(&run, index, key).await {
        run.keep_here(&entry);
        return done;
    }
    run.start(node);
    let made = match commands(task).await {
        Ok(()) => run.blocking(move |run| check(run, index, basis, key)).await,
        Err(failure) => Err(failure),
    };
    match made {
        Ok((outputs, unchanged)) => {
            let reusable = unchanged && !task.inputs.is_empty();
            let entry = CacheEntry::of_task(&node.id, ingredients, outputs);
            if reusable {
                run.keep(&entry).await;
            }
            Made { key, outputs, at: reusable.then(|| entry.created()) }.done(&run, node, false)
        }
        Err(failure) => {
            run.store.forget(key);
            let mut done = run.done(node, failure.status());
            let last_good = run.memos.last_runs().get(&node.id);
            done.last_run = last_good.filter(|last| last.key == key).map(|_| LastRun::new(key, None));
            (done.report.key, done.report.message) = (Some(key), Some(Text::new(failure.to_string())));
            done
        }
    }
}

/// The digest of what a task made, and whether its inputs are still those of `key`.
fn check(run: &Run, index: usize, basis: Ingredients, key: Digest) -> Result<(Digest, bool), TaskFailure> {
    let (_, task) = parts(run, index);
    let outputs = run.inputs().outputs(task).map_err(TaskFailure::Outputs)?;
    Ok((outputs, run.inputs().of_task(task).is_ok_and(|files| with_files(basis, task, files).key() == key)))
}

async fn commands(task: &Task) -> Result<(), TaskFailure> {
    let started = Instant::now();
    for (program, arguments) in task.commands.iter().filter_map(|words| words.split_first()) {
        let mut command = process::command(&task.dir.full, program, arguments);
        command.envs(task.env.iter().map(|(name, value)| (name, value)));
        let left = task.timeout.map(|timeout| timeout.saturating_sub(started.elapsed()));
        let finished = process::run(command, left).await;
        let finished = finished.map_err(|error| TaskFailure::CannotStart { program: program.clone(), error })?;
        if !finished.succeeded() {
            return Err(TaskFailure::Ended { program: program.clone(), finished });
        }
    }
    Ok(())
}
