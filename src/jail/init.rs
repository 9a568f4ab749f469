//! The first process of the sandbox. It holds capabilities over the namespaces, and the agent can neither see nor
//! signal it.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Instant,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec},
    process::{DumpableBehavior, Gid, Pid, Signal, Uid, WaitOptions, WaitStatus},
    thread::UnshareFlags,
};

use super::{
    Confinement, Failure, Guard, Protection, Report, Spec, Started, agent, channel,
    failure::{Context, Result},
    identity::Ids,
    network::{self, Network},
    procfs,
    root::{self, Root},
    watchdog::{self, Watchdog},
};
use crate::sys::{self, process::OneThread};

pub const HOSTNAME: &str = "sandbox";

pub fn run(process: &OneThread, spec: &Spec, ids: Ids, tree: Option<OwnedFd>, lifeline: BorrowedFd<'_>) -> Result<()> {
    // Before changing user, while a folder that only Gauntlet's own user can reach is still within reach.
    let tree = root::take(spec, tree)?;
    assume(ids).forbidden("take on its user")?;
    if spec.has(Guard::Hostname) {
        rustix::system::sethostname(HOSTNAME.as_bytes()).forbidden("set its host name")?;
        rustix::system::setdomainname(b"(none)").forbidden("set its domain name")?;
    }
    let root = root::enter(spec, tree)?;
    let network = Network::set_up(spec, &root.proc)?;
    if spec.has(Guard::Seccomp) {
        // The agent's own is the one. This stands behind the filter, which forbids making more.
        procfs::write(&root.proc, "sys/user/max_user_namespaces", "1").cannot("limit nested user namespaces")?;
    }

    let verified = verify(spec, &root)?;

    let (progress, agents_end) = channel::pair().cannot("make a socket")?;
    let Some(agent) = process.fork(UnshareFlags::empty()).cannot("start the agent's process")? else {
        agent::run(process, spec, root, agents_end)
    };
    drop(agents_end);
    let mut confinement = wait_for_exec(&progress)?;
    let watchdog = Watchdog::new(spec, root.proc.as_fd(), confinement.host_root);
    confinement.enforced.extend(verified);

    let (sockets, gauntlets_end) = channel::pair().cannot("make a socket")?;
    let Network { listener, tap, blind, resolver: _resolver } = network;
    let mut fds = vec![gauntlets_end.as_fd(), listener.as_fd(), root.proc.as_fd()];
    fds.extend(tap.as_ref().map(AsFd::as_fd));
    channel::send(lifeline, &Report::Started(Started { confinement, blind }), &fds).cannot("report")?;
    // Closing a packet socket for the last time takes some 10 ms, which must not fall to this process's exit.
    drop((gauntlets_end, listener, tap));

    let how = serve(process, agent, &watchdog, &sockets, lifeline).cannot("watch the agent")?;
    channel::send(lifeline, &Report::Ended(how), &[]).cannot("report")
}

fn assume(ids: Ids) -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(ids.uid), Gid::from_raw(ids.gid));
    rustix::thread::set_thread_res_gid(gid, gid, gid)?;
    rustix::thread::set_thread_res_uid(uid, uid, uid)?;
    // A change of user clears both of these. Should the warden die before this, `serve` still has the lifeline.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::process::setsid()?;
    // It fails where the kernel has no keyrings or the quota is spent. The agent may not call `keyctl` either way.
    let _ = sys::process::leave_session_keyring();
    Ok(())
}

/// The agent's process reports its confinement, and then either fails or closes the channel by executing.
fn wait_for_exec(progress: &OwnedFd) -> Result<Confinement> {
    let mut last = Err(Failure::Other("the agent's process died while it was being confined".into()));
    while let Some((result, _)) = channel::receive(progress).cannot("hear from the agent's process")? {
        last = result;
    }
    last
}

/// The protections that are init's to check. Only a debug build's switch excuses one that does not hold.
fn verify(spec: &Spec, root: &Root) -> Result<Vec<Protection>> {
    // The fork that made this process made all of the namespaces or failed.
    let namespaces = [Guard::Pids, Guard::Network, Guard::Ipc, Guard::Hostname, Guard::HostRoot];
    let apart = rustix::process::getpid().is_init() && namespaces.iter().all(|guard| spec.has(*guard));
    let watching = spec.has(Guard::Pids) && watchdog::can_measure(root.proc.as_fd());
    let checks = [
        (Protection::Namespaces, apart),
        (Protection::MemoryLimit, watching && spec.has(Guard::Memory)),
        (Protection::ProcessLimit, watching && spec.has(Guard::Processes)),
        (Protection::DiskLimit, root.free_bytes.saturating_sub(spec.limits.disk) < sys::page_size()),
    ];
    match checks.iter().find(|(_, holds)| !holds) {
        Some((missing, _)) if spec.off.is_empty() => Err("this kernel does not show it to be in force")
            .needs(format_args!("confirm its {}", missing.name()), "Use Linux 5.14 or later, or another `--backend`"),
        _ => Ok(checks.into_iter().filter(|(_, holds)| *holds).map(|(protection, _)| protection).collect()),
    }
}

/// Runs until the sandbox must end, and says why.
fn serve(
    process: &OneThread,
    agent: Pid,
    watchdog: &Watchdog<'_>,
    sockets: &OwnedFd,
    lifeline: BorrowedFd<'_>,
) -> io::Result<String> {
    let children = process.child_signals()?;
    let mut next_look = Instant::now() + Watchdog::SOONEST;
    loop {
        // A bounded round, so that a stream of orphans cannot keep the watchdog waiting.
        for _ in 0..4096 {
            match rustix::process::wait(WaitOptions::NOHANG)? {
                Some((pid, status)) if pid == agent => return Ok(describe(status)),
                Some(_) => {}
                None => break,
            }
        }
        if Instant::now() >= next_look {
            match watchdog.look()? {
                Ok(pause) => next_look = Instant::now() + pause,
                Err(excess) => return Ok(excess.to_string()),
            }
        }
        let timeout =
            Timespec::try_from(next_look.saturating_duration_since(Instant::now())).map_err(io::Error::other)?;
        let mut fds =
            [lifeline, sockets.as_fd(), children.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, Some(&timeout)))?;
        let [let_go, asked, child_ended] = fds.map(|fd| !fd.revents().is_empty());
        if let_go || (asked && !network::answer(sockets)) {
            return Ok("was stopped".into());
        }
        if child_ended {
            rustix::io::read(&children, &mut [0; 1024])?;
        }
    }
}

fn describe(status: WaitStatus) -> String {
    match (status.exit_status(), status.terminating_signal().unwrap_or_default()) {
        (Some(code), _) => format!("exited with code {code}"),
        (None, libc::SIGSYS) => "was killed for a system call of another architecture, such as 32-bit x86".into(),
        (None, signal) => format!("was killed by signal {signal}"),
    }
}
