//! The signals that ask a run to end.

use std::{future::poll_fn, task::Poll};

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals(Vec<Signal>);

impl Signals {
    pub fn new() -> Self {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()];
        let hangup = Some(SignalKind::hangup()).filter(|kind| !is_ignored(*kind));
        Self(kinds.into_iter().chain(hangup).filter_map(|kind| signal(kind).ok()).collect())
    }

    pub async fn next(&mut self) {
        poll_fn(|cx| self.0.iter_mut().map(|it| it.poll_recv(cx)).find(Poll::is_ready).unwrap_or(Poll::Pending)).await;
    }
}

/// Whether this process was started to outlive a signal, as `nohup` does it.
fn is_ignored(kind: SignalKind) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_none_or(|mask| mask >> (kind.as_raw_value() - 1) & 1 == 1)
}
