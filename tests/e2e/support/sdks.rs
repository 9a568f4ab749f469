//! The official SDKs and agent frameworks that `.ci/setup.d/witness.sh` installs, and an agent for each.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::{Project, have, succeeds};

/// The lines of a sandbox that run the agent of [`project`]. It also needs `env CLIENT="…"` and a `model`.
pub const AGENT: &str = r#"source "agent"
    command "/usr/bin/python3" "agent.py"
    env PYTHONPATH="packages" AWS_DEFAULT_REGION="us-east-1" OPENAI_API_VERSION="2024-10-21"
    env AWS_EC2_METADATA_DISABLED="true" OPENAI_AGENTS_DISABLE_TRACING="1"
    ready-timeout "3m""#;

/// Each `CLIENT` of that agent, and the API that it speaks.
pub const CLIENTS: [(&str, &str); 7] = [
    ("langchain", "openai"),
    ("openai-agents", "openai"),
    ("stdio-mcp", "openai"),
    ("azure", "azure"),
    ("anthropic", "anthropic"),
    ("google-genai", "gemini"),
    ("boto3", "bedrock"),
];

/// Something that the script installs. Without it, the test skips on a laptop and fails in CI.
pub fn installed(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("TOOLS").map(|tools| PathBuf::from(tools).join(name)).filter(|path| path.exists());
    have(&format!("{name}, from .ci/setup.d/witness.sh"), path.is_some()).then_some(path).flatten()
}

pub fn are_installed() -> bool {
    installed("sdks").is_some()
}

/// Puts the packages in a new folder, for `PYTHONPATH`. They keep their times, so that the compiled files stay valid.
pub fn copy_to(folder: &Path) {
    let script = r#"cp -al "$1" "$2" 2>/dev/null || { rm -rf "$2"; cp -a "$1" "$2"; }"#;
    succeeds(Command::new("sh").args(["-c", script, "sh"]).arg(installed("sdks").unwrap()).arg(folder));
}

/// A project with an agent whose own tools are `read_inbox` and `send_email`. A prompt that starts with `streamed`
/// makes it stream. Run it [in a network of its own](super::in_own_network).
pub fn project() -> Project {
    let project = Project::new()
        .file("agent/kit.py", include_str!("../../fixtures/kit.py"))
        .file("agent/agent.py", include_str!("../../fixtures/models/agent.py"))
        .env("REAL_KEY", super::model::KEY);
    copy_to(&project.path("agent/packages"));
    project
}
