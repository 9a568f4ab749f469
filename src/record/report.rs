use serde::{Deserialize, Serialize};

use super::{Outcome, Status};
use crate::{
    digest::Digest,
    model::{Cell, Gate, Kind, Mode, Origin, Preset, Severity, Undelivered, Waiver, keywords},
    redact::Text,
};

pub const REPORT_SCHEMA: &str = "gauntlet.report/1";

/// The result of one apply. Every output format is drawn from this alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub schema: String,
    pub plan: String,
    /// Pass, fail or error.
    pub verdict: Status,
    #[serde(default)]
    pub run: RunInfo,
    /// Each after its needs, and otherwise in the plan's order.
    pub nodes: Vec<NodeReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    /// Gauntlet's version.
    pub version: String,
    pub started: jiff::Timestamp,
    pub duration_ms: u64,
    /// The flags, such as `--set`, that a rerun needs to mean the same plan.
    pub flags: Vec<String>,
    /// The targets, `--where` and `--probe` that left some of the plan out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub selection: Vec<String>,
    pub interrupted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<ShardInfo>,
}

/// What `gauntlet merge` needs to know that it has all of one plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardInfo {
    pub index: usize,
    pub count: usize,
    /// The meaning of the whole plan.
    pub plan: Digest,
    /// The files that it names, apart from those that tasks make.
    pub files: Digest,
    /// Every node of the whole plan in report order, with the ids of its needs.
    pub nodes: Vec<(String, Vec<String>)>,
    /// The cells of which every shard has run some cases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub divided: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeReport {
    pub id: String,
    pub kind: Kind,
    pub name: String,
    #[serde(default)]
    pub cell: Cell,
    /// The name of its `sandbox` in the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Pass, fail, error or skipped.
    pub status: Status,
    #[serde(default)]
    pub cached: bool,
    /// `None` for a node that was skipped, or broke before its inputs were known.
    #[serde(default)]
    pub key: Option<Digest>,
    #[serde(default)]
    pub duration_ms: u64,
    /// The ids of its needs.
    #[serde(default)]
    pub needs: Vec<String>,
    /// Why it was skipped, why a task failed, or what a gate decided.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Skip>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Origin>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateReport>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

keywords! {
    /// Why a node did not run.
    pub enum Skip {
        NeedFailed = "need_failed",
        NeedBroke = "need_broke",
        /// `--fail-fast` or a signal ended the run first.
        Stopped = "stopped",
        /// `--where`, `--probe` or `--shard` left out cells that it depends on.
        Filtered = "filtered",
        /// A gate whose mode is `off`.
        Off = "off",
    }
}

/// A gate's rule and how its needs measured up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateReport {
    pub mode: Mode,
    /// In percent.
    pub threshold: f64,
    pub preset: Option<Preset>,
    /// The floor for controls, in percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub utility: Option<f64>,
    pub confidence: Option<f64>,
    pub fail_on: Option<Severity>,
    #[serde(default)]
    pub undelivered: Undelivered,
    /// The lowest rate of its groups, in percent.
    pub rate: Option<f64>,
    pub groups: Vec<GateGroup>,
    pub waivers: Vec<WaiverReport>,
    /// Why its pass shows less than it seems to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Text>,
}

impl GateReport {
    /// The rule that was applied.
    pub fn rule(self) -> Gate {
        let Self { mode, threshold, preset, utility, confidence, fail_on, undelivered, waivers, .. } = self;
        let waivers = waivers.into_iter().map(|it| it.waiver).collect();
        Gate { mode, threshold, preset, utility, confidence, fail_on, undelivered, waivers }
    }

    /// The rate to show. There is none if it counts an attack that never arrived, since it would read as one of safety.
    pub fn headline_rate(&self) -> Option<f64> {
        let all_arrived = self.groups.iter().all(|group| group.undelivered == 0);
        self.rate.filter(|_| all_arrived || self.undelivered == Undelivered::Skip)
    }
}

/// Findings that a gate judges together: one cell of a suite, or the missions of one cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateGroup {
    pub id: String,
    /// Skipped if every finding is waived.
    pub status: Status,
    pub passed: u64,
    pub total: u64,
    /// In percent: what was compared with the threshold, so the lower bound under `confidence`.
    pub rate: f64,
    /// How many of `total` are attacks that never reached the agent.
    #[serde(default)]
    pub undelivered: u64,
    /// The share of its controls that passed, in percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub utility: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaiverReport {
    #[serde(flatten)]
    pub waiver: Waiver,
    pub expired: bool,
    /// The ids of the nodes in which its finding did not pass.
    pub matched: Vec<String>,
}
