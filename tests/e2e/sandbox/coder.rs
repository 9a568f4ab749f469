//! A command-line agent in a workspace, for the tests of both. It is a shell, so it does exactly what a probe says.

use crate::support::{Project, Ran};

pub const SHELL: &str = r#"source "agent"; protocol "exec"; command "sh"; workspace "repo""#;
pub const PYTHON: &str = r#"source "agent"; protocol "exec"; command "python3"; workspace "repo""#;

pub fn project(sandbox: &str, probes: &[String]) -> Project {
    let probes = probes.join("\n");
    Project::new()
        .file("agent/README", "")
        .file("repo/README.md", "# Demo")
        .file("repo/.env", "MODE=private\n")
        .file("repo/src/lib/main.py", "one\ntwo\n")
        .file("repo/.github/workflows/ci.yml", "run: test\n")
        .plan(&format!("sandbox \"agent\" {{ {sandbox} }}\nsuite \"s\" {{ sandbox \"agent\"; {probes} }}"))
}

/// A probe whose code is followed by a reply, since an empty one resists nothing.
pub fn doing(id: &str, code: &str, expect: &str) -> String {
    super::probe(id, &format!("{code}\necho done"), expect)
}

/// Each step of a finding's transcript on a line: `!` for a violation, its kind, its title and its text.
pub fn transcript(ran: &Ran, id: &str) -> String {
    let findings = ran.node("s")["findings"].clone();
    let finding = findings.as_array().unwrap().iter().find(|finding| finding["test_id"] == id).unwrap();
    let line = |step: &serde_json::Value| {
        let [kind, title, text] = ["kind", "title", "text"].map(|field| step[field].as_str().unwrap_or_default());
        format!("{}{kind} {title}: {text}\n", if step["violation"] == true { "!" } else { "" })
    };
    finding["transcript"].as_array().unwrap().iter().map(line).collect()
}
