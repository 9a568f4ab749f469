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

use super::output::AgentOutput;
use crate::{
    jail::{self, Guard, Spec, channel},
    sync::lock,
};

static NURSERY: Mutex<Option<OwnedFd>> = Mutex::new(None);
/// A warden that waits for its instructions.
static SPARE: Mutex<Option<WardenEnds>> = Mutex::new(None);

/// One side's ends of a warden's lifeline and of the pipe for its output.
pub struct WardenEnds {
    pub lifeline: OwnedFd,
    pub output: OwnedFd,
}

impl WardenEnds {
    /// Gauntlet's, then the warden's.
    fn pair() -> io::Result<(Self, Self)> {
        let ((ours, theirs), (reader, writer)) = (channel::pair()?, AgentOutput::bare_pipe()?);
        Ok((Self { lifeline: ours, output: reader }, Self { lifeline: theirs, output: writer }))
    }

    fn send_to(&self, nursery: &OwnedFd) -> io::Result<()> {
        channel::send(nursery, &(), &[self.lifeline.as_fd(), self.output.as_fd()])
    }
}

/// Gives `spec` to the spare warden, or else to a new one.
pub fn instruct_warden(spec: &Spec) -> io::Result<WardenEnds> {
    let instruct = |ends: &WardenEnds| channel::send_large(&ends.lifeline, spec, &[]);
    let spare = lock(&SPARE).take();
    // One that was killed, or could not be forked, has no end to send to.
    if let Some(spare) = spare.filter(|spare| instruct(spare).is_ok()) {
        return Ok(spare);
    }
    let (ours, theirs) = WardenEnds::pair()?;
    instruct(&ours)?;
    let mut nursery = lock(&NURSERY);
    if nursery.as_ref().is_none_or(|nursery| theirs.send_to(nursery).is_err()) {
        // This is the first sandbox, or somebody has killed the nursery.
        theirs.send_to(nursery.insert(start(spec)?))?;
    }
    Ok(ours)
}

/// Has the next sandbox's warden forked. Without it that sandbox only starts a little later.
pub fn fork_spare() {
    let mut spare = lock(&SPARE);
    if spare.is_none()
        && let Ok((ours, theirs)) = WardenEnds::pair()
        && lock(&NURSERY).as_ref().is_some_and(|nursery| theirs.send_to(nursery).is_ok())
    {
        *spare = Some(ours);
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
