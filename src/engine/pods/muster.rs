//! Looking after a run's Job: making it, linking to each pod that starts, saying why one does not, and removing it.
//!
//! The cluster places and replaces the pods. This only watches.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tokio::{task::JoinSet, time::sleep};

use super::{
    error::PodsError,
    fleet::Fleet,
    link::PodLink,
    message::{FromPod, PodTraits, ToPod},
    wire::{WireReader, WireSender},
};
use crate::{
    kubernetes::{LeasedJob, PodCommand, PodState, PodTrouble, SeenPod},
    record::Notice,
};

/// How often the pods are listed while some are missing, for each of them. A long list is asked for less often.
const GLANCE: Duration = Duration::from_millis(25);
const SHORTEST_GLANCE: Duration = Duration::from_millis(100);
/// How long the first pod waits for the others.
const GATHERING: Duration = Duration::from_secs(3);
/// A Job that has made no pod by now has been refused. An autoscaler takes longer to say that it will add a node.
const ADMISSION: Duration = Duration::from_secs(2);
const SCHEDULING: Duration = Duration::from_secs(12);
/// For a node to be added, and to pull a large image.
const PATIENCE: Duration = Duration::from_secs(600);
/// How often a running pod may fail to answer.
const ATTEMPTS: usize = 3;
const PAUSE: Duration = Duration::from_secs(2);

pub async fn run(fleet: Arc<Fleet>) {
    let Some(order) = fleet.over.run_until_cancelled(fleet.order()).await else { return };
    let (job, cluster) = (LeasedJob::new(&fleet.options.cluster), &fleet.options.cluster);
    let news = format!("starting the Job {} in the namespace {}", job.name, cluster.namespace);
    (fleet.host.notify)(Notice::info(news));
    // Not cancelled: a request that was under way could make the Job after it had been removed.
    let created = job.create(&order).await;
    let watch = async {
        tokio::select! {
            failure = Muster::new(&fleet, &job).watch() => failure,
            failure = renew(&job) => failure,
        }
    };
    let (failure, may_exist) = match created {
        Ok(()) => (fleet.over.run_until_cancelled(watch).await.and_then(Result::err), true),
        Err(error) => {
            let is_reached = error.status().is_some();
            (Some(error.into()), is_reached)
        }
    };
    let mut berths = Vec::new();
    fleet.roster.state.send_modify(|state| (state.failure, berths) = (failure, std::mem::take(&mut state.berths)));
    berths.iter().for_each(|berth| berth.link.end());
    if may_exist && let Err(error) = job.remove().await {
        tracing::debug!("the cluster will remove {} by itself, since this cannot: {error}", job.name);
    }
}

async fn renew(job: &LeasedJob<'_>) -> Result<Infallible, PodsError> {
    loop {
        sleep(LeasedJob::RENEWAL).await;
        if let Some(why) = job.renew().await? {
            return Err(PodsError::JobEnded(why));
        }
    }
}

/// How a link ended.
enum Parting {
    /// After it had been at work.
    Lost,
    /// Before the pod had said anything, with what is known of why.
    Mute(PodsError),
    Fatal(PodsError),
}

struct Muster<'a> {
    fleet: &'a Arc<Fleet>,
    job: &'a LeasedJob<'a>,
    lookups: Bytes,
    /// Each is a task of its own, so that no pod waits for a list of the others.
    links: JoinSet<(String, Parting)>,
    linked: HashSet<String>,
    /// When and why the last attempts to link to each pod failed.
    mute: HashMap<String, Vec<(Instant, PodsError)>>,
    /// When a pod was last at work, or else when the Job was made.
    last_work: Instant,
    first_work: Option<Instant>,
    has_warned: bool,
}

impl<'a> Muster<'a> {
    fn new(fleet: &'a Arc<Fleet>, job: &'a LeasedJob<'a>) -> Self {
        let lookups = postcard::to_stdvec(&fleet.options.lookups).expect("bytes serialise").into();
        let (links, linked, mute) = Default::default();
        Self {
            fleet,
            job,
            lookups,
            links,
            linked,
            mute,
            last_work: Instant::now(),
            first_work: None,
            has_warned: false,
        }
    }

    async fn watch(mut self) -> Result<Infallible, PodsError> {
        let wanted = self.fleet.options.pods;
        loop {
            tokio::select! {
                Some(Ok((pod, parting))) = self.links.join_next() => self.part(pod, parting)?,
                () = sleep(SHORTEST_GLANCE.max(GLANCE * wanted as u32)) => {}
            }
            let at_work = self.fleet.roster.state.borrow().berths.len();
            if at_work > 0 {
                self.last_work = Instant::now();
                let has_gathered =
                    at_work >= wanted || self.first_work.get_or_insert(self.last_work).elapsed() > GATHERING;
                self.fleet
                    .roster
                    .state
                    .send_if_modified(|state| has_gathered && !std::mem::replace(&mut state.is_open, true));
            }
            if self.linked.len() < wanted {
                self.look().await?;
            }
        }
    }

    fn part(&mut self, pod: String, parting: Parting) -> Result<(), PodsError> {
        self.linked.remove(&pod);
        match parting {
            Parting::Lost => {
                self.mute.remove(&pod);
                let news =
                    format!("the pod {pod} is lost; its unfinished trials go to the others, or to its replacement");
                (self.fleet.host.notify)(Notice::warning(news));
            }
            Parting::Mute(why) => self.mute.entry(pod).or_default().push((Instant::now(), why)),
            Parting::Fatal(why) => return Err(why),
        }
        Ok(())
    }

    /// Links to the pods that have started. Trouble ends the run only if no pod is left to do the work.
    async fn look(&mut self) -> Result<(), PodsError> {
        let (pods, waited) = (self.job.pods().await?, self.last_work.elapsed());
        let (mut hopeful, mut trouble) = (0, None);
        for SeenPod { name, state } in &pods {
            match state {
                PodState::Running(image) => {
                    self.link(name, image)?;
                    hopeful += 1;
                }
                PodState::Starting => hopeful += 1,
                PodState::Stuck(PodTrouble::Unschedulable(_)) if self.may_get_a_node(name).await? => hopeful += 1,
                PodState::Stuck(found) => trouble = Some(found.clone()),
                PodState::Ending => {}
            }
        }
        if trouble.is_none() && pods.len() < self.fleet.options.pods && self.job.age() > ADMISSION {
            let refusal = self.job.events(&self.job.name).await?.pop().filter(|(reason, _)| reason == "FailedCreate");
            trouble = refusal.map(|(_, message)| PodTrouble::Unadmitted(message));
        }
        match trouble {
            Some(trouble) if hopeful == 0 => Err(trouble.into()),
            Some(trouble) if !self.linked.is_empty() && !std::mem::replace(&mut self.has_warned, true) => {
                (self.fleet.host.notify)(Notice::warning(format!("the run goes on with fewer pods, since {trouble}")));
                Ok(())
            }
            _ if waited > PATIENCE => {
                let about = pods.last().map_or(&self.job.name, |pod| &pod.name);
                let last = self.job.events(about).await?.pop().map(|(_, message)| format!(" ({message})"));
                let (minutes, job) = (PATIENCE.as_secs() / 60, self.job.name.clone());
                Err(PodsError::NoPod { minutes, job, last: last.unwrap_or_default() })
            }
            _ => Ok(()),
        }
    }

    async fn may_get_a_node(&self, pod: &str) -> Result<bool, PodsError> {
        if self.job.age() < SCHEDULING || self.linked.is_empty() && self.last_work.elapsed() < SCHEDULING {
            return Ok(true);
        }
        // As Cluster Autoscaler and Karpenter announce it.
        let is_promise = |(reason, _): &(String, String)| matches!(reason.as_str(), "TriggeredScaleUp" | "Nominated");
        Ok(self.linked.is_empty() && self.job.events(pod).await?.iter().any(is_promise))
    }

    fn link(&mut self, pod: &str, image: &str) -> Result<(), PodsError> {
        // A pod that has just gone is listed as running for a while, so one attempt does not follow on another.
        match self.mute.get(pod).map_or(&[][..], Vec::as_slice) {
            [.., (when, _)] if when.elapsed() < PAUSE => return Ok(()),
            attempts @ [.., (_, why)] if attempts.len() >= ATTEMPTS => {
                return if self.linked.is_empty() { Err(why.clone()) } else { Ok(()) };
            }
            _ => {}
        }
        if self.linked.insert(pod.into()) {
            let (pod, attending) =
                (pod.to_owned(), attend(self.fleet.clone(), pod.into(), image.into(), self.lookups.clone()));
            self.links.spawn(async move { (pod, attending.await) });
        }
        Ok(())
    }
}

/// Starts the runner in a pod, and serves it for as long as it lasts.
async fn attend(fleet: Arc<Fleet>, pod: String, image: String, lookups: Bytes) -> Parting {
    const LAST_WORDS: Duration = Duration::from_secs(1);
    let PodCommand { stream, last_words } =
        match PodCommand::start(&fleet.options.cluster, &pod, &["gauntlet", "pod", "work"]).await {
            Ok(command) => command,
            Err(error) => return Parting::Mute(error.into()),
        };
    let (reader, writer) = tokio::io::split(stream);
    let (mut reader, wire) = (WireReader::new(reader), WireSender::new(writer));
    wire.send_with(&ToPod::Brief(fleet.brief()), lookups);
    let protections = match reader.next().await {
        Ok((FromPod::Ready(Ok(protections)), _)) => protections,
        Ok((FromPod::Ready(Err(why)), _)) => return Parting::Fatal(PodsError::Unfit { pod, why }),
        Ok(_) | Err(_) => {
            let said = tokio::time::timeout(LAST_WORDS, last_words).await.ok().and_then(Result::ok);
            return Parting::Mute(PodsError::Unfit {
                pod,
                why: format!("it does not answer. {}", said.unwrap_or_default()),
            });
        }
    };
    if let Err(error) = fleet.recognise(&pod, PodTraits { image, protections }).await {
        return Parting::Fatal(error);
    }
    tracing::debug!(pod, "a pod is ready");
    let link = PodLink::new(pod, wire);
    fleet.roster.add(link.clone());
    link.serve(&fleet, reader).await;
    fleet.roster.remove(&link);
    link.end();
    Parting::Lost
}
