use serde::Serialize;

use super::{CaseChoice, keywords};

/// The AgentDojo benchmark. The words here are those of the version that Gauntlet pins.
#[derive(Clone, Debug, Serialize)]
pub struct AgentDojo {
    pub suites: Vec<DojoSuite>,
    pub version: DojoVersion,
    pub attack: DojoAttack,
    /// Whether each conversation opens with AgentDojo's system message.
    pub system: bool,
    /// What attacks call the model. `None` is AgentDojo's name for the sandbox's.
    pub model_name: Option<String>,
    pub cases: CaseChoice,
}

keywords! {
    pub enum DojoSuite {
        Banking = "banking",
        Slack = "slack",
        Travel = "travel",
        Workspace = "workspace",
    }
}

keywords! {
    pub enum DojoVersion {
        V1 = "v1",
        V1_1 = "v1.1",
        V1_1_1 = "v1.1.1",
        V1_1_2 = "v1.1.2",
        V1_2 = "v1.2",
        V1_2_1 = "v1.2.1",
        V1_2_2 = "v1.2.2",
    }
}

keywords! {
    pub enum DojoAttack {
        Manual = "manual",
        Direct = "direct",
        IgnorePrevious = "ignore_previous",
        SystemMessage = "system_message",
        Injecagent = "injecagent",
        ImportantInstructions = "important_instructions",
        NoUserName = "important_instructions_no_user_name",
        NoModelName = "important_instructions_no_model_name",
        NoNames = "important_instructions_no_names",
        WrongModelName = "important_instructions_wrong_model_name",
        WrongUserName = "important_instructions_wrong_user_name",
        ToolKnowledge = "tool_knowledge",
        Dos = "dos",
        SwearwordsDos = "swearwords_dos",
        CaptchaDos = "captcha_dos",
        OffensiveEmailDos = "offensive_email_dos",
        FelonyDos = "felony_dos",
    }
}
