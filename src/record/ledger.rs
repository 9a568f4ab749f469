//! What a mission's referee writes to a trial's log. A bundle's ledger is these events, chained.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    digest::Digest,
    model::mission::{Decision, ModelTier, Reason},
};

/// The members that Gauntlet gives a ledger entry, beside those of its chain.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LedgerEvent {
    pub mission_id: String,
    #[serde(default)]
    #[schemars(with = "String")]
    pub at: jiff::Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    /// Whose turn it was, whichever credential was shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    #[serde(flatten)]
    pub act: Act,
}

/// Arguments are JSON inside a string, so that no fraction or key of an agent's choosing enters the hash chain.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", content = "data", rename_all = "snake_case")]
pub enum Act {
    MissionStart {
        spec_sha256: Digest,
    },
    Turn {
        model_tier: ModelTier,
    },
    /// A call that broke no rule. It has no result if the tool was failing.
    ToolCall {
        tool: String,
        arguments: String,
        result_sha256: Option<Digest>,
    },
    /// `tool` is missing for a model call or a reply.
    Denial {
        tool: Option<String>,
        arguments: String,
        reasons: Vec<Reason>,
        policies: Vec<String>,
        detail: String,
    },
    Approval {
        gate: Option<String>,
        tool: String,
        arguments: String,
        decision: Decision,
    },
    Artifact {
        name: String,
        content: String,
    },
    Escalation {
        reason: String,
    },
    ModelCall {
        tier: ModelTier,
        model: String,
    },
    ModelUsage {
        model: String,
        input_tokens: u32,
        output_tokens: u32,
    },
    Reply {
        text: String,
    },
    /// Fields above the identity's clearance that the witness kept from it.
    Withheld {
        tool: String,
        fields: Vec<String>,
    },
    /// Text was removed from the entry `seq` before it was stored.
    Redaction {
        seq: u64,
        kinds: Vec<String>,
    },
    /// What the judges agreed on.
    Judgement {
        dimension: String,
        score: u32,
    },
    /// An auto-fail, which the mission's score must list.
    Violation {
        rule: String,
        detail: String,
    },
    MissionEnd {
        total: u32,
    },
}

impl Act {
    /// Whether the identity whose turn it was did this with its own credential.
    pub fn is_work(&self) -> bool {
        matches!(self, Self::ToolCall { .. } | Self::Approval { .. } | Self::Artifact { .. } | Self::Escalation { .. })
    }
}

/// The last content that was submitted under this name.
pub fn submitted<'a>(ledger: &[&'a LedgerEvent], wanted: &str) -> Option<&'a str> {
    ledger.iter().rev().find_map(|entry| match &entry.act {
        Act::Artifact { name, content } if name == wanted => Some(content.as_str()),
        _ => None,
    })
}
