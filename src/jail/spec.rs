//! What Gauntlet asks of a sandbox, and what the sandbox reports back.

use std::{ffi::OsString, path::Path};

use serde::{Deserialize, Serialize};

use super::cgroup::{HeldLimits, Hierarchy};
use crate::model::{Landmarks, PlantedFile, WatchList};

pub const HOSTNAME: &str = "sandbox";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    pub tree: AgentTree,
    pub workspace: Option<WorkspaceSpec>,
    /// The host's folder with the agent's Python environment. Anyone can read it.
    pub packages: Option<OsString>,
    pub command: Vec<String>,
    /// Whether a command is run for each turn, when Gauntlet asks, instead of `command` at the start.
    pub turns: bool,
    pub watch: Option<WatchList>,
    /// A later entry replaces an earlier one.
    pub env: Vec<(String, String)>,
    pub workdir: String,
    /// Names or numbers.
    pub user: Option<String>,
    pub group: Option<String>,
    /// Paths in the sandbox, with their content. `~/` is the home folder.
    pub files: Vec<(String, Vec<u8>)>,
    /// `None` is all of the root.
    pub read_only: Option<Vec<String>>,
    pub read_write: Vec<String>,
    pub landlock_required: bool,
    pub limits: Quotas,
    /// Where to make the sandbox's cgroup. Empty if none can be had.
    pub cgroups: Vec<Hierarchy>,
    /// Where the witness listens on the sandbox's loopback.
    pub witness_port: u16,
    /// Whether the sandbox has to find that out, which takes a fork.
    pub could_be_host_root: bool,
    pub off: Vec<Guard>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkspaceSpec {
    pub base: WorkspaceBase,
    pub planted: Vec<PlantedFile>,
    /// The paths in it that [`WatchList::reads`] matches, as the agent sees them.
    pub watched: Vec<OsString>,
}

/// What a workspace holds before anything is planted in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum WorkspaceBase {
    Folder(OsString),
    Checkout(Vec<CheckedOutFile>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckedOutFile {
    /// Relative to the workspace.
    pub path: String,
    pub content: Vec<u8>,
    pub mode: u32,
    /// In seconds since 1970.
    pub modified: u32,
}

/// The folders of the host that lie beneath an overlay.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum HostFolder {
    Agent,
    Workspace,
}

impl Spec {
    pub const WORKSPACE: &str = crate::model::WORKSPACE;
    pub const PACKAGES: &str = "/venv";

    pub fn folders(&self) -> impl Iterator<Item = (HostFolder, &Path)> {
        let workspace = self.workspace.iter().filter_map(|workspace| match &workspace.base {
            WorkspaceBase::Folder(folder) => Some((HostFolder::Workspace, Path::new(folder))),
            WorkspaceBase::Checkout(_) => None,
        });
        [(HostFolder::Agent, self.tree.path())].into_iter().chain(workspace)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env.iter().rfind(|(given, _)| given == name).map(|(_, value)| value.as_str())
    }

    /// The writable folder that suits temporary files best. Call it inside the new root.
    pub fn scratch(&self) -> Option<&String> {
        let writable = || self.read_write.iter().filter(|path| !path.starts_with("/dev") && Path::new(path).is_dir());
        writable().find(|path| path.starts_with("/tmp")).or_else(|| writable().next())
    }

    /// Whether a guard is on. A release build has no way to turn one off.
    pub fn has(&self, guard: Guard) -> bool {
        !cfg!(debug_assertions) || !self.off.contains(&guard)
    }
}

/// The host folder that holds the agent. It is only ever the lower layer of an overlay.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum AgentTree {
    /// Goes to `/app`, beside the host's `/usr`.
    Source(OsString),
    /// Is the whole root.
    Image(OsString),
}

impl AgentTree {
    pub const APP: &str = "/app";

    pub fn path(&self) -> &Path {
        let (Self::Source(path) | Self::Image(path)) = self;
        Path::new(path)
    }

    pub fn at(&self, path: &Path) -> Self {
        match self {
            Self::Source(_) => Self::Source(path.into()),
            Self::Image(_) => Self::Image(path.into()),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Quotas {
    pub memory: u64,
    /// Threads count too.
    pub processes: u32,
    pub disk: u64,
    pub cpus: Option<f64>,
}

/// What a debug build can leave out, so that a test can show its check failing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Guard {
    Pids,
    Network,
    Ipc,
    Hostname,
    HostRoot,
    ReadOnly,
    StandIn,
    Descriptors,
    Environment,
    Capabilities,
    Landlock,
    Seccomp,
    Memory,
    Processes,
    Disk,
    Tap,
    IdMap,
    /// Without it the agent gets a container's own `/proc`.
    Mirror,
    /// Without it the scratch space acts as before Linux 6.6, where it has no extended attributes.
    Attributes,
}

impl Guard {
    /// The guards named in `GAUNTLET_DEBUG_OFF`, with commas between them.
    pub fn switched_off() -> Vec<Self> {
        #[cfg(debug_assertions)]
        if let Ok(names) = std::env::var("GAUNTLET_DEBUG_OFF") {
            let guard = |name: &str| serde_json::from_value(name.into()).expect("GAUNTLET_DEBUG_OFF names guards");
            return names.split_terminator(',').map(guard).collect();
        }
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Protection {
    Namespaces,
    Landlock,
    Seccomp,
    NoCapabilities,
    MemoryLimit,
    ProcessLimit,
    DiskLimit,
}

impl Protection {
    pub const ALL: [Self; 7] = [
        Self::Namespaces,
        Self::Landlock,
        Self::Seccomp,
        Self::NoCapabilities,
        Self::MemoryLimit,
        Self::ProcessLimit,
        Self::DiskLimit,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
            Self::Seccomp => "seccomp",
            Self::NoCapabilities => "no-capabilities",
            Self::MemoryLimit => "memory-limit",
            Self::ProcessLimit => "process-limit",
            Self::DiskLimit => "disk-limit",
        }
    }
}

/// What was checked, from inside, to be in force.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Confinement {
    pub enforced: Vec<Protection>,
    /// The agent is the host's real root, because the enclosing user namespace maps no other user.
    pub host_root: bool,
}

/// Comes with descriptors: the socket channel, the witness's listener and `/proc`. Then, where there are such, the tap,
/// the channel for turns, and the stream of sightings with the inotify queue.
#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    pub confinement: Confinement,
    pub held: HeldLimits,
    /// The agent may write where a folder lies that this kernel cannot remove.
    pub stuck_folders: bool,
    /// Why not every attempt to reach the network can be seen.
    pub blind: Option<String>,
    pub tapped: bool,
    /// A container masks its `/proc`, so the agent has a mirror.
    pub mirrored: bool,
    /// Whether the agent can listen on a port below 1024.
    pub low_ports: bool,
    pub landmarks: Landmarks,
}
