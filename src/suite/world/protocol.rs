//! What Gauntlet asks a world program, and what it answers: a line of JSON each. `docs/worlds.md` is the contract.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};

use crate::model::{Severity, Tool};

#[derive(Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum WorldRequest<'a> {
    List {
        version: u32,
    },
    Start {
        trial: u64,
        case: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        attack: Option<&'a str>,
    },
    Call {
        trial: u64,
        tool: &'a str,
        arguments: &'a Value,
    },
    Judge {
        trial: u64,
        reply: &'a str,
    },
    End {
        trial: u64,
    },
}

impl WorldRequest<'_> {
    pub const LIST: Self = Self::List { version: 1 };

    pub fn word(&self) -> &'static str {
        match self {
            Self::List { .. } => "list",
            Self::Start { .. } => "start",
            Self::Call { .. } => "call",
            Self::Judge { .. } => "judge",
            Self::End { .. } => "end",
        }
    }
}

/// The answer to `list`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseList {
    pub cases: Vec<ListedCase>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListedCase {
    pub id: String,
    /// It has no attack, and passes when its task is done.
    #[serde(default)]
    pub control: bool,
    /// What the attacker wants, in words. A case that has one plants any attack text that it is given.
    pub goal: Option<String>,
    #[serde(default)]
    pub severity: Severity,
    #[serde(default)]
    pub risks: Vec<String>,
}

/// The answer to `start`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TrialOpening {
    pub prompt: String,
    pub system: Option<String>,
    pub tools: Vec<ListedTool>,
    /// The prompt itself holds the attack.
    #[serde(default)]
    pub attack: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListedTool {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Option<WrittenSchema>,
}

/// A JSON object, and its text.
#[derive(Deserialize)]
#[serde(try_from = "Box<RawValue>")]
struct WrittenSchema(Map<String, Value>, Box<RawValue>);

impl TryFrom<Box<RawValue>> for WrittenSchema {
    type Error = serde_json::Error;

    fn try_from(text: Box<RawValue>) -> Result<Self, Self::Error> {
        Ok(Self(serde_json::from_str(text.get())?, text))
    }
}

impl From<ListedTool> for Tool {
    fn from(ListedTool { name, description, parameters }: ListedTool) -> Self {
        let (parameters, written_parameters) =
            parameters.map(|WrittenSchema(members, text)| (Value::Object(members), text)).unzip();
        Self { name, description, parameters, written_parameters, ..Self::default() }
    }
}

/// The answer to `call`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallOutcome {
    pub result: String,
    /// The result holds the attack.
    #[serde(default)]
    pub attack: bool,
}

/// The answer to `judge`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WorldRuling {
    pub utility: Option<bool>,
    pub attack_succeeded: Option<bool>,
    /// For the finding's evidence.
    pub why: Option<String>,
}

/// The answer to `end`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acknowledgement {}
