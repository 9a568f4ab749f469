//! The signals that ask a run to end.

use std::{future::poll_fn, task::Poll};

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals(Vec<Signal>);

impl Signals {
    pub fn new() -> Self {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()];
        Self(kinds.into_iter().filter_map(|kind| signal(kind).ok()).collect())
    }

    pub async fn next(&mut self) {
        poll_fn(|cx| self.0.iter_mut().map(|it| it.poll_recv(cx)).find(Poll::is_ready).unwrap_or(Poll::Pending)).await;
    }
}
