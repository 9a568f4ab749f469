//! One process of a world program, which is asked one thing at a time.
//!
//! A task of its own holds the pipes. So a caller that gives up, as when the agent hangs up on a tool call, leaves no
//! answer behind for the next one to take as its own.

use std::{
    io,
    process::Stdio,
    sync::{Arc, OnceLock},
    time::Duration,
};

use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdout, Command},
    sync::{mpsc, oneshot},
};
use tokio_util::task::AbortOnDropHandle;

use super::{error::WorldFault, protocol::WorldRequest};
use crate::{
    redact::Tail,
    suite::process::{self, Finished, Tree},
    verdict::excerpt,
};

/// The longest answer, in MiB.
const MOST_MIB: u64 = 16;
/// How long a program gets to exit once its input has closed.
const GRACE: Duration = Duration::from_secs(5);

pub struct WorldLink {
    /// `None` asks the program to exit.
    requests: mpsc::UnboundedSender<Option<PendingRequest>>,
    /// Why the program was given up.
    fault: Arc<OnceLock<Arc<WorldFault>>>,
    _task: AbortOnDropHandle<()>,
}

struct PendingRequest {
    request: &'static str,
    line: String,
    timeout: Duration,
    deliver: AnswerDelivery,
}

/// Reads an answer, and passes it to whoever asked.
type AnswerDelivery = Box<dyn FnOnce(&[u8]) -> serde_json::Result<()> + Send>;

/// What a program may give in place of any answer.
#[derive(Deserialize)]
pub struct Apology {
    error: String,
}

impl WorldLink {
    pub fn open(command: Command) -> io::Result<Self> {
        let mut running = RunningWorld::start(command)?;
        let (requests, mut queue) = mpsc::unbounded_channel();
        let fault = Arc::<OnceLock<_>>::default();
        let noted = fault.clone();
        let task = tokio::spawn(async move {
            while let Some(Some(pending)) = queue.recv().await {
                // After a stray line or a late one, no answer could be matched to its request.
                if let Err(fault) = running.answer(pending).await {
                    noted.get_or_init(|| Arc::new(fault));
                    return;
                }
            }
            running.finish().await;
        });
        Ok(Self { requests, fault, _task: AbortOnDropHandle::new(task) })
    }

    pub fn is_broken(&self) -> bool {
        self.fault.get().is_some()
    }

    pub async fn ask<T>(&self, request: &WorldRequest<'_>, timeout: Duration) -> Result<T, Arc<WorldFault>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        match self.tell(request, timeout).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(Apology { error: why })) => Err(Arc::new(WorldFault::Declined { request: request.word(), why })),
            Err(_) => {
                self.requests.closed().await;
                Err(self.fault.get().cloned().unwrap_or_else(|| Arc::new(WorldFault::Stopped)))
            }
        }
    }

    /// Sends a request, whether or not anyone waits for its answer.
    pub fn tell<T>(&self, request: &WorldRequest<'_>, timeout: Duration) -> oneshot::Receiver<Result<T, Apology>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let deliver = move |line: &[u8]| {
            let read = serde_json::from_slice(line).map(Ok);
            let read = read.or_else(|cause| serde_json::from_slice(line).map(Err).map_err(|_| cause))?;
            let _ = answer.send(read);
            Ok(())
        };
        let line = serde_json::to_string(request).expect("a request serialises") + "\n";
        let pending = PendingRequest { request: request.word(), line, timeout, deliver: Box::new(deliver) };
        let _ = self.requests.send(Some(pending));
        answered
    }

    /// Lets the program answer what it has been sent, and tidy up.
    pub async fn close(&self) {
        let _ = self.requests.send(None);
        self.requests.closed().await;
    }
}

struct RunningWorld {
    child: Child,
    tree: Tree,
    answers: BufReader<ChildStdout>,
    log: AbortOnDropHandle<Tail>,
}

impl RunningWorld {
    fn start(mut command: Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut child, tree) = Tree::spawn(command)?;
        let (answers, mut log) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let log = tokio::spawn(async move {
            let mut tail = Tail::default();
            process::follow(&mut log, &mut tail).await;
            tail
        });
        Ok(Self { child, tree, answers: BufReader::new(answers), log: AbortOnDropHandle::new(log) })
    }

    async fn answer(
        &mut self,
        PendingRequest { request, line, timeout, deliver }: PendingRequest,
    ) -> Result<(), WorldFault> {
        let Ok(answer) = tokio::time::timeout(timeout, self.exchange(&line)).await else {
            return Err(WorldFault::Silent { request, waited: timeout });
        };
        match answer.unwrap_or_default() {
            answer if answer.len() as u64 == MOST_MIB << 20 => Err(WorldFault::TooLong { request, most: MOST_MIB }),
            answer if answer.is_empty() => Err(WorldFault::Ended { request, how: self.finish().await }),
            answer => deliver(&answer).map_err(|cause| WorldFault::Malformed {
                request,
                line: excerpt(String::from_utf8_lossy(&answer).trim_end()),
                cause,
            }),
        }
    }

    async fn exchange(&mut self, line: &str) -> io::Result<Vec<u8>> {
        self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(line.as_bytes()).await?;
        let mut answer = Vec::new();
        (&mut self.answers).take(MOST_MIB << 20).read_until(b'\n', &mut answer).await?;
        Ok(answer)
    }

    /// Closes its input, and waits for it to exit.
    async fn finish(&mut self) -> Finished {
        let status = tokio::time::timeout(GRACE, self.child.wait()).await.ok().and_then(Result::ok);
        self.tree.kill_group();
        let log = tokio::time::timeout(GRACE, &mut self.log).await.ok().and_then(Result::ok);
        let output = log.unwrap_or_default().text();
        tracing::debug!(?status, "a world program has ended, after printing: {output}");
        Finished { status, output }
    }
}
