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
    cell, gate,
    run::{Done, Run},
    signals::Signals,
    task::{self, AssessedTask},
};
use crate::{
    cache::Ingredients,
    model::{Gate, Mode, Work},
    record::{Notice, REPORT_SCHEMA, Report, RunInfo, Skip, Status},
    schedule::Schedule,
    verdict,
};

pub async fn dispatch(run: Arc<Run>) -> Report {
    let (started, clock) = (Timestamp::now(), Instant::now());
    let mut signals = Signals::new();
    run.notify(Notice::Planned(run.graph.nodes.len()));
    let mut dispatcher = Dispatcher {
        run: &run,
        schedule: Schedule::new(&run.graph, run.options.jobs),
        done: run.graph.nodes.iter().map(|_| None).collect(),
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
                dispatcher.interrupt().await;
            }
            message = dispatcher.jobs.join_next() => match message {
                Some(message) => dispatcher.receive(message.expect("jobs catch their panics")),
                None => break,
            },
        }
    }
    let mut done = dispatcher.done;
    let finished =
        run.graph.nodes.iter().zip(&done).filter_map(|(node, done)| Some((&node.id, done.as_ref()?.last_run?)));
    run.save_memos(
        finished.filter(|(id, last)| run.journal.get(id) != Some(*last)).map(|(id, last)| (id.clone(), last)).collect(),
    );
    run.host.cleanup.close();
    // A second signal means that the user will not wait. The next run removes what is left.
    tokio::select! {
        () = run.host.cleanup.wait() => {}
        () = signals.next() => interrupted = true,
    }

    let nodes: Vec<_> =
        run.graph.order.iter().map(|index| done[*index].take().expect("every node ends").report).collect();
    Report {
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
    }
}

enum JobResult {
    Assessed(Vec<(usize, AssessedTask)>),
    Finished(usize, Box<Done>),
}

struct Dispatcher<'a> {
    run: &'a Arc<Run>,
    schedule: Schedule<'a>,
    done: Vec<Option<Box<Done>>>,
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
                    (Work::Gate(gate), _) => self.finish(index, self.judge(index, gate).into()),
                    (_, Some((skip, why))) => self.finish(index, self.run.skipped(node, skip, why).into()),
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
        let tasks: Vec<_> = tasks.into_iter().map(|index| (index, self.basis(index))).collect();
        let run = self.run.clone();
        self.jobs.spawn_blocking(move || {
            let assess = |(index, basis)| (index, task::assess(&run, index, basis));
            JobResult::Assessed(tasks.into_par_iter().with_min_len(8).map(assess).collect())
        });
    }

    fn start(&mut self, index: usize) {
        let run = self.run.clone();
        if let Some(why) = &self.stopped {
            return self.finish(index, run.skipped(&run.graph.nodes[index], Skip::Stopped, why).into());
        }
        let job = match self.stale.remove(&index) {
            Some(ingredients) => task::execute(run.clone(), index, self.basis(index), ingredients).boxed(),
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
            JobResult::Finished(index, done) => self.finish(index, done),
            JobResult::Assessed(tasks) => {
                for (index, assessment) in tasks {
                    match assessment {
                        AssessedTask::Settled(done) => self.finish(index, done),
                        AssessedTask::Stale(ingredients, _) => {
                            self.stale.insert(index, ingredients);
                            self.schedule.queue(index);
                        }
                    }
                }
            }
        }
    }

    /// Drops the running jobs, which ends their sandboxes and processes. What has finished is kept.
    async fn interrupt(&mut self) {
        const WHY: &str = "the run was interrupted";
        self.stopped = Some(WHY.into());
        self.jobs.abort_all();
        while let Some(message) = self.jobs.join_next().await {
            message.into_iter().for_each(|message| self.receive(message));
        }
        for index in self.schedule.running() {
            self.finish(index, self.run.skipped(&self.run.graph.nodes[index], Skip::Stopped, WHY).into());
        }
    }

    fn finish(&mut self, index: usize, done: Box<Done>) {
        self.run.notify(Notice::Finished(&done.report));
        if self.run.options.fail_fast
            && matches!(done.report.status, Status::Fail | Status::Error)
            && self.matters(index)
        {
            self.stopped.get_or_insert_with(|| format!("--fail-fast stopped the run after {}", done.report.id));
        }
        self.done[index] = Some(done);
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

    fn finished(&self, index: usize) -> &Done {
        self.done[index].as_ref().expect("a node is ready only after its needs")
    }

    fn basis(&self, index: usize) -> Ingredients {
        self.run.basis(&self.run.graph.nodes[index], |need| self.finished(need).stamp)
    }

    /// Why a ready node must not run.
    fn hindrance(&self, index: usize) -> Option<(Skip, String)> {
        let hinders = |need: &usize| {
            let need = &self.finished(*need).report;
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
        let (node, key) = (&self.run.graph.nodes[index], gate::key(self.basis(index), gate));
        let needs: Vec<_> = node.needs.iter().map(|need| &self.finished(*need).report).collect();
        let mut done = self.run.done(node, Status::Error);
        let gate = Gate { mode: self.mode(gate), ..gate.clone() };
        verdict::gate::judge(&mut done.report, &gate, &needs, gate::today());
        (done.stamp, done.report.key) = (key, Some(key));
        done
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
