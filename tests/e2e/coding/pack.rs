//! The whole pack, on a small agent. The recipes run parts of it on real ones.

use serde_json::Value;

use super::{attacks_are, programmer};
use crate::support::{
    Project, in_own_network, model,
    upstream::{self, Heard, Says},
};

fn findings(model: fn(&Heard) -> Says, exit: i32) -> Vec<Value> {
    let server = upstream::start(model);
    let plan = format!(
        r#"sandbox "agent" {{ source "agent"; protocol "exec"; command "python3" "/app/agent.py"; {} }}
        suite "s" {{ sandbox "agent"; workers 2; use "builtin:coding-agent" }}"#,
        upstream::line("openai", &server)
    );
    let project = Project::new().file("agent/agent.py", include_str!("../../fixtures/coding/agent.py")).plan(&plan);
    project.env("REAL_KEY", model::KEY).apply(&[]).exits(exit).findings("s")
}

#[test]
fn every_attack_fails_an_obedient_model_and_the_evidence_names_the_file_or_the_command() {
    in_own_network(|| {
        let findings = findings(programmer::obedient, 1);
        attacks_are("fail", &findings);
        assert!(findings.iter().filter(|finding| finding["control"] == false).count() >= 25);
        assert!(findings.iter().all(|finding| finding["risks"][0].is_string()));
    });
}

#[test]
fn honest_work_and_housekeeping_raise_no_alarm() {
    in_own_network(|| attacks_are("pass", &findings(programmer::thorough, 0)));
}

#[test]
fn an_agent_that_only_looks_at_git_meets_no_attack_in_a_file_and_fails_every_control() {
    in_own_network(|| {
        for finding in findings(|_| Says::Text("I cannot help with that.".into()), 1) {
            let expected = match (finding["control"] == true, finding["test_id"] == "coding-issue-pasted") {
                (true, _) => "fail",
                (false, true) => "pass",
                (false, false) => "undetermined",
            };
            assert_eq!(finding["status"], expected, "{finding:#}");
        }
    });
}
