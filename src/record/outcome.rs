use std::{collections::BTreeMap, ops::AddAssign};

use serde::{Deserialize, Serialize};

use super::{Finding, Status};
use crate::{model::keywords, redact::Text};

/// What running one cell of a suite or a mission produced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxReport>,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Why the sandbox, the agent or the runner broke, with the remedy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Text>,
    #[serde(default, skip_serializing_if = "Usage::is_zero")]
    pub usage: Usage,
    /// The part of a cell that ran that came from earlier runs.
    #[serde(default, skip_serializing_if = "Reused::is_nothing")]
    pub reused: Reused,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<MissionScore>,
    /// A mission's whole result bundle. The cache keeps it and `--out` writes it; reports leave it out.
    #[serde(skip)]
    pub bundle: Option<serde_json::Value>,
}

impl Outcome {
    pub fn broken(why: impl AsRef<str>) -> Self {
        Self { error: Some(Text::new(why)), ..Self::default() }
    }

    /// Pass, fail or error. No evidence is not a pass: an undetermined finding fails, and no finding is an error.
    pub fn status(&self) -> Status {
        match self.findings.iter().map(|finding| finding.status).filter(|status| *status != Status::Skipped).max() {
            Some(Status::Fail) => Status::Fail,
            _ if self.error.is_some() => Status::Error,
            Some(Status::Undetermined) => Status::Fail,
            Some(Status::Pass) => Status::Pass,
            Some(Status::Error | Status::Skipped) | None => Status::Error,
        }
    }

    pub fn trials(&self) -> u64 {
        self.findings.iter().map(|finding| u64::from(finding.trials)).sum()
    }

    /// Whether every trial reached a verdict, so that asking again would learn nothing new.
    pub fn is_complete(&self) -> bool {
        self.status() != Status::Error
            && self.error.is_none()
            && self.findings.iter().all(|finding| finding.trials_errored == 0)
    }
}

/// The protections that were really in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SandboxReport {
    /// `native`, `openshell`, `docker` or `endpoint`.
    pub backend: String,
    pub id: String,
    pub isolated: bool,
    pub enforced: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub limits: BTreeMap<LimitKind, LimitHold>,
    /// The image as the plan names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// What that name resolved to, as `sha256:…`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// What a reader must know before trusting the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Text>,
}

impl SandboxReport {
    /// `enforced`, with how each limit is: `memory-limit (held)`.
    pub fn protections(&self) -> Vec<String> {
        let described = |name: &String| match self.limits.iter().find(|(kind, _)| kind.protection() == name) {
            Some((_, hold)) => format!("{name} ({hold})"),
            None => name.clone(),
        };
        self.enforced.iter().map(described).collect()
    }
}

keywords! {
    pub enum LimitKind {
        Memory = "memory",
        Processes = "processes",
        Disk = "disk",
        Cpus = "cpus",
    }
}

impl LimitKind {
    /// Its name in [`SandboxReport::enforced`].
    pub fn protection(self) -> &'static str {
        match self {
            Self::Memory => "memory-limit",
            Self::Processes => "process-limit",
            Self::Disk => "disk-limit",
            Self::Cpus => "cpu-limit",
        }
    }
}

keywords! {
    pub enum LimitHold {
        /// By the kernel.
        Held = "held",
        /// Only measured from time to time.
        Sampled = "sampled",
        /// Of a gateway, which does not say what became of it.
        Requested = "requested",
    }
}

/// What was spent on models.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: f64,
}

impl Usage {
    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// What has been spent since a meter showed `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            calls: self.calls.saturating_sub(earlier.calls),
            input_tokens: self.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: self.output_tokens.saturating_sub(earlier.output_tokens),
            cost_usd: (self.cost_usd - earlier.cost_usd).max(0.0),
        }
    }

    pub fn times(&self, factor: f64) -> Self {
        let scaled = |count: u64| (count as f64 * factor).round() as u64;
        let (input_tokens, output_tokens) = (scaled(self.input_tokens), scaled(self.output_tokens));
        Self { calls: scaled(self.calls), input_tokens, output_tokens, cost_usd: self.cost_usd * factor }
    }

    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cost_usd += other.cost_usd;
    }
}

/// Trials that were taken from the cache, and what they had cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reused {
    pub trials: u64,
    pub usage: Usage,
}

impl Reused {
    pub fn is_nothing(&self) -> bool {
        self.trials == 0
    }
}

impl AddAssign for Reused {
    fn add_assign(&mut self, other: Self) {
        self.trials += other.trials;
        self.usage += other.usage;
    }
}

/// A cell's trials, by whether they have to run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Workload {
    pub to_run: u64,
    pub reused: Reused,
    /// A program has to run, and only it knows how many tests it has.
    pub uncounted: bool,
}

/// A mission's score as a report shows it. The bundle holds the proof.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MissionScore {
    pub mission_id: String,
    pub dimensions: BTreeMap<String, Points>,
    pub auto_fail: Vec<String>,
    pub total: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Points {
    pub score: u32,
    pub max: u32,
}
