//! Which connections are open, and whether any of them holds something that the journal does not have yet.
//!
//! This prevents one race: an agent sends a request without waiting for the answer, then replies, and the reply is
//! read first. The request would be charged to the next conversation, or to none.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::{Arc, Mutex, Weak},
    task::{Context, Poll},
    time::Duration,
};

use futures::task::AtomicWaker;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    sync::Notify,
    time::timeout,
};

use crate::{net::Stream, sync::lock};

pub const MAX_CONNECTIONS: usize = 200;
/// How long a connection that has sent nothing yet is given to start.
const OPENING: Duration = Duration::from_millis(50);
/// How long a request that has started is given to end.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Nothing has been read yet.
    Opening,
    /// Part of a request has been read.
    Receiving,
    /// The request is whole, and the witness is acting on it.
    Working,
    Idle,
    /// Idle, and asked to look once more for bytes.
    Asked,
}

#[derive(Default)]
pub struct Traffic {
    lines: Mutex<Vec<Weak<Line>>>,
    changed: Notify,
}

/// One connection.
pub struct Line {
    traffic: Arc<Traffic>,
    phase: Mutex<Phase>,
    task: AtomicWaker,
}

impl Traffic {
    /// `None` if too many are open.
    pub fn open(self: &Arc<Self>) -> Option<Arc<Line>> {
        let mut lines = lock(&self.lines);
        lines.retain(|line| line.strong_count() > 0);
        (lines.len() < MAX_CONNECTIONS).then(|| {
            let line =
                Arc::new(Line { traffic: self.clone(), phase: Mutex::new(Phase::Opening), task: AtomicWaker::new() });
            lines.push(Arc::downgrade(&line));
            line
        })
    }

    /// Waits until all that has been sent is in the journal. False if a request is still incomplete.
    pub async fn settle(&self) -> bool {
        if self.lines().is_empty() {
            return true;
        }
        _ = timeout(OPENING, self.until_none(|phase| phase == Phase::Opening)).await;
        for line in self.lines() {
            if line.change(Phase::Idle, Phase::Asked) || line.change(Phase::Opening, Phase::Asked) {
                line.task.wake();
            }
        }
        if timeout(GRACE, self.until_none(|phase| phase != Phase::Idle)).await.is_ok() {
            return true;
        }
        let mut whole = true;
        for line in self.lines() {
            // One wait is enough for a slow connection: later conversations do not pay for it again.
            whole &= std::mem::replace(&mut *lock(&line.phase), Phase::Idle) != Phase::Receiving;
        }
        whole
    }

    async fn until_none(&self, pending: impl Fn(Phase) -> bool) {
        loop {
            let changed = self.changed.notified();
            if !self.lines().iter().any(|line| pending(line.phase())) {
                return;
            }
            changed.await;
        }
    }

    fn lines(&self) -> Vec<Arc<Line>> {
        lock(&self.lines).iter().filter_map(Weak::upgrade).collect()
    }
}

impl Line {
    pub fn phase(&self) -> Phase {
        *lock(&self.phase)
    }

    pub fn enter(&self, phase: Phase) {
        *lock(&self.phase) = phase;
        self.traffic.changed.notify_waiters();
    }

    fn change(&self, from: Phase, to: Phase) -> bool {
        let mut phase = lock(&self.phase);
        let changes = *phase == from;
        if changes {
            *phase = to;
        }
        changes
    }

    /// Runs all that reads from this connection, polling it whenever [`Traffic::settle`] asks.
    pub async fn drive(&self, work: impl Future<Output = ()>) {
        let mut work = pin!(work);
        poll_fn(|context| {
            self.task.register(context.waker());
            let asked = self.phase() == Phase::Asked;
            let poll = work.as_mut().poll(context);
            if asked && self.change(Phase::Asked, Phase::Idle) {
                self.traffic.changed.notify_waiters();
            }
            poll
        })
        .await;
        self.enter(Phase::Idle);
    }

    pub fn watch(self: &Arc<Self>, stream: Box<dyn Stream>) -> Box<dyn Stream> {
        Box::new(Watched { stream, line: self.clone() })
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.traffic.changed.notify_waiters();
    }
}

/// A stream that tells its line when bytes arrive.
struct Watched {
    stream: Box<dyn Stream>,
    line: Arc<Line>,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let poll = Pin::new(&mut self.stream).poll_read(context, buffer);
        // HTTP allows empty lines between requests.
        if !buffer.filled()[before..].trim_ascii().is_empty() {
            self.line.enter(Phase::Receiving);
        }
        poll
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
