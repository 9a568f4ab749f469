//! Which program made a connection, for rules with `binaries`.

use std::{
    net::{IpAddr, SocketAddr},
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::Arc,
};

use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::packet::Flow;
use crate::{jail::procfs, model::Policy};

const MAX_ANCESTORS: usize = 64;

pub struct Programs {
    /// The sandbox's `/proc`. Gauntlet owns its user namespace, and so may look into its processes.
    proc: OwnedFd,
    /// The paths that the policy spells out. One that is a link, like `/usr/bin/python3`, stands for its target.
    named: Vec<String>,
}

impl Programs {
    /// `None` if the policy never asks.
    pub fn new(proc: OwnedFd, policy: &Policy) -> Option<Arc<Self>> {
        let mut lists = policy.network.iter().filter_map(|rule| rule.binaries.as_ref()).peekable();
        lists.peek()?;
        let named = lists.flatten().filter(|path| !path.contains('*')).cloned().collect();
        Some(Arc::new(Self { proc, named }))
    }

    /// The program that holds the agent's end of `flow`, then its ancestors. If several processes hold it, only what
    /// they have in common counts, so that none borrows another's rights. Empty if it cannot be told.
    pub fn behind(&self, flow: Flow) -> Vec<String> {
        let pids: Vec<u32> =
            procfs::numbered(self.proc.as_fd(), ".").into_iter().flatten().filter(|pid| *pid != 1).collect();
        let Some(socket) = pids.iter().find_map(|pid| self.socket(*pid, flow)) else { return Vec::new() };
        let lineages = pids.iter().filter(|pid| self.holds(**pid, &socket)).map(|pid| self.lineage(*pid));
        lineages.reduce(|all, one| all.into_iter().filter(|path| one.contains(path)).collect()).unwrap_or_default()
    }

    /// What a descriptor of that socket links to.
    fn socket(&self, pid: u32, flow: Flow) -> Option<String> {
        ["tcp", "tcp6"].iter().find_map(|table| {
            procfs::read(&self.proc, &format!("{pid}/net/{table}")).ok()?.lines().find_map(|row| {
                let columns: Vec<_> = row.split_whitespace().collect();
                let found = Flow { from: address(columns.get(1)?)?, to: address(columns.get(2)?)? };
                (found == flow).then_some(format!("socket:[{}]", columns.get(9)?))
            })
        })
    }

    fn holds(&self, pid: u32, socket: &str) -> bool {
        let mut fds = procfs::numbered(self.proc.as_fd(), &format!("{pid}/fd")).into_iter().flatten();
        fds.any(|fd| self.link(&format!("{pid}/fd/{fd}")).is_some_and(|target| target == socket))
    }

    fn lineage(&self, pid: u32) -> Vec<String> {
        let parent = |pid: &u32| procfs::parent(self.proc.as_fd(), *pid);
        let pids = std::iter::successors(Some(pid), parent).take_while(|pid| *pid > 1).take(MAX_ANCESTORS);
        pids.flat_map(|pid| self.link(&format!("{pid}/exe")).into_iter().flat_map(move |exe| self.names(pid, exe)))
            .collect()
    }

    fn names(&self, pid: u32, exe: String) -> Vec<String> {
        let root = procfs::open(&self.proc, &format!("{pid}/root")).ok();
        let target = |path: &str| {
            let (flags, within) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS);
            let file = rustix::fs::openat2(root.as_ref()?, path, flags, Mode::empty(), within).ok()?;
            std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()
        };
        let aliases =
            self.named.iter().filter(|path| **path != exe && target(path).is_some_and(|target| target == *exe));
        [exe.clone()].into_iter().chain(aliases.cloned()).collect()
    }

    fn link(&self, path: &str) -> Option<String> {
        rustix::fs::readlinkat(&self.proc, path, Vec::new()).ok()?.into_string().ok()
    }
}

/// Reads `0100007F:1F90`: words of the address in the machine's byte order, then the port.
fn address(text: &str) -> Option<SocketAddr> {
    let (ip, port) = text.split_once(':')?;
    let bytes = hex::decode(ip).ok()?;
    let bytes: Vec<u8> = bytes.as_chunks().0.iter().flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()).collect();
    let ip =
        <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(&*bytes).map(IpAddr::from));
    Some((ip.ok()?.to_canonical(), u16::from_str_radix(port, 16).ok()?).into())
}
