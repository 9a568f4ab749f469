//! Checking and running one cell of a suite or a mission.
//!
//! A cell has two digests. Its *footing* covers all that its trials have in common, and names their [`History`]. Its
//! *key* adds which trials there are, and names a summary that saves reading that history when nothing has changed.

use std::{sync::Arc, time::Duration};

use super::{
    inputs::InputError,
    keeper::Keeper,
    pods::{PodLauncher, PodsError, RemoteCell},
    run::{Done, Miss, Run, Stamp},
};
use crate::{
    agent::Subject,
    backend::BackendError,
    cache::{CacheEntry, Ingredients, LastRun, ReusePolicy},
    digest::Digest,
    model::{Budget, Node, Policy, Sandbox, Work},
    record::{Outcome, Reused, Skip, Status, Workload},
    redact::Text,
    suite::{self, Installs, mission},
};

pub const INTERRUPTED: &str = "the run was interrupted";

/// Why a cell has no key.
#[derive(Debug, thiserror::Error)]
pub enum CellError {
    #[error(transparent)]
    Files(#[from] InputError),
    #[error(transparent)]
    Sandbox(#[from] BackendError),
    #[error(transparent)]
    Pods(#[from] PodsError),
    #[error(transparent)]
    Runner(Box<dyn std::error::Error + Send + Sync>),
}

/// A cell whose key is known.
pub struct AssessedCell<'a> {
    run: &'a Arc<Run>,
    node: &'a Node,
    pub ingredients: Ingredients,
    pub stamp: Stamp,
    /// Why nothing is reused, whatever is stored.
    pub miss: Option<Miss>,
    subject: Subject,
    /// The subject's launcher, if its trials run in pods.
    in_pods: Option<Arc<PodLauncher>>,
    keeper: Keeper<'a>,
    /// `None` if the key does not cover all that can change the result.
    policy: Option<ReusePolicy>,
}

/// Resolves the image and hashes the files, which the cell's needs may just have made. Starts no sandbox.
pub async fn assess(run: &Arc<Run>, index: usize, mut ingredients: Ingredients) -> Result<AssessedCell<'_>, CellError> {
    let node = &run.graph.nodes[index];
    let sandbox = node.work.sandbox().expect("only cells are sent here");
    let prepare = async {
        Ok::<_, CellError>(match run.pod_launcher(node, sandbox).await? {
            Some(launcher) => (run.subject_with(node, sandbox, launcher.clone()), Some(launcher)),
            None => (run.subject(node, sandbox).await?, None),
        })
    };
    let (files, prepared) = tokio::join!(run.files(node, run.settled(node)), prepare);
    let (files, (mut subject, in_pods)) = (files?, prepared?);

    let (budget, ready_timeout) = (Budget::default(), Duration::ZERO);
    let rest = Sandbox { policy: Policy::default(), model: None, budget, ready_timeout, ..Sandbox::clone(sandbox) };
    ingredients.add_digest("the sandbox's definition", Digest::of_value(&rest));
    ingredients.add_digest("the policy", Digest::of_value(&sandbox.policy));
    ingredients.add_digest("the model", Digest::of_value(&sandbox.model));
    let files_key = files.key();
    ingredients.append(files);
    let agent_known = subject.launcher.fingerprint(&mut ingredients);
    let tape_allows =
        subject.witnesses.fingerprint(&mut ingredients).map_err(|error| CellError::Runner(error.into()))?;
    let (tests_known, setting, definition) = match &node.work {
        Work::Suite(_, suite) => {
            in_pods.iter().filter(|_| suite.runner.is_program()).for_each(|it| it.add_runner(&mut ingredients));
            let known = suite::fingerprint(&subject, &run.installs, suite, &mut ingredients).await;
            let known = known.map_err(|error| CellError::Runner(error.into()))?;
            (known, suite.setting(), ("the suite's definition", Digest::of_value(suite)))
        }
        Work::Mission(_, mission) => {
            let definition = Digest::of_value(mission);
            (true, definition, ("the mission's definition", definition))
        }
        Work::Task(_) | Work::Gate(_) => unreachable!("these have no sandbox"),
    };
    let setting = if subject.replays() { definition.1 } else { setting };
    let footing = Digest::of([ingredients.key().0, setting.0].as_flattened());
    // These can only make a trial an error. Whoever raises them must not pay again for the trials that kept to them.
    ingredients.add_digest(
        "the sandbox's `budget` or `ready-timeout`",
        Digest::of_value(&(sandbox.budget, sandbox.ready_timeout)),
    );
    ingredients.add_digest(definition.0, definition.1);

    let options = &run.options;
    let miss = [
        (!agent_known, Miss::Because("its agent can change unseen, as an `endpoint` without a `revision` can")),
        (!tests_known, Miss::Because("it has no `inputs`, so it always runs")),
        (!tape_allows, Miss::Because("--record was given")),
        (options.force, Miss::FORCED),
    ];
    let miss = miss.into_iter().find_map(|(holds, miss)| holds.then_some(miss));
    let policy = ReusePolicy { force: miss.is_some(), forget_failures: options.forget_failures, max_age: node.max_age };
    let policy = (agent_known && tests_known).then_some(policy);
    let keeper = Keeper::open(run, node, footing, files_key, policy).await;
    subject.history = keeper.history.clone();
    let stamp = Stamp { whole: ingredients.key(), footing };
    Ok(AssessedCell { run, node, ingredients, stamp, miss, subject, in_pods, keeper, policy })
}

impl AssessedCell<'_> {
    /// The last outcome under this key, if nothing has happened since.
    pub async fn summary(&self) -> Option<Outcome> {
        self.policy.filter(|policy| *policy == ReusePolicy::default())?;
        let key = self.stamp.whole;
        let entry = self.run.blocking(move |run| run.store.get(key)).await;
        entry.filter(|entry| entry.sums_up(self.keeper.history.state()))?.into_outcome()
    }

    /// Runs the trials that the history lacks. A dry run only counts them.
    pub async fn trials(&self) -> (Outcome, Workload) {
        let Self { run, node, subject, .. } = self;
        if let Some(launcher) = self.in_pods.as_ref().filter(|_| !run.is_dry) {
            return tokio::select! {
                ended = Box::pin(RemoteCell::new(run, node, subject, launcher).trials()) => ended,
                never = self.keeper.keep_saving() => match never {},
            };
        }
        // Trials come first: they notice an interrupt by themselves, and give what they have so far.
        let mut outcome = tokio::select! {
            biased;
            outcome = hold_trials(subject, &run.installs, &node.work) => outcome,
            () = run.stopping.cancelled() => Outcome::broken(INTERRUPTED),
            never = self.keeper.keep_saving(), if !run.is_dry => match never {},
        };
        outcome.usage += subject.meter.total();
        (outcome, subject.workload())
    }

    /// Saves what is left of the trials, and their summary.
    async fn keep(&self, outcome: &Outcome) {
        let Self { run, node, keeper, .. } = self;
        if keeper.history.is_disputed() {
            run.warn(format!(
                "{}: a trial has passed that failed in another run of the same agent. The failure stays on record, and \
                 counts in every run without --force; to clear it, run once with --forget-failures",
                node.id
            ));
        }
        if !keeper.save().await || self.policy.is_none() {
            return;
        }
        let state = (!keeper.history.is_disputed()).then(|| keeper.history.state());
        match CacheEntry::of_cell(&node.id, self.ingredients.clone(), outcome, state) {
            Some(entry) => run.keep_here(&entry),
            None => run.store.forget(self.stamp.whole),
        }
    }

    fn done(&self, mut outcome: Outcome, cached: bool) -> Done {
        let Self { run, node, subject, .. } = self;
        if let Some(sandbox) = &mut outcome.sandbox {
            sandbox.notes.extend(subject.launcher.caveat().map(Text::new));
        }
        // Where a plan or its tests lie is no part of a key, so a cached place may be out of date.
        match &node.work {
            Work::Suite(_, suite) => suite::locate(suite, &mut outcome.findings),
            Work::Mission(_, mission) => {
                outcome.findings.iter_mut().for_each(|finding| finding.location = Some(mission.origin.clone()))
            }
            Work::Task(_) | Work::Gate(_) => {}
        }
        let mut done = match outcome.status() {
            Status::Error if run.stopping.is_cancelled() => {
                outcome.error = None;
                run.skipped(node, Skip::Stopped, INTERRUPTED)
            }
            status => run.done(node, status),
        };
        done.last_run =
            (done.report.skipped.is_none() && outcome.is_complete()).then(|| LastRun::new(self.stamp.whole, None));
        (done.stamp, done.report.key) = (self.stamp, Some(self.stamp.whole));
        (done.report.cached, done.report.outcome) = (cached, outcome);
        done
    }
}

pub async fn hold_trials(subject: &Subject, installs: &Installs, work: &Work) -> Outcome {
    match work {
        Work::Suite(_, suite) => suite::run(subject, installs, suite).await,
        Work::Mission(_, mission) => mission::run(subject, mission).await,
        Work::Task(_) | Work::Gate(_) => unreachable!("these have no sandbox"),
    }
}

pub async fn execute(run: Arc<Run>, index: usize, basis: Ingredients) -> Done {
    let node = &run.graph.nodes[index];
    let cell = match run.stopping.run_until_cancelled(assess(&run, index, basis)).await {
        Some(Ok(cell)) => cell,
        Some(Err(why)) => return run.broken(node, why),
        None => return run.skipped(node, Skip::Stopped, INTERRUPTED),
    };
    if let Some(outcome) = cell.summary().await {
        return cell.done(outcome, true);
    }
    let (mut outcome, workload) = cell.trials().await;
    tracing::debug!("{} ran {} trials, and reused {}", node.id, workload.to_run, workload.reused.trials);
    if outcome.error.is_none() && outcome.findings.is_empty() {
        outcome.error = Some(Text::new("no test ran, and no evidence is not a pass"));
    }
    cell.keep(&outcome).await;
    let cached = workload.to_run == 0 && workload.reused.trials > 0;
    outcome.reused = if cached { Reused::default() } else { workload.reused };
    cell.done(outcome, cached)
}
