//! The tail of what an agent prints.

use std::{
    collections::VecDeque,
    io,
    os::fd::OwnedFd,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::{io::AsyncReadExt, net::unix::pipe};

const KEPT_BYTES: usize = 16 * 1024;
const SHOWN_LINES: usize = 20;

/// After this many bytes the reader rests, so that a flood stalls the agent instead of costing Gauntlet a core.
const BURST_BYTES: usize = 1 << 20;
const REST: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Output(Mutex<VecDeque<u8>>);

impl Output {
    pub fn pipe() -> io::Result<(pipe::Receiver, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        // Opening /dev/stdout checks the pipe's mode, and the agent may be another user.
        rustix::fs::fchmod(&writer, rustix::fs::Mode::from_raw_mode(0o622))?;
        Ok((pipe::Receiver::from_owned_fd(reader.into())?, writer.into()))
    }

    /// Reads until every process that could write has gone.
    pub async fn collect(&self, mut reader: pipe::Receiver) {
        let (mut chunk, mut burst) = (Vec::with_capacity(KEPT_BYTES), 0);
        while let Ok(read @ 1..) = reader.read_buf(&mut chunk).await {
            self.keep(&chunk);
            chunk.clear();
            burst += read;
            if burst >= BURST_BYTES {
                burst = 0;
                tokio::time::sleep(REST).await;
            }
        }
    }

    fn keep(&self, bytes: &[u8]) {
        let mut tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tail.extend(bytes);
        let excess = tail.len().saturating_sub(KEPT_BYTES);
        tail.drain(..excess);
    }

    pub fn last_lines(&self) -> String {
        let mut tail = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cut = tail.len() == KEPT_BYTES;
        let text = String::from_utf8_lossy(tail.make_contiguous());
        // Half a secret has lost the shape by which it would be redacted.
        let text = if cut { text.trim_start_matches(|c: char| !c.is_whitespace()) } else { &text };
        let lines: Vec<_> = text.trim_end().lines().collect();
        lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n")
    }
}
