//! The first process of the sandbox. It holds capabilities over the namespaces, and the agent can neither see nor
//! signal it.

use std::{
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec},
    process::{DumpableBehavior, Gid, Pid, Signal, Uid, WaitOptions, WaitStatus},
    thread::UnshareFlags,
};

use super::{
    Confinement, Guard, HostFolder, JailError, JailReport, Protection, Spec, Started, agent,
    cgroup::Cgroup,
    channel,
    error::{Explain, Result},
    identity::Ids,
    mirror::MirrorKeeper,
    network::{self, Network},
    procfs,
    root::{self, NewRoot},
    spec::HOSTNAME,
    watch::Observer,
    watchdog::{self, LimitWatchdog},
};
use crate::sys::{self, process::OneThread};

const WITHOUT_CGROUP: &str = "With GAUNTLET_CGROUP=off it does without one";

pub fn run(
    process: &OneThread,
    mut spec: Spec,
    ids: Ids,
    mapped: Vec<(HostFolder, OwnedFd)>,
    cgroup: Cgroup,
    lifeline: BorrowedFd<'_>,
) -> Result<()> {
    cgroup.join().needs("join its cgroup", WITHOUT_CGROUP)?;
    // Before changing user, while a folder that only Gauntlet's own user can reach is still within reach.
    let borrowed = root::take(&spec, mapped)?;
    assume(ids).forbidden("take on its user")?;
    if spec.has(Guard::Hostname) {
        rustix::system::sethostname(HOSTNAME.as_bytes()).forbidden("set its host name")?;
        rustix::system::setdomainname(b"(none)").forbidden("set its domain name")?;
    }
    let root = root::enter(&mut spec, borrowed)?;
    let spec = &spec;
    let network = Network::set_up(spec, &root.proc)?;
    if spec.has(Guard::Seccomp) {
        // The agent's own is the one. This stands behind the filter, which forbids making more.
        procfs::set(&root.proc, "user/max_user_namespaces", "1").cannot("limit nested user namespaces")?;
    }

    let verified = verify(spec, &root)?;
    let held = cgroup.hold(&spec.limits).needs("set the limits of its cgroup", WITHOUT_CGROUP)?;

    let (progress, agents_end) = channel::pair().cannot("make a socket")?;
    let (turns, gauntlets_turns) = spec.turns.then(channel::pair).transpose().cannot("make a socket")?.unzip();
    let Some(agent) = process.fork(UnshareFlags::empty()).cannot("start the agent's process")? else {
        agent::run(process, spec, root, agents_end, turns)
    };
    drop((agents_end, turns));
    let mut confinement = hear(&progress)?.ok_or(JailError::DiedWhileConfined)?;
    confinement.enforced.extend(verified);
    rustix::process::fchdir(&root.proc).cannot("enter /proc")?;
    let (mut observer, sightings) = observe(spec, &root, agent)?.unzip();
    let keeper = keep_mirror(&root, agent, observer.is_some())?;
    if observer.is_some() || keeper.is_some() {
        channel::send(&progress, &(), &[]).cannot("release the agent's process")?;
    }
    // It now either fails, or closes the channel by executing.
    hear(&progress)?;
    let watchdog = LimitWatchdog::new(spec, root.processes(), confinement.host_root && !held.processes);

    let (sockets, gauntlets_end) = channel::pair().cannot("make a socket")?;
    let Network { listener, tap, blind, low_ports, resolver: _resolver } = network;
    let mut fds = vec![gauntlets_end.as_fd(), listener.as_fd(), root.processes()];
    fds.extend([&tap, &gauntlets_turns, &sightings].into_iter().flatten().map(AsFd::as_fd));
    fds.extend(observer.as_ref().map(Observer::inotify));
    let (tapped, mirrored, landmarks) = (tap.is_some(), keeper.is_some(), root.landmarks.clone());
    let stuck_folders = root.stuck_folders;
    let started = Started { confinement, held, stuck_folders, blind, tapped, mirrored, low_ports, landmarks };
    channel::send(lifeline, &JailReport::Started(started), &fds).cannot("report")?;
    // Closing a packet socket for the last time takes some 10 ms, which must not fall to this process's exit.
    drop((gauntlets_end, listener, tap, gauntlets_turns, sightings));

    let how = serve(process, agent, &watchdog, &mut observer, keeper, &sockets, lifeline).cannot("watch the agent")?;
    if let Some(observer) = observer {
        end_the_rest();
        observer.finish().cannot("report")?;
    }
    channel::send(lifeline, &JailReport::Ended(how), &[]).cannot("report")
}

/// Starts to watch the agent's process if the trial asks for that, and gives Gauntlet's end of the sightings.
fn observe<'a>(spec: &'a Spec, root: &'a NewRoot, agent: Pid) -> Result<Option<(Observer<'a>, OwnedFd)>> {
    let Some(watch) = &spec.watch else { return Ok(None) };
    let (ours, theirs) = UnixStream::pair().cannot("make a socket")?;
    let remedy = "That takes ptrace and inotify: kernel.yama.ptrace_scope must be below 3, no debugger may follow \
                  Gauntlet's children, and each sandbox takes one of fs.inotify.max_user_instances";
    let observer = Observer::start(spec, watch, root, agent, ours).needs("watch files and commands", remedy)?;
    Ok(Some((observer, theirs.into())))
}

/// Starts to show the agent's processes in the mirror, if there is one.
fn keep_mirror(root: &NewRoot, agent: Pid, is_traced: bool) -> Result<Option<MirrorKeeper<'_>>> {
    let Some(mirror) = &root.mirror else { return Ok(None) };
    if !is_traced {
        let remedy = "Where a container masks /proc that takes ptrace: kernel.yama.ptrace_scope must be below 3, and no \
                      debugger may follow Gauntlet's children";
        sys::trace::seize(agent).needs("follow the agent's processes", remedy)?;
    }
    MirrorKeeper::start(mirror, agent).map(Some).cannot("show the agent's process in /proc")
}

/// Kills the agent's other processes and waits for them, so that the files they held open are closed.
fn end_the_rest() {
    // To the kernel, the group of init is every process in its namespace.
    if rustix::process::getpid().is_init() && rustix::process::kill_process_group(Pid::INIT, Signal::KILL).is_ok() {
        while rustix::process::wait(WaitOptions::empty()).is_ok() {}
    }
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

/// What the agent's process reports next. `None` once it has closed the channel.
fn hear(progress: &OwnedFd) -> Result<Option<Confinement>> {
    let heard = channel::receive::<Result<Confinement>>(progress).cannot("hear from the agent's process")?;
    heard.map(|(result, _)| result).transpose()
}

/// The protections that are init's to check. Only a debug build's switch excuses one that does not hold.
fn verify(spec: &Spec, root: &NewRoot) -> Result<Vec<Protection>> {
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
    watchdog: &LimitWatchdog<'_>,
    observer: &mut Option<Observer<'_>>,
    mut keeper: Option<MirrorKeeper<'_>>,
    sockets: &OwnedFd,
    lifeline: BorrowedFd<'_>,
) -> io::Result<String> {
    let children = process.child_signals()?;
    let mut next_look = Instant::now() + LimitWatchdog::SOONEST;
    loop {
        // A bounded round, so that a stream of orphans cannot keep the watchdog waiting.
        let mut backlog = true;
        for _ in 0..4096 {
            let Some((task, status)) = rustix::process::wait(WaitOptions::NOHANG)? else {
                backlog = false;
                break;
            };
            if task == agent && !status.stopped() {
                return Ok(describe(status));
            }
            keeper.iter_mut().try_for_each(|keeper| keeper.follow(task, status))?;
            match observer {
                Some(observer) => observer.follow(task, status),
                None => sys::trace::pass_on(task, status),
            }
        }
        keeper.iter_mut().try_for_each(MirrorKeeper::tidy)?;
        observer.iter_mut().try_for_each(Observer::advance)?;
        if Instant::now() >= next_look {
            match watchdog.look()? {
                Ok(pause) => next_look = Instant::now() + pause,
                Err(excess) => return Ok(excess.to_string()),
            }
        }
        let pause = if backlog { Duration::ZERO } else { next_look.saturating_duration_since(Instant::now()) };
        let pause = observer.as_ref().and_then(Observer::patience).map_or(pause, |patience| patience.min(pause));
        let observed = observer.iter().flat_map(|observer| [Some(observer.requests()), observer.news()]).flatten();
        let fds = [lifeline, sockets.as_fd(), children.as_fd()].into_iter().chain(observed);
        let mut fds: Vec<_> = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let timeout = Timespec::try_from(pause).map_err(io::Error::other)?;
        rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, Some(&timeout)))?;
        let [let_go, asked, child_ended, requested] =
            std::array::from_fn(|index| fds.get(index).is_some_and(|fd| !fd.revents().is_empty()));
        let let_go = let_go || (requested && !observer.as_mut().is_some_and(Observer::take_requests));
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
