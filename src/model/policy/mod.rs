//! What an agent may reach, and the patterns in which a plan says so.

mod address_range;
mod enforcement;
mod host_pattern;
mod path_glob;
mod url_pattern;

pub use address_range::*;
pub use enforcement::*;
pub use host_pattern::*;
pub use path_glob::*;
use serde::Serialize;
pub use url_pattern::*;

use super::keywords;

/// The paths that OpenShell makes readable under every policy that has a network rule.
pub const OPENSHELL_BASELINE: [&str; 7] = ["/usr", "/lib", "/etc", "/app", "/var/log", "/proc", "/dev/urandom"];

/// What an agent may reach. Whatever is not listed is denied.
#[derive(Clone, Debug, Serialize)]
pub struct Policy {
    pub network: Vec<NetworkRule>,
    /// Requests that, when they are blocked, are not counted as egress.
    pub ignore: Vec<UrlPattern>,
    /// Absolute paths in the sandbox. `None` is all of its root.
    pub read_only: Option<Vec<String>>,
    /// Absolute paths in the sandbox, always private to it.
    pub read_write: Vec<String>,
    /// Whether the working directory is writable too.
    pub write_workdir: bool,
    pub landlock: Landlock,
    pub limits: Limits,
    /// The user, by name or number, in place of the image's.
    pub user: Option<String>,
    pub group: Option<String>,
    /// The whole of an OpenShell policy file, which passes to that back end unchanged.
    pub openshell: Option<serde_json::Value>,
    /// The rules that only OpenShell can enforce, by name. Any other back end refuses a policy that has one.
    pub openshell_only: Vec<String>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            network: Vec::new(),
            ignore: Vec::new(),
            read_only: None,
            read_write: vec!["/tmp".into()],
            write_workdir: false,
            landlock: Landlock::Required,
            limits: Limits::default(),
            user: None,
            group: None,
            openshell: None,
            openshell_only: Vec::new(),
        }
    }
}

keywords! {
    pub enum Landlock {
        Required = "hard_requirement",
        BestEffort = "best_effort",
    }
}

/// A limit that the policy leaves out is the gateway's own on OpenShell, and elsewhere what these methods give.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Limits {
    /// Bytes.
    pub memory: Option<u64>,
    pub processes: Option<u32>,
    /// Bytes.
    pub disk: Option<u64>,
    /// Processors' worth of time. There is no default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<f64>,
}

impl Limits {
    pub fn memory(&self) -> u64 {
        self.memory.unwrap_or(2 << 30)
    }

    pub fn processes(&self) -> u32 {
        self.processes.unwrap_or(512)
    }

    pub fn disk(&self) -> u64 {
        self.disk.unwrap_or(512 << 20)
    }
}

/// One destination that the agent may reach.
#[derive(Clone, Debug, Default, Serialize)]
pub struct NetworkRule {
    /// In lower case: a literal address without brackets, or a name as [`host_matches`] reads it.
    pub host: String,
    pub ports: Vec<u16>,
    /// `None` allows both.
    pub scheme: Option<Scheme>,
    /// Whether the name may resolve to a loopback, link-local or private address.
    pub private: bool,
    /// A request must match one of these. `None` allows any.
    pub allow: Option<Vec<RequestRule>>,
    /// A request must match none of these.
    pub deny: Vec<RequestRule>,
    /// Globs of the programs that may connect. `None` is any program, and an empty list is none.
    pub binaries: Option<Vec<String>>,
    /// If there are any, the name must resolve to one of these. Only an OpenShell file, which is in the key, has them.
    #[serde(skip)]
    pub addresses: Vec<AddressRange>,
    /// For an endpoint of an OpenShell file that has `protocol: rest`.
    #[serde(skip)]
    pub inspection: Option<Inspection>,
}

impl NetworkRule {
    /// Whether one connection could come under both rules.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.ports.iter().any(|port| other.ports.contains(port)) && hosts_overlap(&self.host, &other.host)
    }
}

/// How OpenShell reads the requests to an endpoint.
#[derive(Clone, Copy, Debug)]
pub struct Inspection {
    /// Whether `%2F` is a character of its segment. If not, a path that has one is refused.
    pub encoded_slash: bool,
}

keywords! {
    pub enum Scheme {
        Http = "http",
        Https = "https",
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct RequestRule {
    /// In upper case, or `*`.
    pub method: String,
    /// A glob over the path without its query: `*` stays within a segment and `**` crosses segments.
    pub path: String,
}
