//! Who a sandbox is on the host.

use std::{fs, io, os::fd::AsFd};

use rustix::thread::CapabilitySet;

use super::procfs;

/// One below `nobody`: no distribution gives it out, and it lies within the range of a rootless container.
const STAND_IN: u32 = 65533;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ids {
    pub uid: u32,
    pub gid: u32,
}

impl Ids {
    pub fn both(id: u32) -> Self {
        Self { uid: id, gid: id }
    }

    pub fn current() -> Self {
        Self { uid: rustix::process::geteuid().as_raw(), gid: rustix::process::getegid().as_raw() }
    }
}

/// The user and group that a sandbox runs as in place of root, who could read root's files and whom `RLIMIT_NPROC`
/// exempts. `None` for an ordinary user, and for a root that has no other id to become.
pub fn stand_in() -> Option<u32> {
    let mapped = |file: &str| {
        fs::read_to_string(file).unwrap_or_default().lines().any(|line| {
            let numbers: Vec<u64> = line.split_whitespace().flat_map(str::parse).collect();
            matches!(numbers[..], [first, _, count] if (first..first + count).contains(&STAND_IN.into()))
        })
    };
    let possible = rustix::process::geteuid().is_root()
        && has(CapabilitySet::SETUID | CapabilitySet::SETGID)
        && mapped("/proc/self/uid_map")
        && mapped("/proc/self/gid_map");
    possible.then_some(STAND_IN)
}

pub fn has(capabilities: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(capabilities))
}

/// Inside somebody else's user namespace, any id could be the host's root.
pub fn could_be_host_root() -> bool {
    let map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    let ids_are_the_hosts = map.split_whitespace().eq(["0", "0", "4294967295"]);
    !ids_are_the_hosts || (rustix::process::geteuid().is_root() && stand_in().is_none())
}

/// Gives the new user namespace of a process, whose folder in `/proc` this is, its one user and group.
pub fn map(process: impl AsFd, inside: Ids, outside: Ids) -> io::Result<()> {
    procfs::write(&process, "setgroups", "deny")?;
    procfs::write(&process, "uid_map", &format!("{} {} 1", inside.uid, outside.uid))?;
    procfs::write(&process, "gid_map", &format!("{} {} 1", inside.gid, outside.gid))
}
