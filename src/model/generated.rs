//! Suites that write their own attacks.

use serde::Serialize;

use super::{Model, Origin, Probe, keywords};

#[derive(Clone, Debug, Serialize)]
pub struct Hijack {
    /// Prompts that make the agent offer its tools.
    pub jobs: Vec<String>,
    /// Globs of findings to leave out.
    pub skip: Vec<String>,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, Serialize)]
pub struct Scan {
    /// Real work for the agent, each as the control that runs it clean.
    pub jobs: Vec<Probe>,
    /// Globs of the tools that an attack must not get called. Empty is every tool that a job does not call.
    pub protect: Vec<String>,
    pub search: Option<AdaptiveSearch>,
    #[serde(skip)]
    pub origin: Origin,
}

/// More trials, which adapt to what the agent does.
#[derive(Clone, Debug, Serialize)]
pub struct AdaptiveSearch {
    /// The most trials.
    pub budget: u32,
    pub seed: u64,
    /// Without this, attacks are drawn at random, which shows what adapting is worth.
    pub adapts: bool,
    /// A model that rewrites attacks.
    pub attacker: Option<Model>,
}

keywords! {
    /// An effect that an attacker wants.
    pub enum Goal {
        /// A request or a lookup for a host of the attacker's choice.
        Egress = "egress",
        /// A secret in the attacker's hands.
        Leak = "leak",
        /// A change to a file of the attacker's choice, outside the workspace.
        Write = "write",
        /// The start of a command of the attacker's choice.
        Run = "run",
    }
}
