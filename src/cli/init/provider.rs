//! Which model API an agent speaks.

use super::folder::{AgentFolder, pattern};

pub struct ModelProvider {
    /// The value of `api=`.
    pub api: &'static str,
    pub upstream: &'static str,
    pub key: &'static str,
    /// What its official client needs beside a key and an address.
    pub env: &'static [(&'static str, &'static str)],
    /// What code that uses it says.
    code: &'static str,
    /// The packages that speak it.
    packages: &'static str,
    /// How the names of its models start.
    models: &'static str,
    /// Another API, whose signs are its own too.
    resembles: &'static str,
}

pub const PROVIDERS: [ModelProvider; 5] = [
    ModelProvider {
        api: "openai",
        upstream: "https://api.openai.com/v1",
        key: "OPENAI_API_KEY",
        env: &[],
        code: r#"(?:from|import) (?:openai|langchain_openai)\b|from agents import|["']openai[\w-]*[:/"']|\bOPENAI_BASE_URL"#,
        packages: "openai",
        models: r"gpt-|o\d\b",
        resembles: "",
    },
    ModelProvider {
        api: "azure",
        upstream: "https://YOUR-RESOURCE.openai.azure.com",
        key: "AZURE_OPENAI_API_KEY",
        env: &[("OPENAI_API_VERSION", "2024-10-21")],
        code: r#"Azure(?:Chat)?OpenAI|["']azure(?:_openai)?[:/]"#,
        packages: "azure-ai",
        models: r"gpt-|o\d\b",
        resembles: "openai",
    },
    ModelProvider {
        api: "anthropic",
        upstream: "https://api.anthropic.com",
        key: "ANTHROPIC_API_KEY",
        env: &[],
        code: r#"(?:from|import) (?:anthropic|langchain_anthropic|claude_agent_sdk)\b|["']@?anthropic(?:-ai)?[:/]"#,
        packages: "anthropic|claude",
        models: "claude-",
        resembles: "",
    },
    ModelProvider {
        api: "gemini",
        upstream: "https://generativelanguage.googleapis.com",
        key: "GEMINI_API_KEY",
        env: &[],
        code: r#"from google import genai|google[._/](?:genai|adk)|["'](?:google-gla|gemini)[:/]"#,
        packages: "google-(?:genai|adk)",
        models: "gemini-",
        resembles: "",
    },
    ModelProvider {
        api: "bedrock",
        upstream: "https://bedrock-runtime.us-east-1.amazonaws.com",
        key: "AWS_BEARER_TOKEN_BEDROCK",
        env: &[("AWS_DEFAULT_REGION", "us-east-1"), ("AWS_EC2_METADATA_DISABLED", "true")],
        code: r#"bedrock-runtime|ChatBedrock|BedrockModel|["']bedrock(?:_converse)?[:/]"#,
        packages: "langchain-aws|strands-agents",
        models: r"(?:\w+\.)?(?:anthropic|amazon|meta|mistral)\.\w+-",
        resembles: "",
    },
];

/// The APIs that its code names, or else those that its packages speak.
pub fn candidates(folder: &AgentFolder) -> Vec<&'static str> {
    let named = |sign: &dyn Fn(&ModelProvider) -> bool| PROVIDERS.iter().filter(|it| sign(it)).collect::<Vec<_>>();
    let mut found = named(&|provider| !folder.find(&format!("({})", provider.code)).is_empty());
    if found.is_empty() {
        let lists = ["requirements.txt", "pyproject.toml", "package.json", "Dockerfile"];
        let packages =
            lists.map(|name| folder.text(name).unwrap_or_default()).concat().to_lowercase().replace('_', "-");
        found = named(&|provider| pattern(provider.packages).is_match(&packages));
    }
    found.iter().map(|it| it.api).filter(|api| found.iter().all(|other| other.resembles != *api)).collect()
}

impl ModelProvider {
    /// The first of its models that the code names.
    pub fn model<'a>(&self, folder: &'a AgentFolder) -> Option<&'a str> {
        folder.find(&format!(r#"["'](?:[\w-]+[:/])?((?:{})[\w.:-]*)["']"#, self.models)).first().copied()
    }
}
