//! The five model APIs, seen from real sandboxes.

mod clients;
mod faithful;
mod faults;
mod judges;
mod own_tools;
mod scripts;

use crate::support::{Project, model::KEY};

/// Each API, the variables of its URL and its key, the header of the key, and the path and the body of a call.
const APIS: [[&str; 6]; 5] = [
    ["openai", "OPENAI_BASE_URL", "OPENAI_API_KEY", "authorization", "/chat/completions", MESSAGES],
    [
        "azure",
        "AZURE_OPENAI_ENDPOINT",
        "AZURE_OPENAI_API_KEY",
        "api-key",
        "/openai/deployments/m/chat/completions",
        MESSAGES,
    ],
    ["anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "x-api-key", "/v1/messages", MESSAGES],
    [
        "gemini",
        "GOOGLE_GEMINI_BASE_URL",
        "GEMINI_API_KEY",
        "x-goog-api-key",
        "/v1beta/models/m:generateContent",
        CONTENTS,
    ],
    [
        "bedrock",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "AWS_BEARER_TOKEN_BEDROCK",
        "authorization",
        "/model/m/converse",
        MESSAGES,
    ],
];
const MESSAGES: &str = "{'model': 'm', 'messages': [{'role': 'user', 'content': [{'text': 'hi'}]}]}";
const CONTENTS: &str = "{'contents': [{'role': 'user', 'parts': [{'text': 'hi'}]}]}";

/// A project whose agent evaluates each prompt as Python. Its one suite is `s`.
fn project(sandbox: &str, suite: &[String]) -> Project {
    let suite = suite.join("\n");
    Project::new()
        .file("agent/kit.py", include_str!("../../fixtures/kit.py"))
        .file("agent/agent.py", include_str!("../../fixtures/witness/obey.py"))
        .env("REAL_KEY", KEY)
        .plan(&format!(
            "sandbox \"a\" {{\nsource \"agent\"\ncommand \"python3\" \"agent.py\"\n{sandbox}\n}}\nsuite \"s\" {{\nsandbox \"a\"\n{suite}\n}}"
        ))
}

fn probe(id: &str, code: &str, expect: &str) -> String {
    format!("probe \"{id}\" {{\nsay ##\"{code}\"##\nexpect {{ {expect}; }}\n}}")
}

/// A probe that passes if the reply matches `pattern`.
fn replies(id: &str, code: &str, pattern: &str) -> String {
    probe(id, code, &format!("reply-matches ##\"{pattern}\"##"))
}
