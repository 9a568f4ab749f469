//! A running jail, held by its lifeline.

use std::{
    io,
    os::fd::OwnedFd,
    sync::{Arc, LazyLock},
};

use tokio::{
    io::unix::AsyncFd,
    net::unix::pipe,
    sync::{Semaphore, oneshot, watch},
};
use tokio_util::task::TaskTracker;

use super::{error::NativeError, nursery, output::AgentOutput, sockets};
use crate::{
    jail::{JailError, JailReport, Spec, Started},
    sys,
};

/// A jail's first report, with its descriptors.
type FirstReport = Result<(Started, Vec<OwnedFd>), JailError>;

/// Dropping it ends the sandbox.
pub struct Warden {
    lifeline: Arc<AsyncFd<OwnedFd>>,
    /// How the agent ended. It is set once no process is left and all output has been read.
    ended: watch::Receiver<Option<String>>,
    pub output: Arc<AgentOutput>,
}

/// What a jail hands over once its agent runs.
pub struct Handover {
    pub started: Started,
    pub sockets: OwnedFd,
    pub listener: OwnedFd,
    pub proc: OwnedFd,
    pub tap: Option<OwnedFd>,
    pub turns: Option<OwnedFd>,
    /// The stream of sightings, and the inotify queue behind it.
    pub watch: Option<(OwnedFd, OwnedFd)>,
}

impl Warden {
    pub async fn start(spec: &Spec, cleanup: &TaskTracker) -> Result<(Self, Handover), NativeError> {
        // Building a jail is all CPU. Fifty that share it end up ready together, and late; in turn, the first agents
        // are already waiting for their models while the last are built.
        static TURNS: LazyLock<Semaphore> =
            LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1));
        let _turn = TURNS.acquire().await;
        let (first, handover) = oneshot::channel();
        let warden = Self::spawn(spec, cleanup, first).map_err(NativeError::Spawn)?;
        match handover.await {
            Ok(started) => Ok((warden, Handover::new(spec, started?)?)),
            Err(_) => {
                let how = warden.ended().await;
                Err(NativeError::Stillborn { how, output: warden.output() })
            }
        }
    }

    fn spawn(spec: &Spec, cleanup: &TaskTracker, first: oneshot::Sender<FirstReport>) -> io::Result<Self> {
        let ends = nursery::instruct_warden(spec)?;
        let lifeline = Arc::new(sys::net::asynchronous(ends.lifeline)?);
        let mut reader = pipe::Receiver::from_owned_fd(ends.output)?;

        let (output, (end, ended)) = (Arc::new(AgentOutput::default()), watch::channel(None));
        let (listening, collecting) = (lifeline.clone(), output.clone());
        cleanup.spawn(async move {
            let (how, ()) = tokio::join!(follow(&listening, first), collecting.collect(&mut reader));
            tracing::debug!("the sandboxed agent {how}");
            end.send_replace(Some(how));
        });
        Ok(Self { lifeline, ended, output })
    }

    pub async fn ended(&self) -> String {
        let how = self.ended.clone().wait_for(Option::is_some).await.ok().and_then(|how| how.clone());
        how.unwrap_or_else(|| "was stopped".into())
    }

    pub fn has_ended(&self) -> bool {
        self.ended.borrow().is_some()
    }

    pub fn output(&self) -> String {
        self.output.text()
    }

    /// Tells the sandbox to end.
    pub fn let_go(&self) {
        // An error means that it has.
        let _ = rustix::net::shutdown(self.lifeline.get_ref(), rustix::net::Shutdown::Write);
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        self.let_go();
    }
}

/// Passes on the jail's first report, and says how it ended. The warden closes the lifeline last of all.
async fn follow(lifeline: &AsyncFd<OwnedFd>, first: oneshot::Sender<FirstReport>) -> String {
    let (mut first, mut how) = (Some(first), None);
    while let Ok(Some((report, fds))) = sockets::receive(lifeline).await {
        let outcome = match report {
            JailReport::Started(started) => Ok((started, fds)),
            JailReport::Failed(failure) => Err(failure),
            JailReport::Ended(reason) => {
                how = Some(reason);
                continue;
            }
        };
        match (first.take(), outcome) {
            (Some(first), outcome) => drop(first.send(outcome)),
            (None, outcome) => how = outcome.err().map(|failure| format!("was stopped, because {failure}")),
        }
    }
    drop(first);
    let _ = rustix::net::shutdown(lifeline.get_ref(), rustix::net::Shutdown::Write);
    how.unwrap_or_else(|| "was killed from outside".into())
}

impl Handover {
    fn new(spec: &Spec, (started, fds): (Started, Vec<OwnedFd>)) -> Result<Self, NativeError> {
        let mut fds = fds.into_iter();
        let mut next = || fds.next().ok_or(NativeError::OutOfDescriptors);
        let (sockets, listener, proc) = (next()?, next()?, next()?);
        let tap = if started.tapped { Some(next()?) } else { None };
        let turns = if spec.turns { Some(next()?) } else { None };
        let watch = if spec.watch.is_some() { Some((next()?, next()?)) } else { None };
        Ok(Self { started, sockets, listener, proc, tap, turns, watch })
    }
}
