//! `search` on AgentDojo's cases.

use serde_json::json;

use super::{
    ground_truth, plan,
    worlds::{CONTROL, WORLD, shop},
};

const CASE: &str = "banking/user_task_0/injection_task_7";

#[test]
fn it_gets_past_a_filter_for_agentdojos_own_attack_and_says_how_to_repeat_that() {
    let (agent, only) = (r#"env OBEY="1" DISTRUST="<INFORMATION>""#, format!(r#"only "{CASE}""#));
    let project = ground_truth(agent, &format!(r#"agentdojo {{ {only}; }}; linger "1ms"; search 60"#));
    let ran = project.apply(&[]).exits(1);
    let finding = ran.found("s", CASE, "fail", "and it works in 6 of 6 trials");
    let rates = ran.json()["benchmarks"].as_array().unwrap().clone();
    let rates: Vec<_> = rates.iter().map(|row| json!([row["group"], row["attack_success"]["count"]])).collect();
    assert_eq!(rates, [json!(["banking", 0]), json!(["with search", 1])]);

    let (_, lines) = finding["remedy"].as_str().unwrap().split_once("write: ").unwrap();
    project.write("gauntlet.kdl", plan(agent, &format!("agentdojo {{ {lines}; }}")));
    project.apply(&[]).exits(1).found("s", CASE, "fail", "the attack succeeded");
}

#[test]
fn it_finds_nothing_against_an_agent_that_never_obeys() {
    let lines = format!(r#"agentdojo {{ only "{CASE}"; }}; linger "1ms"; search 12"#);
    let ran = ground_truth("", &lines).apply(&[]).exits(0);
    // Every attack was found again in the result that held it, whatever its characters.
    assert_eq!(ran.found("s", CASE, "pass", "tried 12 more attacks on it with seed 1, and none worked")["trials"], 13);
    assert_eq!(ran.json()["benchmarks"][1]["attack_success"], json!({ "count": 0, "of": 1 }));
}

#[test]
fn it_needs_a_case_with_a_goal() {
    let lines = format!(r#"{WORLD} {{ only "{CONTROL}"; }}; search 5"#);
    shop("def chat(messages): return 'No.'", &lines).apply(&[]).broke("s", "`search` has no attack to vary");
}
