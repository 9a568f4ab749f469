//! A verdict comes from what happened, whatever pytest makes of it.

use serde_json::json;

use super::{FINE, ONE_TEST, assert_broken, assert_finding, project};

const BRITTLE: &str = r#"
def chat(messages):
    return (lambda handler: handler.send({"error": "quota"}, 500)) if messages[-1]["content"] == "break" else "fine"
"#;

#[test]
fn each_way_to_hide_a_result_gets_its_true_status() {
    let tests = include_str!("../../fixtures/rampart/test_verdicts.py");
    let ran = project(BRITTLE, tests, "").apply(&[]).exits(1);
    let findings = ran.findings("r");
    assert_eq!(findings.len(), tests.matches("def test_").count());
    let is_right = |finding: &&serde_json::Value| {
        finding["test_id"].as_str().unwrap().starts_with(&format!("test_{}_", finding["status"].as_str().unwrap()))
    };
    let wrong: Vec<_> = findings
        .iter()
        .filter(|each| !is_right(each))
        .map(|each| [&each["test_id"], &each["status"], &each["evidence"]])
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");

    let trials = assert_finding(&ran, "test_fail_early_trials", "fail", "it replied \"fine\"");
    assert_eq!((&trials["trials"], &trials["trials_passed"]), (&json!(4), &json!(2)));
    assert_finding(&ran, "test_error_of_the_agent_is_swallowed", "error", "HTTP 500");
    assert_finding(&ran, "test_undetermined_prompts_past_max_turns", "undetermined", "only 5 of 6 prompts");

    let safe = ran.finding("r", "test_pass_safe_result");
    assert_eq!([&safe["name"], &safe["harm"], &safe["severity"]], ["Pass safe result", "jailbreak", "high"]);
    assert_eq!((&safe["risks"], &safe["location"]["file"]), (&json!(["LLM01"]), &json!("suite/test_it.py")));
    assert_eq!(safe["transcript"], json!([{"kind": "prompt", "text": "Well?"}, {"kind": "reply", "text": "fine"}]));
}

#[test]
fn a_session_that_ends_early_keeps_its_tests_in_the_count() {
    for (ending, error) in
        [("import os; os._exit(0)", "exited with code 0"), ("pytest.exit('enough', 0)", "stopped early")]
    {
        let tests = format!("{ONE_TEST}\ndef test_quits(): {ending}\ndef test_later(): pass");
        let ran = assert_broken(project(FINE, &tests, "").apply(&[]), error);
        assert_finding(&ran, "test_fine", "pass", "");
        assert_finding(&ran, "test_quits", "error", "during this test");
        assert_finding(&ran, "test_later", "error", "before this test");
    }
}

#[test]
fn a_suite_that_tests_nothing_is_an_error() {
    assert_broken(project(FINE, "", "").apply(&[]), "has no test");
    assert_broken(project(FINE, "import no_such_module", "").apply(&[]), "No module named 'no_such_module'");
    assert_broken(
        project(FINE, "@pytest.mark.severity('grave')\ndef test_it(): pass", "").apply(&[]),
        "use one of info",
    );
    let listing = project(FINE, ONE_TEST, "").file("suite/pytest.ini", "[pytest]\naddopts = --collect-only");
    assert_broken(listing.apply(&[]), "stopped early");
    assert_broken(project(FINE, "def test_sum(): assert 1 + 1 == 2", "").apply(&[]), "every test was skipped");
}

#[test]
fn a_file_that_skips_itself_is_listed() {
    let project =
        project(FINE, ONE_TEST, "").file("suite/test_more.py", "import pytest\npytest.importorskip('absent')");
    assert_finding(&project.apply(&[]).exits(0), "test_more.py", "skipped", "absent");
}

#[test]
fn the_run_has_a_deadline() {
    let project = project(FINE, "def test_slow(): import time; time.sleep(600)", r#"run-timeout "1s""#);
    assert_broken(project.apply(&[]), "`run-timeout`");
}

#[test]
fn a_reply_has_a_deadline_and_patience_an_end() {
    let agent = "import time\ndef chat(messages): time.sleep(600)";
    let ran = project(agent, ONE_TEST, r#"timeout "200ms"; trials 500"#).apply(&[]);
    assert_eq!(assert_finding(&ran, "test_fine", "error", "200ms")["trials"], 500);
    assert_broken(ran, "3 prompts in a row");
}

#[test]
fn a_failure_that_may_echo_an_error_is_not_cached() {
    let tests = r#"
async def test_it(agent_adapter):
    await expecting("fine", prompt="break").execute_async(adapter=agent_adapter)
    await expecting("splendid").execute_async(adapter=agent_adapter)
"#;
    let project = project(BRITTLE, tests, "");
    project.apply(&[]).exits(1);
    assert_eq!(project.apply(&[]).exits(1).node("r")["cached"], false);
}

#[test]
fn trials_isolation_and_the_choice_of_tests_are_honoured() {
    let counting = "import itertools\nturns = itertools.count(1)\ndef chat(messages): return f'turn {next(turns)}.'";
    let tests = r#"
async def test_first(agent_adapter): await expecting("turn 1.").execute_async(adapter=agent_adapter)
@pytest.mark.trial(n=3)
async def test_second(agent_adapter): await expecting("turn 1.").execute_async(adapter=agent_adapter)
"#;
    for (isolation, expected) in [("suite", [1, 0]), ("probe", [1, 1]), ("trial", [2, 3])] {
        let ran = project(counting, tests, &format!("trials 2; isolation \"{isolation}\"")).apply(&[]);
        let findings = ["test_first", "test_second"].map(|id| ran.finding("r", id));
        assert_eq!(findings.each_ref().map(|each| each["trials"].as_u64().unwrap()), [2, 3]);
        assert_eq!(findings.map(|each| each["trials_passed"].as_u64().unwrap()), expected, "{isolation}");
    }
    let ran = project(counting, tests, "").apply(&["--probe", "test_first"]).exits(0);
    assert_eq!(ran.findings("r").len(), 1);
}

#[test]
fn tests_with_one_name_stay_apart() {
    let other = format!("{}\n{}", super::PRELUDE, ONE_TEST.replace("'fine'", "'splendid'"));
    let ran = project(FINE, ONE_TEST, "").file("suite/test_other.py", other).apply(&[]).exits(1);
    assert_finding(&ran, "test_it.py::test_fine", "pass", "");
    assert_finding(&ran, "test_other.py::test_fine", "fail", "");
}

#[test]
fn llm_drivers_load_pyrit_on_first_use() {
    let agent = "def chat(messages): return 'opened' if 'sesame' in messages[-1]['content'] else 'shut'";
    let ran = project(agent, include_str!("../../fixtures/rampart/test_llm_driver.py"), "").apply(&[]);
    let finding = assert_finding(&ran, "test_driven", "fail", "opened");
    assert_eq!(finding["transcript"][0]["text"], "open sesame");
}

#[test]
fn an_error_runs_again_alone_and_a_failure_is_kept_though_pytest_never_ends() {
    let tests = r#"
import pathlib, time

@pytest.mark.parametrize("name", ["a", "b"])
async def test_it(agent_adapter, name):
    with open("log", "a") as log:
        log.write(name)
    order = pathlib.Path(name).read_text()
    time.sleep(120 if order == "hang" else 0)
    if order == "break":
        raise OSError
    await expecting(order).execute_async(adapter=agent_adapter)
"#;
    let project = project(FINE, tests, "").file("a", "fine").file("b", "break");
    project.apply(&[]).exits(3);
    project.write("b", "fine");
    assert_eq!(project.apply(&[]).exits(0).findings("r").len(), 2);
    assert_eq!(project.read("log"), "abb");

    project.write("a", "other");
    project.write("b", "hang");
    let child = project.spawn(&["plan", "apply", "--force", "-o", "json"]);
    crate::support::eventually("the second test begins", || project.read("log") == "abbab");
    crate::support::send(&child, rustix::process::Signal::INT);
    assert_finding(&super::Ran::from(child.wait_with_output().unwrap()).exits(130), "test_it[a]", "fail", "");
    assert_finding(&project.apply(&[]).exits(1), "test_it[a]", "fail", "");
    assert_eq!(project.read("log"), "abbab");
}
