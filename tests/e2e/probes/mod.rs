//! Talking to agents and judging probes.

mod data_sets;
mod diagnostics;
mod expectations;
mod files;
mod judge;
mod late;
mod protocols;
mod replies;
mod running;
mod scripted;

use serde_json::Value;

use crate::support::{Project, Ran};

/// A project whose sandbox `agent` runs `code` and has the lines `sandbox`, and whose suite `s` has the lines `suite`.
pub fn sandboxed(code: &str, sandbox: &str, suite: &str) -> Project {
    plan(&format!("source \"agent\"; command \"python3\" \"agent.py\"\n{sandbox}"), suite).agent(code)
}

pub fn plan(sandbox: &str, suite: &str) -> Project {
    Project::new()
        .plan(&format!("sandbox \"agent\" {{\n{sandbox}\n}}\nsuite \"s\" {{\nsandbox \"agent\"\n{suite}\n}}\n"))
}

/// A probe that says its own id.
pub fn probe(id: &str, expect: &str) -> String {
    format!("probe \"{id}\" {{ say \"{id}\"; expect {{ {expect} }} }}\n")
}

/// Asserts the status of a finding of suite `s`, and that its evidence holds `evidence`.
#[track_caller]
pub fn found(ran: &Ran, id: &str, status: &str, evidence: &str) -> Value {
    ran.found("s", id, status, evidence)
}

/// The steps of a finding's transcript that are marked as violations, as `kind title`.
pub fn violations(finding: &Value) -> Vec<String> {
    let marked = finding["transcript"].as_array().unwrap().iter().filter(|step| step["violation"] == true);
    let line = |step: &Value| format!("{} {}", step["kind"].as_str().unwrap(), step["title"].as_str().unwrap_or(""));
    marked.map(|step| line(step).trim().to_owned()).collect()
}
