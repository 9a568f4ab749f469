//! What runs in a pod: the cells that the user's machine assigns, for as long as that machine is there.

use std::{
    collections::HashMap,
    io,
    panic::AssertUnwindSafe,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Instant,
};

use futures::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

use super::{
    depot::Depot,
    message::{Assignment, CellResult, FromPod, PlanBrief, RunBrief, SeatId, SeatNews, ToPod},
    uplink::{SeatDealer, Uplink},
    wire::{WireReader, WireSender},
};
use crate::{
    agent::Subject,
    backend::{BackendError, native},
    cache::History,
    diagnostic::lookups::Lookups,
    digest::Digest,
    engine::{
        Options,
        cell::{INTERRUPTED, hold_trials},
        run::Run,
    },
    graph::{Graph, Part},
    llm::Tape,
    model::Work,
    record::{Notice, Notify, Outcome, SandboxReport},
    schedule::Jobs,
    sync::lock,
};

/// Reads the plan, or says in words why it cannot.
pub type ReadPlan = fn(&PlanBrief) -> Result<Graph, String>;

#[derive(Debug, thiserror::Error)]
enum RunnerError {
    #[error("it cannot read the plan: {0}")]
    Plan(String),
    #[error("the plan means something else in the pod than here. Please report this, and run without --pods")]
    Differs,
    #[error("the pod cannot unpack the files that it was sent: {0}. If it lacks room, give it more with --pod-patch")]
    Files(#[from] io::Error),
    #[error(transparent)]
    Sandbox(#[from] BackendError),
}

struct PodRunner {
    run: Arc<Run>,
    uplink: Arc<Uplink>,
    depot: Depot,
    /// The parcel that `--replay` reads.
    recording: Option<Digest>,
    /// Each cell's place in the graph.
    places: HashMap<String, usize>,
    /// The latest seat of each cell.
    seats: Arc<Mutex<HashMap<String, SeatId>>>,
}

/// Serves the user's machine, which is at the other end of `input` and `output`. Files go under `dir`.
pub async fn work_in_pod(
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin + Send + 'static,
    dir: PathBuf,
    read_plan: ReadPlan,
) -> io::Result<()> {
    let (mut reader, uplink) = (WireReader::new(input), Uplink::new(WireSender::new(output)));
    let (ToPod::Brief(brief), lookups) = reader.next().await? else { return Err(io::ErrorKind::InvalidData.into()) };
    let lookups: Lookups = postcard::from_bytes(&lookups).map_err(io::Error::other)?;
    let ready = tokio::spawn(PodRunner::new(uplink.clone(), brief, lookups, dir, read_plan));
    let ready = ready.map(|runner| runner.ok().flatten()).shared();
    let mut stops: HashMap<SeatId, CancellationToken> = HashMap::new();
    loop {
        match reader.next().await? {
            (ToPod::Brief(_), _) => return Err(io::ErrorKind::InvalidData.into()),
            (ToPod::Answer(ticket), answer) => uplink.answered(ticket, answer),
            (ToPod::Stop(seat), _) => _ = stops.remove(&seat).inspect(CancellationToken::cancel),
            (ToPod::Assign(seat, assignment), _) => {
                let (ready, stopping) = (ready.clone(), stops.entry(seat).or_default().clone());
                tokio::spawn(async move {
                    if let Some(runner) = ready.await {
                        runner.attend(seat, *assignment, stopping).await;
                    }
                });
            }
        }
    }
}

impl PodRunner {
    /// Says that the pod is ready, or why it is not.
    async fn new(
        uplink: Arc<Uplink>,
        brief: RunBrief,
        lookups: Lookups,
        dir: PathBuf,
        read_plan: ReadPlan,
    ) -> Option<Arc<Self>> {
        let make = async {
            let read = tokio::task::spawn_blocking(move || lookups.answer(|| read_plan(&brief.plan)));
            let graph = read.await.map_err(io::Error::from)?.map_err(RunnerError::Plan)?;
            let depot = Depot::new(uplink.clone(), dir.join("files"));
            let mut options = Options::new(dir.join("cache"));
            options.jobs = brief.jobs.map_or(options.jobs, Jobs::exactly);
            if let Some((parcel, path)) = &brief.recording {
                options.tape = Tape::Replay(depot.place(*parcel, path));
            }
            let recording = brief.recording.map(|(parcel, _)| parcel);
            let places = graph.nodes.iter().enumerate().map(|(index, node)| (node.id.clone(), index)).collect();
            let seats = Arc::default();
            let run = Run::new(Part::whole(graph), options, notify(uplink.wire.clone(), Arc::clone(&seats)), false);
            _ = run.witnesses.models.overseer.set(uplink.clone());
            let SandboxReport { isolated, enforced, .. } = native::try_out(&run.host).await?;
            let isolation = if isolated { "isolated" } else { "not isolated" };
            let protections = format!("{}, {isolation}: {}", std::env::consts::ARCH, enforced.join(", "));
            Ok::<_, RunnerError>((
                Arc::new(Self { run, uplink: uplink.clone(), depot, recording, places, seats }),
                protections,
            ))
        };
        let made = make.await.map_err(|error| error.to_string());
        uplink.wire.send(&FromPod::Ready(made.clone().map(|(_, protections)| protections)));
        Some(made.ok()?.0)
    }

    async fn attend(&self, seat: SeatId, assignment: Assignment, stopping: CancellationToken) {
        lock(&self.seats).insert(assignment.cell.clone(), seat);
        let broken = |why: String| CellResult { outcome: Outcome::broken(why), ..CellResult::default() };
        let result = match AssertUnwindSafe(self.result(seat, assignment, stopping)).catch_unwind().await {
            Ok(result) => result.unwrap_or_else(|error| broken(error.to_string())),
            Err(_) => broken("Gauntlet itself failed in a pod; please report what -v then shows".into()),
        };
        self.uplink.wire.send(&FromPod::Seat(seat, SeatNews::Finished(result.into())));
    }

    async fn result(
        &self,
        seat: SeatId,
        assignment: Assignment,
        stopping: CancellationToken,
    ) -> Result<CellResult, RunnerError> {
        let interrupted = || Outcome::broken(INTERRUPTED);
        let Some((subject, work)) = stopping.run_until_cancelled(self.prepare(&assignment)).await.transpose()? else {
            return Ok(CellResult { outcome: interrupted(), ..CellResult::default() });
        };
        let dealer = SeatDealer { uplink: self.uplink.clone(), seat, is_helping: assignment.is_helping };
        let history = Arc::new(History::joined(assignment.history));
        let subject = Subject { history: history.clone(), dealer: Some(Arc::new(dealer)), stopping, ..subject };
        let send = |records| self.uplink.ask(move |ticket| FromPod::Seat(seat, SeatNews::Records(ticket, records)));
        let keep_relaying = async {
            let mut last = None;
            loop {
                history.due(last).await;
                let began = Instant::now();
                history.relay(send).await;
                last = Some(began.elapsed());
            }
        };
        // Trials come first: they notice an interrupt by themselves, and give what they have so far.
        let outcome = tokio::select! {
            biased;
            outcome = hold_trials(&subject, &self.run.installs, &work) => outcome,
            () = subject.stopping.cancelled() => interrupted(),
            () = keep_relaying => unreachable!("it never ends"),
        };
        // The result follows them on the same stream, so there is no need to wait.
        let post = |records| {
            drop(send(records));
            std::future::ready(())
        };
        history.relay(post).await;
        Ok(CellResult::new(outcome, &subject))
    }

    async fn prepare(&self, assignment: &Assignment) -> Result<(Subject, Work), RunnerError> {
        let node = &self.run.graph.nodes[*self.places.get(&assignment.cell).ok_or(RunnerError::Differs)?];
        if let Some(parcel) = self.recording {
            self.depot.fetch(parcel).await?;
        }
        let mut work = node.work.clone();
        if let Work::Suite(_, suite) = &mut work {
            let suite = Arc::make_mut(suite);
            (suite.only, suite.part, suite.workers) = (assignment.only.clone(), assignment.part, assignment.workers);
            self.depot.relocate_tests(suite, &assignment.cargo).await?;
        }
        let planned = work.sandbox().filter(|_| Digest::of_value(&work) == assignment.definition);
        let sandbox = self.depot.sandbox(planned.ok_or(RunnerError::Differs)?, &assignment.cargo).await?;
        Ok((self.run.subject(node, &sandbox).await?, work))
    }
}

/// Passes on what the user would see of a run on their own machine.
fn notify(wire: WireSender, seats: Arc<Mutex<HashMap<String, SeatId>>>) -> Notify {
    Arc::new(move |notice| match notice {
        Notice::Advanced { id, done, total } => {
            lock(&seats).get(id).inspect(|seat| wire.send(&FromPod::Seat(**seat, SeatNews::Advanced { done, total })));
        }
        Notice::Info(text) => wire.send(&FromPod::Info(text)),
        Notice::Warning(text) => wire.send(&FromPod::Warning(text)),
        Notice::Planned(_) | Notice::Started { .. } | Notice::Finished(_) | Notice::Transfer { .. } => {}
    })
}
