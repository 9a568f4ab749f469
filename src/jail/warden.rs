//! The process that stays outside the namespaces, where ids can be mapped and init can be killed.

use std::{
    fs, io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::MetadataExt,
    },
};

use rustix::{
    event::{PollFd, PollFlags},
    fs::CWD,
    mount::OpenTreeFlags,
    net::Shutdown,
    process::{Pid, PidfdFlags, Signal, WaitOptions},
    thread::{CapabilitySet, UnshareFlags},
};

use super::{
    Guard, HostFolder, JailError, JailReport, Spec,
    cgroup::{Cgroup, NoCgroup},
    channel,
    error::{Explain, Result},
    identity::{self, Ids},
    init, procfs,
};
use crate::sys::{self, process::OneThread};

pub fn run(process: &OneThread) -> ! {
    let lifeline = rustix::stdio::stdin();
    report(lifeline, supervise(process, lifeline));
    // Gauntlet waits for the lifeline and the output to close, and `exit` would first take down this process's memory.
    let _ = rustix::stdio::dup2_stdout(lifeline).and_then(|()| rustix::stdio::dup2_stderr(lifeline));
    let _ = rustix::net::shutdown(lifeline, Shutdown::Write);
    sys::process::exit(0)
}

/// Answers in place of a warden that could not be made.
pub fn refuse(lifeline: &OwnedFd, error: JailError) {
    // Closing a socket with a message unread would reset it, and lose the answer. A spare warden has none yet.
    let _ = rustix::io::ioctl_fionbio(lifeline, true);
    let _ = channel::receive::<()>(lifeline);
    let _ = channel::send(lifeline, &JailReport::Failed(error), &[]);
}

fn report(lifeline: BorrowedFd<'_>, result: Result<()>) {
    if let Err(failure) = result {
        // If this fails too, Gauntlet has gone and there is nobody to tell.
        let _ = channel::send(lifeline, &JailReport::Failed(failure), &[]);
    }
}

fn supervise(process: &OneThread, lifeline: BorrowedFd<'_>) -> Result<()> {
    let (spec, _): (Spec, _) = channel::receive_large(lifeline).cannot("read its instructions")?;
    process.reset_signals();

    let plan = Identities::plan(&spec)?;
    let (wait, go) = channel::pair().cannot("make a socket")?;
    let (init, cgroup) = fork_init(process, &spec)?;
    let Some(init) = init else {
        drop(go);
        if let Ok(Some(_)) = channel::receive::<()>(wait) {
            report(lifeline, init::run(process, spec, plan.inside, plan.mapped, cgroup, lifeline));
        }
        sys::process::exit(0)
    };

    let result = plan.apply(init).and_then(|()| {
        channel::send(go, &(), &[]).cannot("release its first process")?;
        wait_for_any(init, lifeline, &cgroup).cannot("watch its first process")
    });
    // Until it is reaped the id stays init's, and it can be reaped only when the rest of its namespace has gone.
    let _ = rustix::process::kill_process(init, Signal::KILL);
    let _ = rustix::process::waitpid(Some(init), WaitOptions::empty());
    if let Some(how) = cgroup.obituary(&spec.limits) {
        let _ = channel::send(lifeline, &JailReport::Ended(how), &[]);
    }
    cgroup.remove();
    result
}

/// Forks into the namespaces and a cgroup. Only `cpus` cannot do without one, and the report says what was had.
fn fork_init(process: &OneThread, spec: &Spec) -> Result<(Option<Pid>, Cgroup)> {
    let with_cgroup = Cgroup::create(&spec.cgroups).and_then(|cgroup| {
        let forked = match cgroup.birthplace() {
            Some(folder) => process.fork_into(namespaces(spec), folder),
            None => process.fork(namespaces(spec)),
        };
        match forked {
            Ok(init) => Ok((init, cgroup)),
            Err(error) => {
                cgroup.remove();
                Err(error)
            }
        }
    });
    match with_cgroup {
        Err(_) if spec.limits.cpus.is_none() => {
            Ok((process.fork(namespaces(spec)).forbidden("create its namespaces")?, Cgroup::default()))
        }
        forked => forked.needs("start in a cgroup, to hold `limits cpus=`", NoCgroup::REMEDY),
    }
}

fn namespaces(spec: &Spec) -> UnshareFlags {
    let optional = [
        (Guard::Pids, UnshareFlags::NEWPID),
        (Guard::Network, UnshareFlags::NEWNET),
        (Guard::Ipc, UnshareFlags::NEWIPC),
        (Guard::Hostname, UnshareFlags::NEWUTS),
    ];
    let wanted = optional.into_iter().filter(|(guard, _)| spec.has(*guard)).map(|(_, flag)| flag);
    wanted.chain([UnshareFlags::NEWUSER, UnshareFlags::NEWNS, UnshareFlags::NEWCGROUP]).collect()
}

/// How init's user namespace maps its one user.
///
/// An ordinary user can only be itself. Root becomes the stand-in, which could not read a private folder; so the
/// folder's owner is given as init's id inside, and the same map, applied to the mount, makes its files the stand-in's.
struct Identities {
    inside: Ids,
    outside: Ids,
    /// The folders whose owner needs mapping, as detached mounts.
    mapped: Vec<(HostFolder, OwnedFd)>,
}

impl Identities {
    fn plan(spec: &Spec) -> Result<Self> {
        let Some(stand_in) = identity::stand_in().filter(|_| spec.has(Guard::StandIn)) else {
            return Ok(Self { inside: Ids::both(0), outside: Ids::current(), mapped: Vec::new() });
        };
        rustix::thread::set_thread_groups(&[]).forbidden("leave root's groups")?;
        let (outside, mut inside, mut mapped) = (Ids::both(stand_in), None, Vec::new());
        for (folder, path) in spec.folders() {
            let metadata = fs::metadata(path).cannot(format_args!("read {}", path.display()))?;
            let owner = Ids { uid: metadata.uid(), gid: metadata.gid() };
            if owner == outside {
                continue;
            }
            let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
            let tree = match *inside.get_or_insert(owner) == owner && spec.has(Guard::IdMap) {
                true => rustix::mount::open_tree(CWD, path, flags).cannot("take a folder"),
                false => Err("only one can be mapped").cannot("map the owner of a folder"),
            };
            mapped.push((folder, tree.map_err(JailError::unmountable(folder))?));
        }
        Ok(Self { inside: inside.unwrap_or(outside), outside, mapped })
    }

    fn apply(self, init: Pid) -> Result<()> {
        let init = procfs::open(CWD, &format!("/proc/{}", init.as_raw_nonzero())).cannot("find itself in /proc")?;
        match identity::map(&init, self.inside, self.outside) {
            refused if self.outside.uid == 0 && !identity::has(CapabilitySet::SETFCAP) => refused.needs(
                "map its user",
                "A root without capabilities may not make a user namespace of its own. Run Gauntlet as any other \
                 user: `--user 1000` in Docker, `runAsUser: 1000` in Kubernetes",
            )?,
            mapped => mapped.forbidden("map its user")?,
        }
        self.mapped.into_iter().try_for_each(|(folder, tree)| {
            let mapped = procfs::open(&init, "ns/user").and_then(|namespace| sys::mount::map_owners(tree, namespace));
            mapped.cannot("map the owner of a folder").map_err(JailError::unmountable(folder))
        })
    }
}

/// Returns when init has ended, Gauntlet has let go, or memory has run out.
fn wait_for_any(init: Pid, lifeline: BorrowedFd<'_>, cgroup: &Cgroup) -> io::Result<()> {
    let init = rustix::process::pidfd_open(init, PidfdFlags::empty())?;
    let mut fds = vec![PollFd::new(&init, PollFlags::IN), PollFd::from_borrowed_fd(lifeline.as_fd(), PollFlags::RDHUP)];
    fds.extend(cgroup.alarm().map(|alarm| PollFd::from_borrowed_fd(alarm, PollFlags::IN)));
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, None))?;
    Ok(())
}
