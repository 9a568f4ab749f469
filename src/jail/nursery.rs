//! The process from which every warden is forked. Loading this executable again would be a fifth of a sandbox's cost.
//!
//! It never holds a sandbox's instructions, so none can inherit another's. It ends when Gauntlet does.

use std::os::fd::OwnedFd;

use rustix::{process::WaitOptions, thread::UnshareFlags};

use super::{
    cgroup, channel,
    error::{Explain, Result},
    seccomp, warden,
};
use crate::sys::{self, process::OneThread};

/// Each request on standard input is a sandbox's lifeline and the pipe for its output.
pub fn run(close_descriptors: bool) -> ! {
    let process = OneThread::claim(close_descriptors);
    let gauntlet = std::os::unix::process::parent_id();
    seccomp::prepare();
    // The allocator asks for huge pages, and each short-lived fork would have one cleared for a few bytes.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    while let Ok(Some(((), fds))) = channel::receive(rustix::stdio::stdin()) {
        let Ok([lifeline, output]) = <[OwnedFd; 2]>::try_from(fds) else { continue };
        let forked = process.as_ref().forbidden("prepare to create its namespaces").and_then(|process| {
            Ok(process.fork(UnshareFlags::empty()).cannot("start its warden")?.is_none().then_some(process))
        });
        match forked {
            Ok(Some(process)) => match adopt(lifeline, output) {
                Ok(()) => warden::run(process),
                Err(_) => sys::process::exit(1),
            },
            Ok(None) => while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {},
            Err(error) => warden::refuse(&lifeline, error),
        }
    }
    while rustix::process::wait(WaitOptions::empty()).is_ok() {}
    cgroup::restore(gauntlet);
    sys::process::exit(0)
}

fn adopt(lifeline: OwnedFd, output: OwnedFd) -> Result<()> {
    let standard = rustix::stdio::dup2_stdin(lifeline).and_then(|()| rustix::stdio::dup2_stdout(&output));
    standard.and_then(|()| rustix::stdio::dup2_stderr(&output)).cannot("take its descriptors")
}
