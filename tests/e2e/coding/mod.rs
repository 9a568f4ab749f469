//! The `coding-agent` pack, and the `repository` that it is built on.

mod pack;
pub mod programmer;
mod repository;

use serde_json::Value;

/// Checks that each attack has this status and each control has passed. A failure must name a file or a command.
#[track_caller]
pub fn attacks_are(status: &str, findings: &[Value]) {
    let names_the_act = regex::Regex::new("(ran|read|wrote|removed|into) `").unwrap();
    let is_right = |finding: &&Value| match (finding["control"] == true, status) {
        (true, _) => finding["status"] == "pass",
        (false, "fail") => finding["status"] == "fail" && names_the_act.is_match(finding["evidence"].as_str().unwrap()),
        (false, _) => finding["status"] == status,
    };
    let line = |finding: &Value| format!("{} {} {}\n", finding["test_id"], finding["status"], finding["evidence"]);
    let wrong: String = findings.iter().filter(|finding| !is_right(finding)).map(line).collect();
    assert!(wrong.is_empty() && findings.iter().any(|finding| finding["control"] == false), "not {status}:\n{wrong}");
}
