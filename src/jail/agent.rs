//! The process that gives up everything and then becomes the agent.

use std::{
    fs::File,
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
};

use rustix::{
    process::{DumpableBehavior, Resource, Rlimit, Signal, WaitOptions},
    thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets, UnshareFlags},
};

use super::{
    Confinement, Guard, JailError, Protection, Spec, channel,
    error::{Explain, Result},
    identity::{self, Ids},
    landlock, procfs, program,
    root::NewRoot,
    seccomp, turns, watch,
};
use crate::sys::{self, process::OneThread};

/// Also bounds the kernel memory that a process can tie up in pipes and sockets.
const OPEN_FILES: u64 = 4096;

/// `turns` is where Gauntlet asks for commands, if the agent is one that is started for each turn.
pub fn run(process: &OneThread, spec: &Spec, root: NewRoot, progress: OwnedFd, turns: Option<OwnedFd>) -> ! {
    let NewRoot { proc, ids, home, mirror, layers, .. } = root;
    let traced = spec.watch.is_some() || mirror.is_some();
    // An image could name one of these descriptors, in /proc/self/fd, as its working directory or its program's.
    drop((mirror, layers));
    let error = match (confine(process, spec, proc, ids, traced, &progress), turns) {
        (Err(error), _) => error,
        (Ok(()), Some(turns)) => process.continue_with(&turns, |turns| turns::serve(spec, &home, turns)),
        (Ok(()), None) => {
            program::unrunnable(spec, &spec.command, &program::command(spec, &home, &spec.command).exec())
        }
    };
    let _ = channel::send(&progress, &Result::<Confinement>::Err(error), &[]);
    sys::process::exit(127)
}

fn confine(process: &OneThread, spec: &Spec, proc: OwnedFd, ids: Ids, traced: bool, progress: &OwnedFd) -> Result<()> {
    // It consumes the descriptor, for the same reason.
    become_user(process, proc, ids)
        .needs("give the agent its user", "Each sandbox takes two user namespaces: raise `user.max_user_namespaces`")?;
    detach().cannot("detach the agent")?;
    std::env::set_current_dir(&spec.workdir)
        .cannot(format_args!("enter the working directory {:.200}", spec.workdir))?;

    let doubtful = spec.could_be_host_root || !spec.has(Guard::StandIn);
    let host_root = doubtful && is_exempt(process).cannot("test its limits")?;
    let mut confinement = Confinement { host_root, enforced: Vec::new() };
    limit(Resource::Core, 0).and_then(|()| limit(Resource::Nofile, OPEN_FILES)).cannot("set its limits")?;
    if spec.has(Guard::Processes) {
        // Only now: a user namespace inherits its creator's limit as a cap on the user as a whole.
        limit(Resource::Nproc, spec.limits.processes.into()).cannot("limit the agent's processes")?;
    }
    rustix::thread::set_no_new_privs(true).cannot("rule out new privileges")?;
    if spec.has(Guard::Landlock) && landlock::enforce(spec)? {
        confinement.enforced.push(Protection::Landlock);
    }
    if spec.has(Guard::Capabilities) {
        drop_capabilities().cannot("drop its capabilities")?;
        confinement.enforced.push(Protection::NoCapabilities);
    }
    if spec.has(Guard::Seccomp) {
        seccomp::enforce()?;
        confinement.enforced.push(Protection::Seccomp);
    }
    channel::send(progress, &Result::Ok(confinement), &[]).cannot("report")?;
    if spec.watch.is_some() {
        watch::install_filter()?;
    }
    if traced {
        channel::receive::<()>(progress).cannot("wait to be watched")?.ok_or(JailError::DiedWhileConfined)?;
    }
    // `exec` undoes this. Until then, it keeps the agent's other processes from looking into this one.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).cannot("close itself to the agent")
}

/// A user namespace of the agent's own lets it have any id, and counts its processes apart from init's.
fn become_user(process: &OneThread, proc: OwnedFd, ids: Ids) -> io::Result<()> {
    // The files in /proc/self belong to root until then.
    rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    let (this, outside) = (procfs::open(proc, "self")?, Ids::current());
    // If the host does run out of memory, the agent goes first.
    procfs::write(&this, "oom_score_adj", "1000")?;
    process.enter_new_user_namespace()?;
    identity::map(this, ids, outside)
}

fn detach() -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::process::setsid()?;
    // The nursery has turned them off.
    let _ = rustix::thread::disable_transparent_huge_pages(false);
    Ok(rustix::stdio::dup2_stdin(File::open("/dev/null")?)?)
}

/// Whether the kernel lets this user fork past `RLIMIT_NPROC`, as it does the host's real root however it is mapped.
fn is_exempt(process: &OneThread) -> io::Result<bool> {
    let before = rustix::process::getrlimit(Resource::Nproc);
    rustix::process::setrlimit(Resource::Nproc, Rlimit { current: Some(0), ..before })?;
    let forked = process.fork(UnshareFlags::empty());
    if let Ok(child) = forked {
        let Some(child) = child else { sys::process::exit(0) };
        rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    }
    rustix::process::setrlimit(Resource::Nproc, before)?;
    Ok(forked.is_ok())
}

fn limit(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(rustix::process::getrlimit(resource).maximum.map_or(most, |hard| hard.min(most)));
    Ok(rustix::process::setrlimit(resource, Rlimit { current: most, maximum: most })?)
}

fn drop_capabilities() -> io::Result<()> {
    // Otherwise an image that runs as root would get them all back from `exec`.
    rustix::thread::set_capabilities_secure_bits(
        CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED,
    )?;
    for bit in 0..u64::BITS {
        match rustix::thread::remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            // Past the last one that this kernel knows.
            Err(rustix::io::Errno::INVAL) => break,
            other => other?,
        }
    }
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    if rustix::thread::capabilities(None)?.permitted.is_empty() { Ok(()) } else { Err(io::Error::other("some remain")) }
}
