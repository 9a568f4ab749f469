//! What the jobs of one run share, and what each hands back.

use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

use super::{
    inputs::{FileSet, InputError, Inputs},
    options::Options,
    pods::{Fleet, PodLauncher, PodsError},
    walks::Walks,
};
use crate::{
    agent::Subject,
    backend::{self, Host, Launcher},
    cache::{BUILD, CacheEntry, Ingredients, LastRun, Listing, PlanMemos, Store},
    digest::Digest,
    graph::{Graph, Part},
    llm::Meter,
    model::{Node, Sandbox},
    record::{NodeReport, Notice, Notify, Outcome, Skip, Status},
    redact::Text,
    suite::Installs,
    sync::lock,
    witness,
};

static VERSION: LazyLock<Digest> = LazyLock::new(|| Digest::of(BUILD));

/// By the sandbox's address and the node's needs: a task among those may have rebuilt the image.
type Prepared<T> = Mutex<HashMap<(usize, Vec<usize>), Arc<OnceCell<T>>>>;

pub struct Run {
    pub graph: Graph,
    pub partial: Vec<bool>,
    pub options: Options,
    pub host: Arc<Host>,
    pub store: Store,
    /// Nothing is to be started or stored.
    pub is_dry: bool,
    /// Cancelled by a signal.
    pub stopping: CancellationToken,
    pub memos: Arc<PlanMemos>,
    pub witnesses: Arc<witness::Witnesses>,
    pub installs: Installs,
    slots: Arc<Semaphore>,
    pub fleet: Option<Arc<Fleet>>,
    launchers: Prepared<Result<Arc<dyn Launcher>, backend::BackendError>>,
    pod_launchers: Prepared<Result<Arc<PodLauncher>, PodsError>>,
    store_failed: AtomicBool,
    walks: Walks,
    began: Instant,
    /// When a node last ran, and so may have written files.
    disturbed: Mutex<Instant>,
}

/// A node that has finished.
pub struct Done {
    pub report: NodeReport,
    pub stamp: Stamp,
    pub last_run: Option<LastRun>,
}

/// What the keys of its dependents hold of a node.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    /// For tasks and gates: its key and, for a task, its outputs.
    pub whole: Digest,
    /// For cells: the same, without the probes of any suite. Editing those changes no other suite's agent.
    pub footing: Digest,
}

/// Why the cache cannot answer for a node.
#[derive(Clone, Copy, Debug)]
pub enum Miss {
    /// Nothing is stored under its key.
    Unknown,
    Because(&'static str),
}

impl Miss {
    pub const FORCED: Self = Self::Because("--force was given");
    pub const EXPIRED: Self = Self::Because("its result is older than its `max-age`");
}

impl Run {
    pub fn new(Part { graph, partial }: Part, options: Options, notify: Notify, is_dry: bool) -> Arc<Self> {
        let store = Store::new(&options.cache_dir);
        let memos = options
            .memos
            .clone()
            .unwrap_or_else(|| PlanMemos::new(&options.cache_dir, graph.path.as_ref(), options.force));
        let host = Host::new(options.cache_dir.clone(), options.offline, memos.files.clone(), notify);
        let witnesses = witness::Witnesses::new(options.tape.clone());
        Arc::new(Self {
            fleet: Fleet::new(&options, &graph, &host, &witnesses.models, &memos),
            host,
            witnesses,
            installs: Installs::default(),
            slots: Arc::new(Semaphore::new(options.jobs.all)),
            launchers: Mutex::default(),
            pod_launchers: Mutex::default(),
            store_failed: false.into(),
            is_dry,
            stopping: CancellationToken::new(),
            walks: Walks::default(),
            began: Instant::now(),
            disturbed: Instant::now().into(),
            graph,
            partial,
            options,
            store,
            memos,
        })
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs { files: &self.host.files, cache_dir: &self.options.cache_dir, out: self.options.out.as_ref() }
    }

    /// Announces that a node is not cached, and will run.
    pub fn start(&self, node: &Node) {
        self.memos.files.disturb();
        self.notify(Notice::Started { id: &node.id });
    }

    /// Notes that a node has run.
    pub fn disturb(&self) {
        *lock(&self.disturbed) = Instant::now();
    }

    /// The moment after which a node's files are as its needs left them.
    pub fn settled(&self, node: &Node) -> Instant {
        if node.needs.is_empty() { self.began } else { *lock(&self.disturbed) }
    }

    /// A cell's files, as they were at some time after `moment`.
    pub async fn files(self: &Arc<Self>, node: &Node, moment: Instant) -> Result<Ingredients, InputError> {
        let mut files = Ingredients::default();
        for set in FileSet::all_of(&node.work) {
            files.add_files(set.name(), &self.listing(&set, moment).await?);
        }
        Ok(files)
    }

    pub async fn listing(self: &Arc<Self>, set: &FileSet, moment: Instant) -> Result<Arc<Listing>, InputError> {
        let wanted = set.clone();
        self.walks.after(moment, set, self.blocking(move |run| run.inputs().of_set(&wanted).map(Arc::new))).await
    }

    pub fn notify(&self, notice: Notice<'_>) {
        (self.host.notify)(notice);
    }

    pub fn warn(&self, text: String) {
        self.notify(Notice::warning(text));
    }

    /// What every key starts with. `stamps` are those of the node's needs, in their order.
    pub fn basis(&self, node: &Node, stamps: &[Stamp]) -> Ingredients {
        let mut ingredients = Ingredients::default();
        ingredients.add_digest("Gauntlet's version", *VERSION);
        ingredients.add_digest("its name", Digest::of(&node.id));
        let mut needs: Vec<_> = node
            .needs
            .iter()
            .zip(stamps)
            .map(|(need, stamp)| {
                (
                    format!("its need {}", self.graph.nodes[*need].id),
                    if node.work.kind().is_cell() { stamp.footing } else { stamp.whole },
                )
            })
            .collect();
        needs.sort();
        ingredients.extend(needs);
        ingredients
    }

    pub async fn subject(&self, node: &Node, sandbox: &Arc<Sandbox>) -> Result<Subject, backend::BackendError> {
        let launcher = once(&self.launchers, node, sandbox, self.host.prepare(sandbox)).await?;
        Ok(self.subject_with(node, sandbox, launcher))
    }

    /// `None` for a cell that runs on this machine.
    pub async fn pod_launcher(
        &self,
        node: &Node,
        sandbox: &Arc<Sandbox>,
    ) -> Result<Option<Arc<PodLauncher>>, PodsError> {
        let Some(fleet) = self.fleet.as_ref().filter(|_| Fleet::takes(&node.work)) else { return Ok(None) };
        once(&self.pod_launchers, node, sandbox, PodLauncher::new(fleet, sandbox, self.is_dry)).await.map(Some)
    }

    pub fn subject_with(&self, node: &Node, sandbox: &Arc<Sandbox>, launcher: Arc<dyn Launcher>) -> Subject {
        Subject {
            id: node.id.clone(),
            sandbox: sandbox.clone(),
            launcher,
            host: self.host.clone(),
            witnesses: self.witnesses.clone(),
            meter: Meter::new(&node.id).into(),
            slots: self.slots.clone(),
            history: Arc::default(),
            dealer: None,
            workload: Arc::default(),
            is_dry: self.is_dry,
            stopping: self.stopping.clone(),
        }
    }

    /// The shared cache's entry, if there is one and it is young enough.
    pub async fn shared_entry(&self, node: &Node, key: Digest) -> Option<CacheEntry> {
        let entry = self.options.remote.as_ref()?.get(key, &self.host.notify).await?;
        (!CacheEntry::expired(entry.created(), node.max_age)).then_some(entry)
    }

    pub fn keep_here(&self, entry: &CacheEntry) {
        self.check_kept(self.store.put(entry));
    }

    /// A cache that cannot be written costs the next run time, and never this one its verdict.
    pub fn check_kept(&self, written: std::io::Result<()>) {
        if let Err(error) = written
            && !self.store_failed.swap(true, Ordering::Relaxed)
        {
            self.warn(format!("results cannot be cached: {error}; free some space, or choose another --cache-dir"));
        }
    }

    pub async fn keep(&self, entry: &CacheEntry) {
        self.keep_here(entry);
        if let Some(remote) = &self.options.remote {
            remote.put(entry, &self.host.notify).await;
        }
    }

    /// Runs file work off the runtime's threads.
    pub async fn blocking<T: Send + 'static>(self: &Arc<Self>, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let run = self.clone();
        tokio::task::spawn_blocking(move || work(&run))
            .await
            .unwrap_or_else(|failed| std::panic::resume_unwind(failed.into_panic()))
    }

    /// A node's report before anything is known of it.
    pub fn done(&self, node: &Node, status: Status) -> Done {
        let report = NodeReport {
            id: node.id.clone(),
            kind: node.work.kind(),
            name: node.name.clone(),
            cell: node.cell.clone(),
            agent: node.work.sandbox().map(|sandbox| sandbox.name.clone()),
            status,
            cached: false,
            key: None,
            duration_ms: 0,
            needs: node.needs.iter().map(|need| self.graph.nodes[*need].id.clone()).collect(),
            message: None,
            skipped: None,
            location: Some(node.origin.clone()),
            gate: None,
            outcome: Outcome::default(),
        };
        Done { report, stamp: Stamp::default(), last_run: None }
    }

    pub fn broken(&self, node: &Node, why: impl ToString) -> Done {
        let mut done = self.done(node, Status::Error);
        done.report.outcome = Outcome::broken(why.to_string());
        done
    }

    pub fn skipped(&self, node: &Node, skip: Skip, why: impl AsRef<str>) -> Done {
        let mut done = self.done(node, Status::Skipped);
        (done.report.skipped, done.report.message) = (Some(skip), Some(Text::new(why)));
        done
    }
}

async fn once<T: Clone>(all: &Prepared<T>, node: &Node, sandbox: &Arc<Sandbox>, prepare: impl Future<Output = T>) -> T {
    let prepared = lock(all).entry((Arc::as_ptr(sandbox).addr(), node.needs.clone())).or_default().clone();
    prepared.get_or_init(|| prepare).await.clone()
}
