//! Getting a cell's outcome from pods.
//!
//! It takes one [pass](super::pass) if one pod runs all of the cell. If other pods helped, or the pod was lost, the
//! verdicts so far are in the history, and the cell is looked at again: either they make its outcome, or the next pass
//! starts from them.

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::{
    error::PodsError,
    fleet::Fleet,
    launcher::{PodLauncher, content_of},
    message::{Assignment, Cargo, CellResult},
    parcel::{Parcel, ParcelContent},
    pass::Pass,
};
use crate::{
    agent::Subject,
    cache::{History, Precedent},
    digest::Digest,
    engine::{
        cell::{INTERRUPTED, hold_trials},
        inputs::FileSet,
        run::Run,
    },
    model::{Agent, Node, PlanPath, Runner, Work},
    net,
    record::{Notice, Outcome, Workload},
    redact::Text,
    suite,
};

/// After so many passes that were lost without a new verdict, the cell itself is taken to be the cause.
const MOST_LOSSES: usize = 3;

pub struct RemoteCell<'a> {
    run: &'a Arc<Run>,
    pub(super) fleet: &'a Arc<Fleet>,
    pub(super) node: &'a Node,
    pub(super) subject: &'a Subject,
    launcher: &'a PodLauncher,
    cargo: Cargo,
    /// All that pods have recorded in this run.
    pub(super) records: Vec<Precedent>,
    /// The rounds that have been shared. What is left of one stays in one pod, so every cell comes to an end.
    pub(super) shared: HashSet<Digest>,
    /// Over all pods.
    pub(super) took: Duration,
}

impl<'a> RemoteCell<'a> {
    pub fn new(run: &'a Arc<Run>, node: &'a Node, subject: &'a Subject, launcher: &'a PodLauncher) -> Self {
        let fleet = run.fleet.as_ref().expect("only a fleet makes such launchers");
        let (records, shared, took) = Default::default();
        Self { run, fleet, node, subject, launcher, cargo: launcher.cargo.clone(), records, shared, took }
    }

    pub async fn trials(mut self) -> (Outcome, Workload) {
        let CellResult { mut outcome, bundle, mut workload, is_disputed } = match self.finish().await {
            Ok(Some(result)) => result,
            unfinished => {
                let why = unfinished.err().map_or(INTERRUPTED.into(), |error| error.to_string());
                let mut result = self.look().await;
                result.outcome.error = Some(Text::new(why));
                result
            }
        };
        if is_disputed {
            self.subject.history.dispute();
        }
        if !self.took.is_zero() {
            workload.to_run = workload.to_run.max(1);
            if workload.reused.is_nothing() && outcome.is_complete() {
                self.fleet.measured(&self.node.id, self.took);
            }
        }
        outcome.bundle = bundle;
        (outcome, workload)
    }

    /// `None` if the run was interrupted.
    async fn finish(&mut self) -> Result<Option<CellResult>, PodsError> {
        let (mut losses, stopping) = (0, &self.subject.stopping);
        loop {
            let seen = self.look().await;
            if seen.workload.to_run == 0 && !seen.workload.uncounted {
                return Ok(Some(seen));
            }
            if self.took.is_zero() {
                stopping.run_until_cancelled(self.pack()).await.transpose()?;
            }
            let seat = self.fleet.roster.seat(self.fleet.cost(&self.node.id));
            let Some(seat) = stopping.run_until_cancelled(seat).await.transpose()? else { return Ok(None) };
            if self.took.is_zero() {
                self.run.notify(Notice::Started { id: &self.node.id });
            }
            let before = (self.records.len(), self.shared.len());
            if let Some(result) = Pass::new(self, seat).run().await {
                return Ok(Some(result));
            }
            losses = if before == (self.records.len(), self.shared.len()) { losses + 1 } else { 0 };
            if losses == MOST_LOSSES && !stopping.is_cancelled() {
                return Err(PodsError::KeepsLosing(losses));
            }
        }
    }

    /// What the verdicts so far amount to, and how many trials are left. It runs nothing.
    async fn look(&self) -> CellResult {
        let history = History::joined(self.subject.history.copy(&self.records)).into();
        let subject = Subject { history, workload: Arc::default(), is_dry: true, ..self.subject.clone() };
        CellResult::new(hold_trials(&subject, &self.fleet.installs, &self.node.work).await, &subject)
    }

    /// Makes the cell's files ready to be sent, as they were for its key.
    async fn pack(&mut self) -> Result<(), PodsError> {
        let (sandbox, run) = (&self.subject.sandbox, self.run);
        let upstreams = self.node.work.models().into_iter().filter_map(|model| net::web_url(&model.upstream));
        if let Some(url) = upstreams.filter(net::is_loopback).find(|_| !self.subject.replays()) {
            return Err(PodsError::Loopback(url.origin().ascii_serialization()));
        }
        let mut parcels = self.launcher.parcels.clone();
        let source = if let Agent::Source(folder) = &sandbox.agent { Some(folder) } else { None };
        for (folder, place) in
            [(source, &mut self.cargo.source), (sandbox.workspace.as_ref(), &mut self.cargo.workspace)]
        {
            let Some(PlanPath { written, full }) = folder.cloned() else { continue };
            let set = FileSet::Mounted { folder: full.clone(), written: written.clone() };
            let name =
                Parcel::name(run.listing(&set, run.settled(self.node)).await?.digest, std::slice::from_ref(&full));
            let content = ParcelContent::Mounted { folder: full, is_left_out: Box::new(run.inputs().own_files()) };
            parcels.push(self.fleet.add_parcel(*place.insert(name), || Parcel::new(written, content)));
        }
        if let Work::Suite(_, suite) = &self.node.work
            && suite.runner.is_program()
        {
            let mut paths = match &suite.runner {
                Runner::Rampart(rampart) => suite::rampart::surroundings(rampart),
                _ => Vec::new(),
            };
            for set in FileSet::all_of(&self.node.work).iter().filter(|set| matches!(set, FileSet::Tests { .. })) {
                let listing = run.listing(set, run.settled(self.node)).await?;
                paths.extend(listing.files.iter().map(|(name, _)| suite.dir.full.join(name)));
            }
            let name = Parcel::name(content_of(&run.host.files, &paths)?, &paths);
            let parcel = || Parcel::new(&self.node.name, ParcelContent::Paths(paths));
            parcels.push(self.fleet.add_parcel(*self.cargo.tests.insert(name), parcel));
        }
        // The pods start meanwhile.
        self.fleet.start();
        for parcel in parcels {
            parcel.packed(&run.host).await?;
        }
        Ok(())
    }

    pub(super) fn assignment(&self, is_helping: bool) -> Assignment {
        let (only, part, workers) = match &self.node.work {
            Work::Suite(_, suite) => (suite.only.clone(), suite.part, suite.workers),
            Work::Mission(..) | Work::Task(_) | Work::Gate(_) => (Vec::new(), None, None),
        };
        Assignment {
            cell: self.node.id.clone(),
            definition: Digest::of_value(&self.node.work),
            only,
            part,
            workers,
            cargo: self.cargo.clone(),
            history: self.subject.history.copy(&self.records),
            is_helping,
        }
    }
}

impl CellResult {
    pub(super) fn new(mut outcome: Outcome, subject: &Subject) -> Self {
        outcome.usage += subject.meter.total();
        let (workload, is_disputed) = (subject.workload(), subject.history.is_disputed());
        Self { bundle: outcome.bundle.take(), outcome, workload, is_disputed }
    }
}
