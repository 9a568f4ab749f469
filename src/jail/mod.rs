//! The native sandbox's kernel side. It has no runtime and no threads, since only such a process can change namespaces.
//!
//! ```text
//! gauntlet ── nursery   this executable again, once for a run
//!             └─ warden  outside: maps ids, keeps the cgroup, and kills init when the lifeline breaks
//!                └─ init  PID 1 of the new namespaces: mounts, makes sockets, reaps, holds the limits, watches
//!                   └─ agent  in a user namespace of its own, under Landlock and seccomp, with no capabilities
//! ```
//!
//! The lifeline is the socket on the warden's standard input. The kernel closes it however Gauntlet ends, and ends
//! every process of a PID namespace with its first.

mod agent;
mod bpf;
mod cgroup;
pub mod channel;
mod copy;
mod error;
mod host_trees;
mod identity;
mod init;
mod landlock;
mod layer;
mod mirror;
mod network;
mod nursery;
mod paths;
pub mod procfs;
mod program;
mod remedy;
mod report;
mod root;
mod seccomp;
mod spec;
mod turns;
mod user;
mod warden;
mod watch;
mod watchdog;

pub use cgroup::{CgroupHome, Controller, NoCgroup};
pub use copy::copy_tree;
pub use error::JailError;
pub use identity::{could_be_host_root, stand_in};
pub use network::{SocketReply, SocketRequest, Want};
pub use remedy::proc_is_masked;
pub use report::JailReport;
pub use spec::{
    AgentTree, CheckedOutFile, Confinement, Guard, HostFolder, Protection, Quotas, Spec, Started, WorkspaceBase,
    WorkspaceSpec,
};
pub use watch::{Blindness, Sighting};

/// The name under which this executable becomes a nursery.
pub const PROCESS_NAME: &str = "gauntlet-sandbox";

/// Its argument when a debug build has switched [`Guard::Descriptors`] off.
pub const KEEP_DESCRIPTORS: &str = "keep-descriptors";

/// If this process was started to make sandboxes, does so and never returns.
pub fn enter_if_asked() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_some_and(|name| name == PROCESS_NAME) {
        nursery::run(!cfg!(debug_assertions) || arguments.next().is_none_or(|word| word != KEEP_DESCRIPTORS));
    }
}
