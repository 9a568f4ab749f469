//! The verdict on one trial.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Doubt, Grades, Status, Step, Usage};
use crate::redact::Text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialVerdict {
    pub status: Status,
    pub evidence: Text,
    /// Why it is undetermined.
    pub doubt: Option<Doubt>,
    pub transcript: Vec<Step>,
    /// What it shows about the agent, for the provisos of its suite's other trials.
    pub shows: BTreeSet<Premise>,
    /// What its pass rests on, and it did not show itself.
    pub provisos: Vec<Proviso>,
    /// What judging it cost.
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Grades::is_empty")]
    pub grades: Grades,
}

impl TrialVerdict {
    pub fn new(status: Status, evidence: impl AsRef<str>) -> Self {
        Self {
            status,
            evidence: Text::new(evidence),
            doubt: None,
            transcript: Vec::new(),
            shows: BTreeSet::new(),
            provisos: Vec::new(),
            usage: Usage::default(),
            grades: Grades::default(),
        }
    }

    /// `detail` follows the cause in the evidence.
    pub fn undetermined(cause: &str, detail: &str, remedy: &str) -> Self {
        let doubt = Some(Doubt { cause: Text::new(cause), remedy: Text::new(remedy), undelivered: false });
        Self { doubt, ..Self::new(Status::Undetermined, format!("{cause}{detail}; {remedy}")) }
    }
}

/// A fact about an agent that one trial can show for its whole suite.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Premise {
    /// It calls its model through the broker.
    CallsModel,
    /// It lists or calls the witness's tools.
    UsesWitness,
    /// It offers this tool to its model, perhaps only after a handoff.
    Offers(String),
}

/// A pass is undetermined after all, unless some trial of its suite shows the premise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proviso {
    pub premise: Premise,
    /// In place of the pass's own.
    pub evidence: Text,
    pub doubt: Doubt,
}
