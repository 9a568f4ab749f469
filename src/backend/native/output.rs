//! The tail of what an agent prints.

use std::{io, os::fd::OwnedFd, sync::Mutex, time::Duration};

use tokio::{io::AsyncReadExt, net::unix::pipe, sync::Notify};

use crate::{redact::Tail, sync::lock};

/// After this many bytes the reader rests, so that a flood stalls the agent instead of costing Gauntlet a core.
const BURST_BYTES: usize = 1 << 20;
const REST: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct AgentOutput {
    tail: Mutex<Tail>,
    arrived: Notify,
}

impl AgentOutput {
    pub fn pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
        let (reader, writer) = Self::bare_pipe()?;
        Ok((pipe::Receiver::from_owned_fd(reader)?, writer))
    }

    /// The same, for no runtime in particular.
    pub fn bare_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        // Opening /dev/stdout checks the pipe's mode, and the agent may be another user.
        rustix::fs::fchmod(&writer, rustix::fs::Mode::from_raw_mode(0o622))?;
        Ok((reader.into(), writer.into()))
    }

    /// Reads until every process that could write has gone.
    pub async fn collect(&self, reader: &mut pipe::Receiver) {
        Self::pour(reader, &[self]).await;
    }

    /// The same into `other` as well.
    pub async fn collect_also(&self, reader: &mut pipe::Receiver, other: &Self) {
        Self::pour(reader, &[self, other]).await;
    }

    async fn pour(reader: &mut pipe::Receiver, into: &[&Self]) {
        let (mut chunk, mut burst) = (Vec::with_capacity(16 << 10), 0);
        while let Ok(read @ 1..) = reader.read_buf(&mut chunk).await {
            into.iter().for_each(|output| output.push(&chunk));
            chunk.clear();
            burst += read;
            if burst >= BURST_BYTES {
                burst = 0;
                tokio::time::sleep(REST).await;
            }
        }
    }

    pub fn push(&self, bytes: &[u8]) {
        lock(&self.tail).push(bytes);
        self.arrived.notify_waiters();
    }

    /// Waits for a pause. A server such as uvicorn answers 500 first, and prints the traceback afterwards.
    pub async fn pause(&self) {
        const PAUSE: Duration = Duration::from_millis(300);
        let quiet = async { while tokio::time::timeout(PAUSE, self.arrived.notified()).await.is_ok() {} };
        let _still_printing = tokio::time::timeout(5 * PAUSE, quiet).await;
    }

    pub fn text(&self) -> String {
        lock(&self.tail).text()
    }
}
