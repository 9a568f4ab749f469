//! The agent's `/proc` where the kernel will not mount a new one, because a container has masked parts of its own.
//!
//! The container's `/proc` shows Gauntlet's processes, so no path leads to it. The agent gets a tmpfs instead. Init
//! traces the agent, and mounts each new process's folder there before that process runs:
//!
//! ```text
//! /proc/7            the container's /proc/345, under the number that the process has in the sandbox
//! /proc/self         → .outer/self
//! /proc/.outer/self  the kernel's own link, mounted here. For that process it reads `345`
//! /proc/.outer/345   → ../7
//! ```

use std::{
    collections::HashMap,
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use rustix::{
    fs::{Access, AtFlags, CWD, Mode, OFlags},
    io::Errno,
    mount::{MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags},
    process::{Pid, PidfdFlags, WaitStatus},
};

use super::procfs::{self, OUTER};
use crate::sys::{
    mount::{self, MountDepth},
    trace,
};

/// What runtimes read of the machine. A `/proc` of the sandbox's own would show the same.
const SHARED: [&str; 9] =
    ["cpuinfo", "filesystems", "loadavg", "meminfo", "stat", "sys", "uptime", "version", "vmstat"];

const CLONE: OpenTreeFlags = OpenTreeFlags::OPEN_TREE_CLONE.union(OpenTreeFlags::OPEN_TREE_CLOEXEC);

pub struct ProcMirror {
    /// The container's `/proc`, which lies covered beneath the agent's.
    outer: OwnedFd,
    /// The tmpfs as the agent has it, read-only.
    shown: OwnedFd,
    writable: OwnedFd,
}

impl ProcMirror {
    /// `outer` is a detached mount. It has to be attached, since before Linux 6.15 nothing can be mounted from one.
    pub fn attach(outer: &OwnedFd) -> io::Result<Self> {
        rustix::mount::move_mount(outer, "", CWD, "/proc", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        let inert = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        rustix::mount::mount("proc", "/proc", "tmpfs", inert, c"mode=755")?;
        let (shown, writable) = (procfs::open(CWD, "/proc")?, rustix::mount::open_tree(CWD, "/proc", CLONE)?);
        mount::seal(&shown, MountDepth::ThisMount)?;
        let mirror = Self { outer: outer.try_clone()?, shown, writable };

        rustix::fs::mkdirat(&mirror.writable, OUTER, Mode::from_raw_mode(0o755))?;
        for link in ["self", "thread-self"] {
            let at = format!("{OUTER}/{link}");
            mirror.show(mirror.take(link)?, &at)?;
            rustix::fs::symlinkat(at, &mirror.writable, link)?;
        }
        for name in ["mounts", "net"] {
            rustix::fs::symlinkat(format!("self/{name}"), &mirror.writable, name)?;
        }
        rustix::fs::openat(&mirror.writable, "cmdline", OFlags::CREATE | OFlags::CLOEXEC, Mode::from_raw_mode(0o444))?;
        for name in SHARED {
            match mirror.take(name) {
                Err(Errno::NOENT) => {}
                taken => mirror.show(taken?, name)?,
            }
        }
        Ok(mirror)
    }

    pub fn shown(&self) -> BorrowedFd<'_> {
        self.shown.as_fd()
    }

    fn take(&self, name: &str) -> rustix::io::Result<OwnedFd> {
        let flags = CLONE | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
        rustix::mount::open_tree(&self.outer, name, flags)
    }

    fn show(&self, taken: OwnedFd, at: &str) -> io::Result<()> {
        mount::seal(&taken, MountDepth::WithSubmounts)?;
        if rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(&taken)?.st_mode).is_dir() {
            rustix::fs::mkdirat(&self.writable, at, Mode::empty())?;
        } else {
            rustix::fs::openat(&self.writable, at, OFlags::CREATE | OFlags::CLOEXEC, Mode::empty())?;
        }
        Ok(rustix::mount::move_mount(taken, "", &self.shown, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }

    /// The number of a process in the container. `None` once it has been reaped.
    fn outer_number(&self, process: &OwnedFd) -> io::Result<Option<u64>> {
        let about = procfs::read(&self.outer, &format!("self/fdinfo/{}", process.as_raw_fd()))?;
        Ok(procfs::field(&about, "Pid"))
    }
}

/// Keeps a mirror up to date. Any failure must end the sandbox, since the limits count only what the mirror shows.
pub struct MirrorKeeper<'a> {
    mirror: &'a ProcMirror,
    /// Each process that is shown, with its number in the container.
    shown: HashMap<Pid, u64>,
    /// Those that have ended, and stay until their parents reap them.
    ended: Vec<Pid>,
}

impl<'a> MirrorKeeper<'a> {
    pub fn start(mirror: &'a ProcMirror, agent: Pid) -> io::Result<Self> {
        let mut keeper = Self { mirror, shown: HashMap::new(), ended: Vec::new() };
        keeper.add(agent).map(|()| keeper)
    }

    /// Takes whatever `wait` says of a traced task, before that task is let go on.
    pub fn follow(&mut self, task: Pid, status: WaitStatus) -> io::Result<()> {
        match status.as_raw() >> 16 {
            _ if !status.stopped() => self.ended.extend(self.shown.contains_key(&task).then_some(task)),
            // A child's first stop and its parent's come in either order, and either may look at the child next.
            libc::PTRACE_EVENT_STOP => self.add(task)?,
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK => {
                trace::new_child(task).map_or(Ok(()), |child| self.add(child))?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Removes the processes that have been reaped.
    pub fn tidy(&mut self) -> io::Result<()> {
        let (kept, reaped) = std::mem::take(&mut self.ended).into_iter().partition(|process| self.exists(*process));
        self.ended = kept;
        Vec::into_iter(reaped).try_for_each(|process| self.remove(process))
    }

    fn exists(&self, process: Pid) -> bool {
        let file = format!("{}/stat", process.as_raw_nonzero());
        rustix::fs::accessat(&self.mirror.shown, file, Access::EXISTS, AtFlags::empty()).is_ok()
    }

    fn add(&mut self, process: Pid) -> io::Result<()> {
        if self.shown.contains_key(&process) && self.exists(process) {
            return Ok(());
        }
        let handle = match rustix::process::pidfd_open(process, PidfdFlags::empty()) {
            // It is a thread, or has gone.
            Err(Errno::INVAL | Errno::NOENT | Errno::SRCH) => return Ok(()),
            handle => handle?,
        };
        let Some(outer) = self.mirror.outer_number(&handle)? else { return Ok(()) };
        let taken = self.mirror.take(&outer.to_string());
        // Had it been reaped meanwhile, the number could be that of one of the container's own processes.
        if self.mirror.outer_number(&handle)?.is_none() {
            return Ok(());
        }
        // Either number may last have been that of a process which is still shown.
        let stale = self.shown.iter().filter(|(inner, number)| **inner == process || **number == outer);
        stale.map(|(inner, _)| *inner).collect::<Vec<_>>().into_iter().try_for_each(|stale| self.remove(stale))?;

        let inner = process.as_raw_nonzero().to_string();
        self.mirror.show(taken?, &inner)?;
        rustix::fs::symlinkat(format!("../{inner}"), &self.mirror.writable, format!("{OUTER}/{outer}"))?;
        self.shown.insert(process, outer);
        Ok(())
    }

    fn remove(&mut self, process: Pid) -> io::Result<()> {
        let Some(outer) = self.shown.remove(&process) else { return Ok(()) };
        self.ended.retain(|ended| *ended != process);
        let inner = process.as_raw_nonzero().to_string();
        rustix::mount::unmount(format!("/proc/{inner}"), UnmountFlags::DETACH)?;
        rustix::fs::unlinkat(&self.mirror.writable, inner, AtFlags::REMOVEDIR)?;
        Ok(rustix::fs::unlinkat(&self.mirror.writable, format!("{OUTER}/{outer}"), AtFlags::empty())?)
    }
}
