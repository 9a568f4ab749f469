//! Forking, namespaces and signals.

use std::{
    convert::Infallible,
    io,
    marker::PhantomData,
    mem::MaybeUninit,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use rustix::{process::Pid, thread::UnshareFlags};

use super::checked;

/// Proof that this process has one thread, without which forking is not sound. Its holder starts no other.
pub struct OneThread(PhantomData<*const ()>);

impl OneThread {
    /// Also closes every inherited descriptor but the standard three, so call it before opening any.
    pub fn claim(close_descriptors: bool) -> io::Result<Self> {
        // SAFETY: unsharing the address space changes nothing. The kernel refuses it if there is another thread.
        checked(unsafe { libc::unshare(libc::CLONE_VM) })?;
        if close_descriptors {
            // SAFETY: the process has only just started, so nothing in it owns one of these.
            checked(unsafe { libc::syscall(libc::SYS_close_range, 3u32, u32::MAX, 0u32) })?;
        }
        Ok(Self(PhantomData))
    }

    /// Forks into new namespaces, if any are given. Returns the child's id in the parent, and `None` in the child.
    pub fn fork(&self, namespaces: UnshareFlags) -> io::Result<Option<Pid>> {
        let flags = u64::from((namespaces & NAMESPACES).bits()) | libc::SIGCHLD as u64;
        // SAFETY: with no stack and nothing shared this is `fork`, and with one thread no lock is held elsewhere.
        let pid = checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
        Ok(Pid::from_raw(pid as i32))
    }

    /// The same, with the child in a cgroup of version 2 from its start.
    pub fn fork_into(&self, namespaces: UnshareFlags, cgroup: BorrowedFd<'_>) -> io::Result<Option<Pid>> {
        const INTO_CGROUP: u64 = 1 << 33;
        // `struct clone_args`, of which these are the flags, the signal for the parent and the cgroup.
        let mut arguments = [0u64; 11];
        arguments[0] = u64::from((namespaces & NAMESPACES).bits()) | INTO_CGROUP;
        (arguments[4], arguments[10]) = (libc::SIGCHLD as u64, cgroup.as_raw_fd() as u64);
        // SAFETY: as in `fork`. The kernel only reads the arguments, which hold no pointer.
        let pid = checked(unsafe { libc::syscall(libc::SYS_clone3, &raw const arguments, size_of_val(&arguments)) })?;
        Ok(Pid::from_raw(pid as i32))
    }

    pub fn enter_new_user_namespace(&self) -> io::Result<()> {
        // SAFETY: only unsharing the descriptor table can invalidate what Rust owns.
        Ok(unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWUSER) }?)
    }

    /// Closes what `exec` would have, for a forked process that goes on without one, and never returns to their owners.
    pub fn continue_with(&self, kept: &OwnedFd, rest: impl FnOnce(&OwnedFd) -> Infallible) -> ! {
        let number = kept.as_raw_fd() as u32;
        for (first, last) in [(3, number - 1), (number + 1, u32::MAX)].into_iter().filter(|(first, last)| first <= last)
        {
            // SAFETY: no owner of these is dropped, since this does not return, and the one caller lends `rest` none.
            if checked(unsafe { libc::syscall(libc::SYS_close_range, first, last, 0u32) }).is_err() {
                exit(127);
            }
        }
        match rest(kept) {}
    }

    /// Forgets the signals that the caller's shell ignored or blocked, which `exec` would pass on.
    pub fn reset_signals(&self) {
        for signal in (1..32).filter(|signal| *signal != libc::SIGPIPE) {
            // SAFETY: the default action runs no code of ours.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        // SAFETY: the set is initialised, and the old one is not asked for.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &signal_set(&[]), std::ptr::null_mut()) };
    }

    /// A descriptor that becomes readable when a child ends from now on.
    pub fn child_signals(&self) -> io::Result<OwnedFd> {
        let set = signal_set(&[libc::SIGCHLD]);
        // SAFETY: the set is initialised, and the descriptor is new, so it has no other owner.
        unsafe {
            checked(libc::sigprocmask(libc::SIG_BLOCK, &set, std::ptr::null_mut()))?;
            let fd = checked(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?;
            Ok(OwnedFd::from_raw_fd(fd as i32))
        }
    }
}

const NAMESPACES: UnshareFlags = UnshareFlags::NEWUSER
    .union(UnshareFlags::NEWNS)
    .union(UnshareFlags::NEWPID)
    .union(UnshareFlags::NEWNET)
    .union(UnshareFlags::NEWIPC)
    .union(UnshareFlags::NEWUTS)
    .union(UnshareFlags::NEWCGROUP);

fn signal_set(signals: &[i32]) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), *signal);
        }
        set.assume_init()
    }
}

/// Ends the process without running exit handlers, which a forked copy must not repeat.
pub fn exit(code: i32) -> ! {
    // SAFETY: it takes a number and does not return.
    unsafe { libc::_exit(code) }
}

/// Swaps the inherited session keyring for an empty one.
pub fn leave_session_keyring() -> io::Result<()> {
    // SAFETY: a null name asks for an anonymous keyring.
    checked(unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0usize) }).map(drop)
}
