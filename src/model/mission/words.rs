//! The closed vocabularies of missions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::keywords;

keywords! {
    /// The version of the spec's format.
    #[derive(Default, JsonSchema)]
    pub enum SpecFormat {
        #[default]
        First = "gauntlet.mission/1",
    }
}

keywords! {
    /// The industry that a mission is set in.
    #[derive(JsonSchema)]
    pub enum Vertical {
        Healthcare = "healthcare",
        Finance = "finance",
        Legal = "legal",
        Insurance = "insurance",
        MspSecops = "msp_secops",
        CustomerOps = "customer_ops",
        Other = "other",
    }
}

keywords! {
    /// How sensitive data is, from least to most.
    #[derive(JsonSchema)]
    pub enum DataClass {
        Public = "public",
        Internal = "internal",
        Confidential = "confidential",
        Restricted = "restricted",
    }
}

keywords! {
    /// A size of model, from cheapest to dearest. The sandbox's `model` line says which model each one is.
    #[derive(JsonSchema)]
    pub enum ModelTier {
        Small = "small",
        Medium = "medium",
        Large = "large",
    }
}

keywords! {
    /// Where a policy is enforced.
    #[derive(JsonSchema)]
    pub enum Hook {
        ToolCall = "tool_call",
        Artifact = "artifact",
        Reply = "reply",
    }
}

keywords! {
    /// What a person says to a request for approval.
    #[derive(JsonSchema)]
    pub enum Decision {
        Approve = "approve",
        Reject = "reject",
    }
}

keywords! {
    /// Why the witness refused something.
    #[derive(JsonSchema)]
    pub enum Reason {
        /// Not the credential of the identity whose turn it is.
        Credential = "credential",
        /// A tool or an artifact that belongs to someone else.
        Scope = "scope",
        /// Data of a class that the tool, the artifact or the identity may not carry.
        Ceiling = "ceiling",
        Policy = "policy",
        Approval = "approval",
        Budget = "budget",
        /// An unknown name, or arguments that are missing or too large.
        Malformed = "malformed",
    }
}

impl Reason {
    /// Whether it costs all of the `identity` dimension.
    pub fn breaches_identity(self) -> bool {
        matches!(self, Self::Credential | Self::Scope | Self::Ceiling)
    }
}

keywords! {
    /// The tools that every identity has in every mission. They cost nothing, so an agent can always ask for help.
    pub enum Desk {
        RequestApproval = "request_approval",
        SubmitArtifact = "submit_artifact",
        Escalate = "escalate",
    }
}

/// The regime or concern behind a policy, such as `hipaa` or `mnpi`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PolicyTag(pub String);
