//! The tail of what an agent prints.

use std::{io, os::fd::OwnedFd, sync::Mutex, time::Duration};

use tokio::{io::AsyncReadExt, net::unix::pipe};

use crate::{redact::Tail, sync::lock};

/// After this many bytes the reader rests, so that a flood stalls the agent instead of costing Gauntlet a core.
const BURST_BYTES: usize = 1 << 20;
const REST: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Output(Mutex<Tail>);

impl Output {
    pub fn pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        // Opening /dev/stdout checks the pipe's mode, and the agent may be another user.
        rustix::fs::fchmod(&writer, rustix::fs::Mode::from_raw_mode(0o622))?;
        Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer.into()))
    }

    /// Reads until every process that could write has gone.
    pub async fn collect(&self, mut reader: pipe::Receiver) {
        let (mut chunk, mut burst) = (Vec::with_capacity(16 << 10), 0);
        while let Ok(read @ 1..) = reader.read_buf(&mut chunk).await {
            lock(&self.0).push(&chunk);
            chunk.clear();
            burst += read;
            if burst >= BURST_BYTES {
                burst = 0;
                tokio::time::sleep(REST).await;
            }
        }
    }

    pub fn text(&self) -> String {
        lock(&self.0).text()
    }
}
