//! A running jail, held by its lifeline.

use std::{
    io,
    os::fd::OwnedFd,
    process::Stdio,
    sync::{Arc, LazyLock, Once},
};

use rustix::process::{Resource, Rlimit};
use tokio::{
    io::unix::AsyncFd,
    process::{Child, Command},
    sync::{Semaphore, oneshot, watch},
};
use tokio_util::task::TaskTracker;

use super::{output::Output, sockets};
use crate::{
    jail::{self, Failure, Guard, Report, Spec, Started, channel},
    sys,
};

/// Dropping it ends the sandbox.
pub struct Warden {
    lifeline: Arc<AsyncFd<OwnedFd>>,
    /// How the agent ended. It is set once no process is left and all output has been read.
    ended: watch::Receiver<Option<String>>,
    output: Arc<Output>,
}

/// What a jail hands over once its agent runs.
pub struct Handover {
    pub started: Started,
    pub sockets: OwnedFd,
    pub listener: OwnedFd,
    pub proc: OwnedFd,
    pub tap: Option<OwnedFd>,
}

impl Warden {
    pub async fn start(spec: &Spec, cleanup: &TaskTracker) -> Result<(Self, Handover), Failure> {
        // Building a jail is all CPU. Fifty that share it end up ready together, and late; in turn, the first agents
        // are already waiting for their models while the last are built.
        static TURNS: LazyLock<Semaphore> =
            LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1));
        let _turn = TURNS.acquire().await;
        let (first, handover) = oneshot::channel();
        let warden = Self::spawn(spec, cleanup, first)
            .map_err(|error| Failure::Other(format!("cannot start the sandbox's process: {error}")))?;
        match handover.await {
            Ok(handover) => Ok((warden, handover?)),
            Err(_) => {
                let how = warden.ended().await;
                Err(Failure::Other(format!("the sandbox {how} before it had started: {}", warden.output())))
            }
        }
    }

    fn spawn(
        spec: &Spec,
        cleanup: &TaskTracker,
        first: oneshot::Sender<Result<Handover, Failure>>,
    ) -> io::Result<Self> {
        static DESCRIPTORS: Once = Once::new();
        DESCRIPTORS.call_once(allow_more_descriptors);

        let (ours, theirs) = channel::pair()?;
        channel::send_large(&ours, spec)?;
        let (reader, writer) = Output::pipe()?;
        // Unlike its path, this link still leads here after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        // A process group of its own, so that Ctrl-C reaches Gauntlet alone and no cell reports a crash.
        command
            .arg0(jail::WARDEN)
            .process_group(0)
            .stdin(theirs)
            .stdout(writer.try_clone()?)
            .stderr(Stdio::from(writer));
        if spec.has(Guard::Environment) {
            command.env_clear();
        }
        let lifeline = Arc::new(sys::net::asynchronous(ours)?);
        let child = command.spawn()?;

        let (output, (end, ended)) = (Arc::new(Output::default()), watch::channel(None));
        let (listening, collecting) = (lifeline.clone(), output.clone());
        cleanup.spawn(async move {
            let (how, ()) = tokio::join!(follow(&listening, child, first), collecting.collect(reader));
            end.send_replace(Some(how));
        });
        Ok(Self { lifeline, ended, output })
    }

    pub async fn ended(&self) -> String {
        let how = self.ended.clone().wait_for(Option::is_some).await.ok().and_then(|how| how.clone());
        how.unwrap_or_else(|| "was stopped".into())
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

/// Passes on the jail's first report, and says how it ended once it has gone.
async fn follow(
    lifeline: &AsyncFd<OwnedFd>,
    mut warden: Child,
    first: oneshot::Sender<Result<Handover, Failure>>,
) -> String {
    let (mut first, mut how) = (Some(first), None);
    while let Ok(Some((report, fds))) = sockets::receive(lifeline).await {
        let outcome = match report {
            Report::Started(started) => Handover::new(started, fds),
            Report::Failed(failure) => Err(failure),
            Report::Ended(reason) => {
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
    let _ = warden.wait().await;
    how.unwrap_or_else(|| "was killed from outside".into())
}

impl Handover {
    fn new(started: Started, fds: Vec<OwnedFd>) -> Result<Self, Failure> {
        let mut fds = fds.into_iter();
        match [(); 4].map(|()| fds.next()) {
            [Some(sockets), Some(listener), Some(proc), tap] if tap.is_some() || started.blind.is_some() => {
                Ok(Self { started, sockets, listener, proc, tap })
            }
            _ => Err(Failure::Other("Gauntlet has run out of file descriptors: lower -j, or raise `ulimit -n`".into())),
        }
    }
}

/// The customary 1,024 would let one agent's connections starve every other cell.
fn allow_more_descriptors() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(65_536);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
