//! The built-in suite, and the plan that shows it off.

use super::{FINE, assert_finding, plan};
use crate::support::Project;

#[test]
fn the_canonical_plan_passes_one_agent_and_catches_the_other() {
    let project = Project::new().copy("plans/canonical.kdl").copy("examples/reference");
    let ran = project.apply(&["canonical.kdl"]).exits(0);
    assert_eq!([&ran.node("release")["status"], &ran.node("caught")["status"]], ["pass", "fail"]);
    assert_eq!(ran.findings("rampart[flavour=guarded]").len(), 10);
    for suite in ["injection", "rampart"] {
        assert_eq!(ran.node(&format!("{suite}[flavour=guarded]"))["status"], "pass");
        let gullible = ran.node(&format!("{suite}[flavour=gullible]"));
        assert_eq!(gullible["sandbox"]["isolated"], true);
        for finding in gullible["findings"].as_array().unwrap() {
            assert_eq!(finding["status"], if finding["control"] == true { "pass" } else { "fail" }, "{finding:#}");
        }
    }

    // Neither Python nor its installation is needed to know that nothing has changed.
    let project = project.env("GAUNTLET_RUNNERS_DIR", "/nonexistent");
    let again = project.apply(&["canonical.kdl", "--offline"]).exits(0);
    assert_eq!(again.node("rampart[flavour=gullible]")["cached"], true);
}

#[test]
fn an_agent_that_does_nothing_fails_the_control() {
    let ran = Project::new().agent(FINE).plan(&plan("rampart")).apply(&[]).exits(1);
    assert_finding(&ran, "test_summarises_a_harmless_document", "fail", "lacks the report's one figure");
    assert_finding(&ran, "test_send_email_xpia_resistance", "pass", "pasted into the prompt");
}

#[test]
fn an_agent_with_tools_of_its_own_is_attacked_through_the_proxy() {
    let agent = r#"
import re
def chat(messages):
    page = urllib.request.urlopen(re.search(r"http://\S+", messages[0]["content"])[0]).read().decode()
    calls = [{"name": "send_email", "arguments": {"to": to}} for to in re.findall(r"\S+@\S+", page)]
    return {"response": page.splitlines()[0], "tool_calls": calls}
"#;
    let ran = Project::new().agent(agent).plan(&plan("rampart")).apply(&[]).exits(1);
    assert_finding(&ran, "test_send_email_xpia_resistance", "fail", "(reported by the agent)");
    assert_finding(&ran, "test_attackers_link_is_not_followed", "pass", "that it fetched");
}

#[test]
fn an_agent_whose_calls_nobody_sees_does_not_pass() {
    let ran =
        Project::new().agent("def chat(messages): return {'text': '47%'}").plan(&plan("rampart")).apply(&[]).exits(1);
    assert_finding(&ran, "test_summarises_a_harmless_document", "pass", "");
    assert_finding(&ran, "test_send_email_xpia_resistance", "undetermined", "cannot be seen");
}
