//! Holds the sandbox as a whole to its memory limit.
//!
//! A cgroup needs root or delegation, and cannot tell memory from what is written. `RLIMIT_AS` is per process, and
//! breaks runtimes that reserve far more than they touch.
//!
//! So init measures what is really in use, the more often the less room is left.

use std::{io, os::fd::BorrowedFd, time::Duration};

use bytesize::ByteSize;

use super::{Guard, Spec, procfs};
use crate::sys;

/// Faster than processes can fault in fresh pages, in bytes a second.
const FILL_RATE: f64 = 8e9;

#[derive(Debug, thiserror::Error)]
pub enum Excess {
    #[error("used more than its {} of memory", ByteSize(*.0))]
    Memory(u64),
    #[error("started more than its {0} processes and threads")]
    Processes(u32),
}

pub struct LimitWatchdog<'a> {
    spec: &'a Spec,
    proc: BorrowedFd<'a>,
    /// The kernel exempts the host's root from `RLIMIT_NPROC`, which without a cgroup leaves only the count taken here.
    host_root: bool,
}

impl<'a> LimitWatchdog<'a> {
    pub const SOONEST: Duration = Duration::from_millis(10);
    const LATEST: Duration = Duration::from_millis(250);

    pub fn new(spec: &'a Spec, proc: BorrowedFd<'a>, host_root: bool) -> Self {
        Self { spec, proc, host_root }
    }

    /// Returns how long the next look can wait, or the limit that was passed.
    pub fn look(&self) -> io::Result<Result<Duration, Excess>> {
        if !self.spec.has(Guard::Pids) {
            return Ok(Ok(Self::LATEST));
        }
        let limits = self.spec.limits;
        let (mut threads, mut users) = (0u64, Vec::new());
        for pid in procfs::numbered(self.proc, ".")?.filter(|pid| *pid != 1) {
            let Ok(status) = procfs::read(self.proc, &format!("{pid}/status")) else { continue };
            threads += procfs::field(&status, "Threads").unwrap_or(0);
            if self.host_root && threads > u64::from(limits.processes) && self.spec.has(Guard::Processes) {
                return Ok(Err(Excess::Processes(limits.processes)));
            }
            users.extend(resident(&status).map(|bytes| (pid.to_string(), bytes)).or_else(|| self.living_thread(pid)));
        }

        let unowned = sys::shared_memory_pages() * sys::page_size();
        let mut used = unowned + users.iter().map(|(_, bytes)| bytes).sum::<u64>();
        if used > limits.memory {
            // That sum counts a page once for each process that shares it. The fair one walks page tables.
            used = unowned + users.iter().map(|(task, _)| self.fair_share(task)).sum::<u64>();
        }
        Ok(match limits.memory.checked_sub(used) {
            None if self.spec.has(Guard::Memory) => Err(Excess::Memory(limits.memory)),
            _ if self.host_root => Ok(Self::SOONEST),
            room => {
                Ok(Duration::from_secs_f64(room.unwrap_or(0) as f64 / FILL_RATE).clamp(Self::SOONEST, Self::LATEST))
            }
        })
    }

    /// A process whose first thread has exited shows no memory of its own, while its other threads use what they like.
    fn living_thread(&self, pid: u32) -> Option<(String, u64)> {
        procfs::numbered(self.proc, &format!("{pid}/task")).ok()?.find_map(|thread| {
            let task = format!("{pid}/task/{thread}");
            let bytes = resident(&procfs::read(self.proc, &format!("{task}/status")).ok()?)?;
            Some((task, bytes))
        })
    }

    fn fair_share(&self, task: &str) -> u64 {
        let read = |file: &str| procfs::read(self.proc, &format!("{task}/{file}")).unwrap_or_default();
        let (rollup, status) = (read("smaps_rollup"), read("status"));
        let shares = bytes(&rollup, &["Pss_Anon", "Pss_Shmem", "SwapPss"]).zip(bytes(&status, &["VmPTE"]));
        shares.map(|(pages, tables)| pages + tables).or_else(|| resident(&status)).unwrap_or(0)
    }
}

/// Whether this kernel's `/proc` gives the figures that the watchdog needs.
pub fn can_measure(proc: BorrowedFd<'_>) -> bool {
    procfs::read(proc, "self/status").is_ok_and(|status| resident(&status).is_some())
}

/// Memory that the kernel cannot simply drop, so not the pages of programs and libraries.
fn resident(status: &str) -> Option<u64> {
    bytes(status, &["RssAnon", "RssShmem", "VmSwap", "VmPTE"])
}

fn bytes(text: &str, fields: &[&str]) -> Option<u64> {
    fields.iter().map(|name| procfs::field(text, name).map(|kib| kib * 1024)).sum()
}
