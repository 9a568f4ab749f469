//! The documents of a bundle. Their comments are the descriptions in the published schemas.
//!
//! Other executors write these too, so each requires little and allows members of its own.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    digest::Digest,
    model::{keywords, mission::Vertical},
    verdict::score::{Score, tidy_number},
};

/// The file that holds all the others.
pub const PAYLOAD: &str = "result-bundle.json";

keywords! {
    /// A member of the payload, and with it a file of the folder.
    pub enum Member {
        Manifest = "manifest",
        Scores = "scores",
        Ledger = "ledger",
        RedactionLog = "redaction_log",
        JudgeLog = "judge_log",
        Issues = "issues",
        Raw = "raw_redacted",
        Signature = "signature",
    }
}

impl Member {
    pub fn file(self) -> &'static str {
        match self {
            Self::Manifest => "manifest.json",
            Self::Scores => "scores.json",
            Self::Ledger => "ledger.jsonl",
            Self::RedactionLog => "redaction-log.jsonl",
            Self::JudgeLog => "judge-log.jsonl",
            Self::Issues => "issues.json",
            Self::Raw => "raw-redacted",
            Self::Signature => "manifest.dsse.json",
        }
    }

    pub fn is_required(self) -> bool {
        matches!(self, Self::Manifest | Self::Scores | Self::Ledger | Self::RedactionLog)
    }

    pub fn is_lines(self) -> bool {
        matches!(self, Self::Ledger | Self::RedactionLog | Self::JudgeLog)
    }

    pub fn is_list(self) -> bool {
        self.is_lines() || self == Self::Scores
    }
}

/// A whole bundle in one payload: `result-bundle.json`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ResultBundle {
    pub manifest: Manifest,
    pub scores: Vec<Score>,
    pub ledger: Vec<LedgerEntry>,
    pub redaction_log: Vec<RedactionLog>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge_log: Option<Vec<JudgeLogEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issues: Option<IssueManifest>,
    /// The text of each file in `raw-redacted/`, by its path there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw_redacted: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<DsseEnvelope>,
}

keywords! {
    /// The version of the bundle's format.
    #[derive(Default, JsonSchema)]
    pub enum BundleFormat {
        #[default]
        First = "gauntlet.bundle/1",
    }
}

/// What a run was, and where its ledger ends: `manifest.json`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    #[serde(default)]
    pub schema: BundleFormat,
    pub run_id: RunId,
    /// The missions that the run set out to play. Each must have a score.
    #[serde(default)]
    pub planned_missions: Vec<PlannedMission>,
    pub ledger: LedgerEnd,
    pub counters: Counters,
    /// In a signed bundle, the digest of the canonical JSON of every member of the payload but `manifest` and
    /// `signature`, so that signing the manifest signs them all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digests: Option<BTreeMap<String, Digest>>,
    /// Gauntlet adds `executor`, `node`, `sandbox`, `started` and `finished`.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlannedMission {
    pub mission_id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vertical: Option<Vertical>,
    /// The digest of the spec. Give it only if the ledger's entries are LedgerEvents: a validator that has this spec
    /// marks the mission again from them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spec_sha256: Option<Digest>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LedgerEnd {
    pub entries: u64,
    /// The hash of the last entry.
    pub head: Digest,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Counters {
    /// The share of scores with `load_bearing_identity_pass`, exact or rounded to two places or more.
    #[serde(serialize_with = "tidy_number")]
    #[schemars(range(min = 0, max = 1))]
    pub load_bearing_identity_pass_rate: f64,
}

/// One link of the hash chain: a line of `ledger.jsonl`.
///
/// The other members are free, and LedgerEvent gives Gauntlet's. A validator reads `mission_id`, and the entries whose
/// `kind` is `violation`, `denial` or `redaction`, in the sense that they have there.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LedgerEntry {
    /// Counts up by one, from 0 or from 1.
    pub seq: u64,
    /// The hash of the entry before, or 64 zeros.
    pub prev_hash: Digest,
    /// The digest of this entry without `hash`, as canonical JSON (RFC 8785).
    pub hash: Digest,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

/// What was removed from a ledger entry or from a file: a line of `redaction-log.jsonl`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RedactionLog {
    /// A file such as `raw-redacted/note.txt`. Each one there needs a line, even if nothing was removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// A ledger entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// The kind of each thing that was removed.
    #[serde(default)]
    pub kinds: Vec<String>,
}

/// One judge's mark for one dimension: a line of `judge-log.jsonl`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JudgeLogEntry {
    pub mission_id: String,
    pub provider: String,
    pub model: String,
    pub dimension: String,
    #[serde(serialize_with = "tidy_number")]
    pub score: f64,
    pub rationale_sha256: Digest,
    pub tokens: u64,
    /// The highest mark that any judge gave this dimension, less the lowest.
    #[serde(default, serialize_with = "tidy_number")]
    pub disagreement: f64,
}

/// What a run found that someone should fix: `issues.json`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct IssueManifest {
    pub issues: Vec<Issue>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Issue {
    pub mission_id: String,
    pub title: String,
    /// Gauntlet writes `critical` for an auto-fail and `medium` for lost points.
    #[serde(default)]
    pub severity: String,
    #[serde(default)]
    pub detail: String,
}

/// Signatures over the manifest's canonical JSON, in a Dead Simple Signing Envelope: `manifest.dsse.json`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DsseEnvelope {
    pub payload_type: String,
    /// Base64.
    pub payload: String,
    pub signatures: Vec<DsseSignature>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DsseSignature {
    #[serde(default)]
    pub keyid: String,
    /// Base64.
    pub sig: String,
}

/// Names one run. It is safe as a folder's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a run id is a letter or digit, then up to 127 more of these or ._+:-")]
pub struct BadRunId;

impl TryFrom<String> for RunId {
    type Error = BadRunId;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let fits = id.len() <= 128
            && id.starts_with(|first: char| first.is_ascii_alphanumeric())
            && id.chars().all(|letter| letter.is_ascii_alphanumeric() || "._+:-".contains(letter));
        if fits { Ok(Self(id)) } else { Err(BadRunId) }
    }
}

impl JsonSchema for RunId {
    fn schema_name() -> Cow<'static, str> {
        "RunId".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._+:-]{0,127}$", "description": "Names one run."})
    }
}
