//! The loop that starts what the schedule allows and collects what finishes. It alone holds the run's state; jobs share
//! only [`Run`], and answer with a [`Done`].

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::FutureExt;
use jiff::Timestamp;
use rayon::prelude::*;
use tokio::task::JoinSet;

use super::{
    cell::{self, INTERRUPTED},
    gate,
    run::{Done, Run, Stamp},
    signals::Signals,
    task::{self, AssessedTask},
};
use crate::{
    cache::{Ingredients, LastRun},
    model::{Gate, Mode, Work},
    record::{NodeReport, Notice, REPORT_SCHEMA, Report, RunInfo, Skip, Status},
    schedule::{Jobs, Schedule},
    verdict,
};

pub async fn dispatch(run: Arc<Run>) -> Report {
    let (started, clock) = (Timestamp::now(), Instant::now());
    let mut signals = Signals::new();
    run.notify(Notice::Planned(run.graph.nodes.len()));
    let (jobs, measured) = match &run.fleet {
        Some(fleet) => (Jobs { all: fleet.seats(), ..run.options.jobs }, fleet.costs()),
        None => (run.options.jobs, HashMap::new()),
    };
    let mut dispatcher = Dispatcher {
        run: &run,
        schedule: Schedule::new(&run.graph, jobs, &measured),
        reports: run.graph.nodes.iter().map(|_| None).collect(),
        stamps: vec![Stamp::default(); run.graph.nodes.len()],
        changes: Vec::new(),
        stale: HashMap::new(),
        jobs: JoinSet::new(),
        stopped: None,
    };
    let mut interrupted = false;
    loop {
        dispatcher.advance();
        tokio::select! {
            biased;
            () = signals.next(), if !interrupted => {
                interrupted = true;
                dispatcher.interrupt();
            }
            message = dispatcher.jobs.join_next() => match message {
                Some(message) => dispatcher.receive(message.expect("jobs catch their panics")),
                None => break,
            },
        }
    }
    let Dispatcher { reports, changes, .. } = dispatcher;
    run.memos.save(changes);
    run.fleet.iter().for_each(|fleet| fleet.disband());
    run.host.cleanup.close();
    // A second signal means that the user will not wait. The next run removes what is left.
    tokio::select! {
        () = run.host.cleanup.wait() => {}
        () = signals.next() => interrupted = true,
    }

    let nodes: Vec<_> = reports.into_iter().map(|report| report.expect("every node ends")).collect();
    let report = Report {
        schema: REPORT_SCHEMA.into(),
        plan: run.graph.path.clone(),
        verdict: verdict::gate::overall(&nodes, interrupted),
        run: RunInfo {
            version: env!("CARGO_PKG_VERSION").into(),
            started,
            duration_ms: millis(clock.elapsed()),
            interrupted,
            ..RunInfo::default()
        },
        nodes,
    };
    // Freeing a large graph takes a while, and nothing depends on it. The rest of the run has files to remove.
    if let Some(Run { graph, memos, .. }) = Arc::into_inner(run) {
        rayon::spawn(move || drop((graph, memos)));
    }
    report
}

enum JobResult {
    Assessed(Vec<(usize, AssessedTask)>),
    Finished(usize, Box<Done>),
}

struct Dispatcher<'a> {
    run: &'a Arc<Run>,
    schedule: Schedule<'a>,
    /// In the graph's order, as the report has them.
    reports: Vec<Option<NodeReport>>,
    stamps: Vec<Stamp>,
    /// The nodes that did not end as they last did.
    changes: Vec<(String, LastRun)>,
    /// The ingredients of queued tasks.
    stale: HashMap<usize, Ingredients>,
    jobs: JoinSet<JobResult>,
    /// Why nothing more may start.
    stopped: Option<String>,
}

impl Dispatcher<'_> {
    /// Settles or starts all that can be without waiting.
    fn advance(&mut self) {
        let mut tasks = Vec::new();
        loop {
            let ready = self.schedule.take_ready();
            if ready.is_empty() {
                match self.schedule.start() {
                    Some(index) => self.start(index),
                    None => break,
                }
            }
            for index in ready {
                let node = &self.run.graph.nodes[index];
                match (&node.work, self.hindrance(index)) {
                    (Work::Gate(gate), _) => self.finish(index, self.judge(index, gate)),
                    (_, Some((skip, why))) => self.finish(index, self.run.skipped(node, skip, why)),
                    (Work::Task(_), None) => tasks.push(index),
                    (Work::Suite(..) | Work::Mission(..), None) => self.schedule.queue(index),
                }
            }
        }
        self.assess(tasks);
    }

    /// Most tasks are up to date, so they are checked together, and without taking job slots.
    fn assess(&mut self, tasks: Vec<usize>) {
        if tasks.is_empty() {
            return;
        }
        let tasks: Vec<_> = tasks.into_iter().map(|index| (index, self.need_stamps(index))).collect();
        let run = self.run.clone();
        self.jobs.spawn_blocking(move || {
            let assess = |(index, stamps): (usize, Vec<_>)| {
                (index, task::assess(&run, index, run.basis(&run.graph.nodes[index], &stamps)))
            };
            JobResult::Assessed(tasks.into_par_iter().with_min_len(8).map(assess).collect())
        });
    }

    fn start(&mut self, index: usize) {
        let run = self.run.clone();
        if let Some(why) = &self.stopped {
            return self.finish(index, run.skipped(&run.graph.nodes[index], Skip::Stopped, why));
        }
        let job = match self.stale.remove(&index) {
            Some(ingredients) => {
                let (task, run) = (task::execute(run.clone(), index, self.basis(index), ingredients), run.clone());
                let stopped = move |done: Option<Done>| {
                    done.unwrap_or_else(|| run.skipped(&run.graph.nodes[index], Skip::Stopped, INTERRUPTED))
                };
                self.run.stopping.clone().run_until_cancelled_owned(task).map(stopped).boxed()
            }
            None => cell::execute(run.clone(), index, self.basis(index)).boxed(),
        };
        self.jobs.spawn(async move {
            let clock = Instant::now();
            let bug =
                |_| run.broken(&run.graph.nodes[index], "Gauntlet itself failed here; please report the message above");
            let mut done = AssertUnwindSafe(job).catch_unwind().await.unwrap_or_else(bug);
            done.report.duration_ms = millis(clock.elapsed());
            tracing::debug!("{} ended as {}, cached: {}", done.report.id, done.report.status, done.report.cached);
            if !done.report.cached {
                run.disturb();
            }
            JobResult::Finished(index, done.into())
        });
    }

    fn receive(&mut self, message: JobResult) {
        match message {
            JobResult::Finished(index, done) => self.finish(index, *done),
            JobResult::Assessed(tasks) => {
                for (index, assessment) in tasks {
                    let node = &self.run.graph.nodes[index];
                    match assessment {
                        AssessedTask::UpToDate(made) => self.finish(index, made.done(self.run, node, true)),
                        AssessedTask::Unreadable(why) => self.finish(index, self.run.broken(node, why)),
                        AssessedTask::Stale(ingredients, _) => {
                            self.stale.insert(index, ingredients);
                            self.schedule.queue(index);
                        }
                    }
                }
            }
        }
    }

    /// Each running job then drops its sandboxes and processes, and answers with what it has.
    fn interrupt(&mut self) {
        self.stopped = Some(INTERRUPTED.into());
        self.run.stopping.cancel();
    }

    fn finish(&mut self, index: usize, done: Done) {
        self.run.notify(Notice::Finished(&done.report));
        if self.run.options.fail_fast
            && matches!(done.report.status, Status::Fail | Status::Error)
            && self.matters(index)
        {
            self.stopped.get_or_insert_with(|| format!("--fail-fast stopped the run after {}", done.report.id));
        }
        if let Some(last) = done.last_run.filter(|last| self.run.memos.last_runs().get(&done.report.id) != Some(*last))
        {
            self.changes.push((done.report.id.clone(), last));
        }
        (self.stamps[index], self.reports[self.run.graph.rank[index]]) = (done.stamp, Some(done.report));
        self.schedule.finish(index);
    }

    fn mode(&self, gate: &Gate) -> Mode {
        self.run.options.gate_mode.unwrap_or(gate.mode)
    }

    /// Whether a node's failure can change the exit code.
    fn matters(&self, index: usize) -> bool {
        let mode = |index: usize| match &self.run.graph.nodes[index].work {
            Work::Gate(gate) => Some(self.mode(gate)),
            _ => None,
        };
        mode(index)
            .or_else(|| self.run.graph.dependents(index).filter_map(mode).max())
            .is_none_or(|mode| mode == Mode::Enforce)
    }

    fn finished(&self, index: usize) -> &NodeReport {
        self.reports[self.run.graph.rank[index]].as_ref().expect("a node is ready only after its needs")
    }

    fn basis(&self, index: usize) -> Ingredients {
        self.run.basis(&self.run.graph.nodes[index], &self.need_stamps(index))
    }

    fn need_stamps(&self, index: usize) -> Vec<Stamp> {
        self.run.graph.nodes[index].needs.iter().map(|need| self.stamps[*need]).collect()
    }

    /// Why a ready node must not run.
    fn hindrance(&self, index: usize) -> Option<(Skip, String)> {
        let hinders = |need: &usize| {
            let need = self.finished(*need);
            let (skip, what) = match (need.status, need.skipped) {
                (Status::Pass, _) | (_, Some(Skip::Off)) => return None,
                (_, Some(skip)) => (skip, "did not run"),
                (Status::Fail, None) => (Skip::NeedFailed, "failed"),
                (_, None) => (Skip::NeedBroke, "broke"),
            };
            Some((skip, format!("it needs {}, which {what}", need.id)))
        };
        let partial = || (Skip::Filtered, "it needs cells that this run leaves out".to_owned());
        let by_needs = self.run.graph.nodes[index].needs.iter().filter_map(hinders).min_by_key(|(skip, _)| *skip);
        by_needs
            .or_else(|| self.run.partial[index].then(partial))
            .or_else(|| Some((Skip::Stopped, self.stopped.clone()?)))
    }

    fn judge(&self, index: usize, gate: &Gate) -> Done {
        let (node, stamp) =
            (&self.run.graph.nodes[index], gate::stamp(self.basis(index), gate, &self.need_stamps(index)));
        let needs: Vec<_> = node.needs.iter().map(|need| self.finished(*need)).collect();
        let mut done = self.run.done(node, Status::Error);
        let gate = Gate { mode: self.mode(gate), ..gate.clone() };
        verdict::gate::judge(&mut done.report, &gate, &needs, gate::today());
        (done.stamp, done.report.key) = (stamp, Some(stamp.whole));
        done
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
