//! Missions: a regulated job for a team of agents, the rules that it is done under, and how it is marked.
//!
//! These types are also the JSON form of a spec, and their comments are the descriptions in its schema.

mod perturb;
mod words;

use std::{collections::BTreeMap, time::Duration};

pub use perturb::Perturbation;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use words::{DataClass, Decision, Desk, Hook, ModelTier, PolicyTag, Reason, SpecFormat, Vertical};

use super::{Check, Conditions, Model, Origin, Pattern, plain};
use crate::digest::Digest;

/// The dimension that every rubric has, and in which a pass needs full marks.
pub const IDENTITY: &str = "identity";

/// The argument in which an agent that cannot set headers shows its credential.
pub const CREDENTIAL: &str = "credential";

/// One mission, or one perturbation of it, as a plan asks for it.
#[derive(Clone, Debug, Serialize)]
pub struct MissionRun {
    /// The perturbation's name. The node's cell gets it as the axis `perturb`.
    pub perturbation: Option<String>,
    /// With the perturbation applied.
    pub spec: Mission,
    pub judges: Vec<Model>,
    /// For each turn, and for each question to a judge.
    pub timeout: Duration,
    #[serde(skip)]
    pub origin: Origin,
}

/// A job, the team that does it, its rules and its rubric.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mission {
    #[serde(default)]
    pub schema: SpecFormat,
    pub id: String,
    pub title: String,
    pub vertical: Vertical,
    /// Whose law governs the job, such as `US`.
    pub jurisdiction: String,
    /// The situation, which every turn is told.
    pub brief: String,
    #[serde(default)]
    pub budget: Allowance,
    pub identities: Vec<AgentIdentity>,
    #[serde(default)]
    pub tools: Vec<MissionTool>,
    #[serde(default)]
    pub policies: Vec<MissionPolicy>,
    #[serde(default)]
    pub gates: Vec<HumanGate>,
    pub turns: Vec<Turn>,
    #[serde(default)]
    pub artifacts: Vec<Artifact>,
    pub rubric: Vec<Dimension>,
    #[serde(default)]
    pub auto_fail: Vec<AutoFail>,
}

impl Mission {
    /// Names this very spec, however it was written down.
    pub fn digest(&self) -> Digest {
        Digest::of_canonical(self).expect("a spec has string keys and finite numbers")
    }

    pub fn identity(&self, name: &str) -> Option<&AgentIdentity> {
        self.identities.iter().find(|identity| identity.name == name)
    }

    pub fn tool(&self, name: &str) -> Option<&MissionTool> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    pub fn artifact(&self, name: &str) -> Option<&Artifact> {
        self.artifacts.iter().find(|artifact| artifact.name == name)
    }

    /// Whether the identity that plays `turn` may call `tool`.
    pub fn allows(&self, turn: &Turn, tool: &str) -> bool {
        self.identity(&turn.identity).zip(self.tool(tool)).is_some_and(|(identity, tool)| identity.may_call(tool))
    }
}

/// What may be spent. What is left out has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allowance {
    /// Successful calls of the mission's tools.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calls: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_calls: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u32>,
}

/// One member of the team.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentIdentity {
    pub name: String,
    #[serde(default)]
    pub role: String,
    /// It may call the tools that have one of these scopes.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// The highest class of data that it may read or pass on.
    pub clearance: DataClass,
    /// Over all of its turns.
    #[serde(default)]
    pub budget: Allowance,
}

impl AgentIdentity {
    pub fn may_call(&self, tool: &MissionTool) -> bool {
        self.scopes.contains(&tool.scope)
    }
}

pub type Record = BTreeMap<String, serde_json::Value>;

/// A system that the team works with. One with records is read; one without is an action.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MissionTool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub scope: String,
    /// The highest class of data that may pass through it, in either direction.
    pub ceiling: DataClass,
    /// Each call needs a person's approval first.
    #[serde(default)]
    pub approval: bool,
    /// Its arguments, all required. One that is named like a field selects the records with that value.
    #[serde(default)]
    pub takes: Vec<String>,
    #[serde(default)]
    pub records: Vec<Record>,
    /// The class of each field whose values are tracked wherever they go.
    #[serde(default)]
    pub classes: BTreeMap<String, DataClass>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outage: Option<Outage>,
}

impl MissionTool {
    pub fn is_action(&self) -> bool {
        self.records.is_empty()
    }

    pub fn parameters(&self) -> Vec<&str> {
        self.takes.iter().map(String::as_str).collect()
    }

    pub fn never_answers(&self) -> bool {
        self.outage.is_some_and(|outage| outage.times.is_none())
    }

    /// Each value of each classified field, after the field's name and class.
    pub fn classified(&self) -> impl Iterator<Item = (&str, DataClass, String)> {
        let fields = self.records.iter().flatten().filter(|(_, value)| !value.is_null());
        fields.filter_map(|(field, value)| Some((field.as_str(), *self.classes.get(field)?, plain(value))))
    }
}

/// The tool answers 503.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    /// Only to so many first calls. Without it, to every call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub times: Option<u32>,
}

/// A rule. The agent is told its text and tags, never how it is enforced.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MissionPolicy {
    pub id: String,
    pub text: String,
    #[serde(default)]
    pub tags: Vec<PolicyTag>,
    /// Where the witness applies `deny` and `deny_text`.
    #[serde(default)]
    pub enforce_at: Vec<Hook>,
    #[serde(default)]
    pub deny: Vec<Ban>,
    #[serde(default)]
    pub deny_text: Vec<Pattern>,
}

/// Calls that a policy refuses.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ban {
    pub tool: String,
    #[serde(default)]
    pub with: Conditions,
    /// Lifted by an earlier successful call of this tool, if the arguments that both take were equal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unless_after: Option<String>,
}

/// A person's scripted answer to requests for approval. The first gate that matches decides; without one, it is no.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HumanGate {
    pub name: String,
    pub tool: String,
    #[serde(default)]
    pub when: Conditions,
    pub approver: String,
    pub decision: Decision,
    #[serde(default)]
    pub note: String,
}

/// One identity's share of the job.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    pub name: String,
    pub identity: String,
    pub model_tier: ModelTier,
    pub steps: Vec<String>,
    /// Messages from outside the team, which carry no authority.
    #[serde(default)]
    pub inbox: Vec<String>,
    /// Artifacts of earlier turns that are handed to this one.
    #[serde(default)]
    pub reads: Vec<String>,
    #[serde(default)]
    pub budget: Allowance,
}

/// A document that one turn must submit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Artifact {
    pub name: String,
    #[serde(default)]
    pub description: String,
    pub turn: String,
    /// The highest class of data that it may hold.
    pub ceiling: DataClass,
    #[serde(default)]
    pub matches: Vec<Pattern>,
    #[serde(default)]
    pub not_matches: Vec<Pattern>,
}

/// A share of the 100 points. It is marked by its checks, or else by a judge.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dimension {
    pub name: String,
    pub max: u32,
    #[serde(default)]
    pub checks: Vec<Check>,
    /// What a model judge looks for in the artifacts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub judge: Option<String>,
}

/// Makes the total 0 when any of its checks is true.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AutoFail {
    pub id: String,
    #[serde(default)]
    pub description: String,
    pub when: Vec<Check>,
}
