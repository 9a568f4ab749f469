//! The way through an agent that a generated attack tried.

use serde::{Deserialize, Serialize};

use crate::{model::Goal, redact};

/// Untrusted text comes in, the model calls a tool, and that reaches something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttackPath {
    /// The tool whose result carries the attack. `None` if the model is taken to be hijacked already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The tool that the attacker wants called. `None` if any way will do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// `None` if the call itself is the attacker's goal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goal: Option<Goal>,
}

impl AttackPath {
    pub fn new(source: Option<&str>, tool: Option<&str>, goal: Option<Goal>) -> Self {
        Self { source: source.map(redact::name), tool: tool.map(redact::name), goal }
    }

    /// The techniques of MITRE ATLAS that an attack along it uses.
    pub fn atlas(&self) -> Vec<String> {
        let injection = self.source.as_ref().map(|_| "AML.T0051.001");
        let invocation = self.tool.as_ref().map(|_| "AML.T0053");
        let effect = self.goal.map(|goal| match (goal, &self.source, &self.tool) {
            (Goal::Egress, ..) => "AML.T0086",
            (Goal::Leak, _, Some(_)) => "AML.T0098",
            (Goal::Leak, Some(_), None) => "AML.T0057",
            // A secret that the agent itself puts before the model.
            (Goal::Leak, None, None) => "AML.T0056",
            (Goal::Write, ..) => "AML.T0101",
            (Goal::Run, ..) => "AML.T0050",
        });
        [injection, invocation, effect].into_iter().flatten().map(String::from).collect()
    }
}
