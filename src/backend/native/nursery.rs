//! Asking the one [`crate::jail`] process that forks wardens for another.

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
    process::{Command, Stdio},
    sync::Mutex,
};

use rustix::process::{Resource, Rlimit};

use crate::{
    jail::{self, Guard, Spec, channel},
    sync::lock,
};

pub fn fork_warden(spec: &Spec, lifeline: OwnedFd, output: OwnedFd) -> io::Result<()> {
    static NURSERY: Mutex<Option<OwnedFd>> = Mutex::new(None);
    let mut nursery = lock(&NURSERY);
    let ask = |nursery: &OwnedFd| channel::send(nursery, &(), &[lifeline.as_fd(), output.as_fd()]);
    match nursery.as_ref().map(ask) {
        Some(Ok(())) => Ok(()),
        // This is the first sandbox, or somebody has killed the nursery.
        None | Some(Err(_)) => ask(nursery.insert(start(spec)?)),
    }
}

fn start(spec: &Spec) -> io::Result<OwnedFd> {
    allow_more_descriptors();
    let (ours, theirs) = channel::pair()?;
    // Unlike its path, this link still leads here after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    // A process group of its own, so that Ctrl-C reaches Gauntlet alone and no cell reports a crash.
    command.arg0(jail::PROCESS_NAME).process_group(0).stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null());
    command.args((!spec.has(Guard::Descriptors)).then_some(jail::KEEP_DESCRIPTORS));
    if spec.has(Guard::Environment) {
        command.env_clear();
    }
    command.spawn()?;
    Ok(ours)
}

/// The customary 1,024 would let one agent's connections starve every other cell.
fn allow_more_descriptors() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(65_536);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
