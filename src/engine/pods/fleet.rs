//! What the cells of one run share of its pods. Nothing is asked of the cluster until a cell needs one.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, Mutex, Once},
    time::Duration,
};

use bytes::Bytes;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::{
    error::PodsError,
    launcher,
    message::{PlanBrief, PodTraits, RunBrief},
    muster,
    parcel::{Parcel, ParcelContent},
    roster::Roster,
};
use crate::{
    backend::Host,
    cache::{BUILD, PlanMemos},
    diagnostic::lookups::Lookups,
    digest::Digest,
    engine::Options,
    environment::variable,
    graph::Graph,
    image,
    kubernetes::{ClusterClient, JobOrder, PodPatch},
    llm::{Meter, ModelClient, Tape},
    model::{Agent, Backend, Image, Runner, Work},
    record::Notice,
    redact::Text,
    suite::Installs,
    sync::lock,
};

/// Cells in one pod at once, unless `--jobs` says.
const SEATS: usize = 16;
/// For finding out what the runner image's name stands for.
const LOOKUP_TIME: Duration = Duration::from_secs(4);
const COSTS: &str = "costs";

/// What `--pods` and its flags ask for.
pub struct PodOptions {
    pub pods: usize,
    pub image: String,
    pub patch: PodPatch,
    pub cluster: ClusterClient,
    /// `--jobs`, which holds for each pod.
    pub jobs: Option<usize>,
    pub plan: PlanBrief,
    pub lookups: Lookups,
}

impl PodOptions {
    fn seats_each(&self) -> usize {
        self.jobs.unwrap_or(SEATS)
    }
}

pub struct Fleet {
    pub(super) options: Arc<PodOptions>,
    pub(super) host: Arc<Host>,
    pub(super) roster: Roster,
    pub(super) models: Arc<ModelClient>,
    /// For counting a cell's trials here. It installs nothing, so a cell that runs here must not share it.
    pub(super) installs: Installs,
    /// Cancelled when the run needs no more pods.
    pub(super) over: CancellationToken,
    memos: Arc<PlanMemos>,
    tape: Tape,
    is_forced: bool,
    variables: Vec<String>,
    pulled: Vec<crate::model::ImageName>,
    runner: OnceCell<RunnerImage>,
    started: Once,
    parcels: Mutex<HashMap<Digest, Arc<Parcel>>>,
    /// By cell.
    meters: Mutex<HashMap<String, Arc<Meter>>>,
    /// The milliseconds that each cell took when it last ran whole, over all of its pods.
    costs: Mutex<HashMap<String, u64>>,
    usual_cost: u64,
    said: Mutex<HashSet<String>>,
}

/// What this machine can find out about the runner image without starting it.
struct RunnerImage {
    is_in_registry: bool,
    /// Names the note of what such pods were like.
    note: String,
}

impl Fleet {
    pub fn new(
        options: &Options,
        graph: &Graph,
        host: &Arc<Host>,
        models: &Arc<ModelClient>,
        memos: &Arc<PlanMemos>,
    ) -> Option<Arc<Self>> {
        let pods = options.pods.clone()?;
        let works = || graph.nodes.iter().map(|node| &node.work).filter(|work| Self::takes(work));
        let variables: HashSet<_> = works().flat_map(Work::models).flat_map(|model| model.variables()).collect();
        let images = works().filter_map(|work| match &work.sandbox()?.agent {
            Agent::Image(image) => launcher::pulled_by_pods(image),
            Agent::Source(_) | Agent::Endpoint(_) => None,
        });
        let costs: HashMap<String, u64> = memos.note(COSTS).unwrap_or_default();
        Some(Arc::new(Self {
            roster: Roster::new(pods.seats_each()),
            options: pods,
            host: host.clone(),
            models: models.clone(),
            installs: Installs::default(),
            over: CancellationToken::new(),
            memos: memos.clone(),
            tape: options.tape.clone(),
            is_forced: options.force,
            variables: variables.into_iter().cloned().collect(),
            pulled: images.collect(),
            runner: OnceCell::new(),
            started: Once::new(),
            parcels: Mutex::default(),
            meters: Mutex::default(),
            usual_cost: (costs.values().sum::<u64>() / costs.len().max(1) as u64).max(1),
            costs: costs.into(),
            said: Mutex::default(),
        }))
    }

    /// Whether it runs in a pod. Other back ends, an `endpoint` and a user's own `python` are reached from this machine.
    pub fn takes(work: &Work) -> bool {
        let has_own_python = match work {
            Work::Suite(_, suite) => matches!(&suite.runner, Runner::Rampart(rampart) if rampart.python.is_some()),
            Work::Mission(..) | Work::Task(_) | Work::Gate(_) => false,
        };
        let is_native = |sandbox: &Arc<crate::model::Sandbox>| {
            sandbox.backend == Backend::Native && !matches!(sandbox.agent, Agent::Endpoint(_))
        };
        work.sandbox().is_some_and(is_native) && !has_own_python
    }

    /// How many cells all the pods run at once.
    pub fn seats(&self) -> usize {
        self.options.pods * self.options.seats_each()
    }

    pub fn costs(&self) -> HashMap<String, u64> {
        lock(&self.costs).clone()
    }

    pub(super) fn cost(&self, cell: &str) -> u64 {
        lock(&self.costs).get(cell).copied().unwrap_or(self.usual_cost)
    }

    pub(super) fn measured(&self, cell: &str, took: Duration) {
        lock(&self.costs).insert(cell.into(), took.as_millis() as u64);
    }

    /// Asks for the pods, unless that has been done.
    pub(super) fn start(self: &Arc<Self>) {
        self.started.call_once(|| _ = self.host.cleanup.spawn(muster::run(self.clone())));
    }

    /// Has the Job removed, which the run's clean-up then waits for.
    pub fn disband(&self) {
        self.over.cancel();
        if self.started.is_completed() {
            self.memos.keep_note(COSTS, &*lock(&self.costs));
        }
    }

    /// What the pods are like: as they last were with this image on this cluster, or else as the first one turns out to be.
    /// A dry run starts none, and then gets `None`.
    pub(super) async fn traits(self: &Arc<Self>, is_dry: bool) -> Result<Option<PodTraits>, PodsError> {
        self.runner().await;
        let mut changes = self.roster.state.subscribe();
        if is_dry || changes.borrow().traits.is_some() {
            return Ok(changes.borrow().traits.clone());
        }
        self.start();
        let state = changes.wait_for(|state| state.traits.is_some() || state.failure.is_some()).await;
        let state = state.expect("the roster outlives its watchers");
        state.traits.is_none().then(|| state.failure.clone()).flatten().map_or(Ok(state.traits.clone()), Err)
    }

    /// Notes what a pod is like. One that is not as the run's keys say cannot take part.
    pub(super) async fn recognise(&self, pod: &str, traits: PodTraits) -> Result<(), PodsError> {
        self.memos.keep_note(&self.runner().await.note, &traits);
        let mut known = None;
        self.roster.state.send_modify(|state| known = Some(state.traits.get_or_insert(traits.clone()).clone()));
        match known.filter(|known| *known != traits) {
            Some(known) => {
                Err(PodsError::Changed { pod: pod.into(), now: traits.to_string(), before: known.to_string() })
            }
            None => Ok(()),
        }
    }

    async fn runner(&self) -> &RunnerImage {
        let find = || async {
            let PodOptions { image: name, patch, cluster, .. } = &*self.options;
            let look = async |reference: String| {
                let image = Image { reference, base: "/".into(), pin: None };
                tokio::time::timeout(LOOKUP_TIME, self.host.images.resolve(&image)).await.ok()?.ok()
            };
            // A cluster for development is given its images from the Docker daemon, whatever their names say.
            let (named, built) = tokio::join!(look(name.clone()), look(format!("docker-daemon:{name}")));
            let is_in_registry = named.as_ref().is_some_and(|image| image.pullable().is_some());
            let digest = named.or(built).map(|image| image.digest);
            let note = format!("pods {}", Digest::of_value(&(BUILD, cluster.server(), name, &digest, patch)));
            let known: Option<PodTraits> = self.memos.note(&note).filter(|_| !self.is_forced);
            if known.is_some() && digest.is_none() && !name.contains('@') {
                (self.host.notify)(Notice::warning(format!(
                    "this machine cannot look up {name}, so it is taken to be the image that the pods last ran; if it \
                     has changed, use --force or a new name"
                )));
            }
            self.roster.state.send_modify(|state| state.traits = known);
            RunnerImage { is_in_registry, note }
        };
        self.runner.get_or_init(find).await
    }

    pub(super) async fn order(&self) -> JobOrder {
        let is_live = matches!(self.tape, Tape::Live);
        let keys = self.variables.iter().filter(|_| is_live).filter_map(|name| Some((name.clone(), variable(name)?)));
        let pulled = self.pulled.clone();
        let logins = tokio::task::spawn_blocking(move || image::variables_to_pull(&pulled)).await.unwrap_or_default();
        JobOrder {
            pods: self.options.pods,
            image: self.options.image.clone(),
            always_pulls: self.runner().await.is_in_registry,
            command: ["gauntlet", "pod", "hold", BUILD].map(String::from).into(),
            secrets: BTreeMap::from_iter(keys.chain(logins)),
            patch: self.options.patch.clone(),
        }
    }

    pub(super) fn brief(&self) -> RunBrief {
        let recording = match &self.tape {
            Tape::Replay(dir) => std::path::absolute(dir).ok(),
            Tape::Live | Tape::Record(_) => None,
        };
        let recording = recording.map(|dir| {
            let name = Digest::of("the recording");
            self.add_parcel(name, || Parcel::new(dir.display(), ParcelContent::Paths(vec![dir.clone()])));
            (name, dir)
        });
        RunBrief { plan: self.options.plan.clone(), jobs: self.options.jobs, recording }
    }

    /// The parcel of this name, which pods can ask for from now on.
    pub(super) fn add_parcel(&self, name: Digest, make: impl FnOnce() -> Arc<Parcel>) -> Arc<Parcel> {
        lock(&self.parcels).entry(name).or_insert_with(make).clone()
    }

    pub(super) async fn read_parcel(&self, name: Digest, offset: u64) -> Option<Bytes> {
        let parcel = lock(&self.parcels).get(&name).cloned()?;
        let read = parcel.read(&self.host, offset).await;
        read.inspect_err(|error| self.say_once(&Text::new(error.to_string()), Notice::Warning)).ok()
    }

    pub(super) fn meter(&self, cell: String) -> Arc<Meter> {
        lock(&self.meters).entry(cell).or_default().clone()
    }

    /// Every pod may have the same to say.
    pub(super) fn say_once(&self, text: &Text, notice: fn(Text) -> Notice<'static>) {
        if lock(&self.said).insert(text.to_string()) {
            (self.host.notify)(notice(text.clone()));
        }
    }
}
