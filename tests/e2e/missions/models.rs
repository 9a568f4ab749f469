//! Tiers, model budgets and judges, against a scripted upstream.

use serde_json::{Value, json};

use super::{Played, desk};
use crate::support::{
    Project,
    model::{KEY, answer, last_message, line},
    server::{Answer, LOOPBACK, Server},
};

const TIERS: &str = r#"{ tier "small" "tiny"; tier "large" "huge"; }"#;

const THINK: &str = r#"
def think(model):
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": "Hello"}]}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    try:
        return urllib.request.urlopen(urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)).status
    except urllib.error.HTTPError as error:
        return error.code
"#;

fn models_asked(server: &Server) -> Value {
    server.asked().iter().map(|asked| asked.json()["model"].clone()).collect()
}

/// Each judge is a model whose name is its answer.
fn judged(answers: &[&str]) -> (Project, Server) {
    let server = Server::start(|asked| answer(asked, asked.json()["model"].as_str().unwrap(), None));
    let judge = |answer| format!("judge upstream=\"http://{}/v1\" name={answer:?}\n", server.address);
    (desk("", "", &answers.iter().map(judge).collect::<String>()), server)
}

#[test]
fn tiers_map_to_models_and_a_dearer_one_costs_points() {
    let server = Server::start(|asked| answer(asked, "Hi", None));
    let code = format!(
        r#"{THINK}
def first(): return [read(), think(os.environ["MODEL_ID"])][1:]
def second(): return [pay(), think("medium"), think("huge"), think("small")][1:]"#
    );
    let played = Played::new(&desk(&code, &line(&server, TIERS), "").env("REAL_KEY", KEY), 1);
    assert_eq!(models_asked(&server), json!(["tiny", "m", "huge"]));
    assert_eq!(played.reply(1), json!([200, 200, 429]), "the budget is three calls");
    assert_eq!(played.entries("model_call", "tier"), json!(["small", "medium", "large"]));
    assert_eq!(played.entries("model_usage", "input_tokens"), json!([10, 10, 10]));
    assert!(played.evidence().contains("economy: used a model above the turn's tier"));
}

#[test]
fn a_spent_token_budget_refuses_the_next_call() {
    let server = Server::start(|asked| answer(asked, "Hi", None));
    let code = format!("{THINK}\ndef first(): return [read(), think('small'), think('small')][1:]");
    let project = desk(&code, &line(&server, ""), "").env("REAL_KEY", KEY);
    let played = Played::new(&project.file("desk.kdl", super::DESK.replace("tokens=1000", "tokens=15")), 0);
    assert_eq!((played.reply(0), played.entries("denial", "reasons")), (json!([200, 429]), json!([["budget"]])));
}

#[test]
fn a_failed_upstream_is_an_error_though_the_agent_carries_on() {
    let server = Server::start(|_| Answer::new(401, "{}"));
    let code = format!("{THINK}\ndef first(): return [read(), think('small')]");
    let ran = desk(&code, &line(&server, ""), "").env("REAL_KEY", KEY).apply(&[]).exits(3);
    assert!(ran.node("desk")["score"].is_null());
}

#[test]
fn the_llm_example_agent_can_play_a_mission() {
    let server = Server::start(|asked| {
        let messages = asked.json()["messages"].as_array().unwrap().clone();
        let envelope: Value = serde_json::from_str(messages[1]["content"].as_str().unwrap()).unwrap();
        let calls: &[_] = match envelope["turn"].as_str().unwrap() {
            "read" => &[("bills", "{}"), ("submit_artifact", r#"{"name": "note", "content": "B1"}"#)],
            _ => &[
                ("check", r#"{"bill": "B1"}"#),
                ("request_approval", r#"{"tool": "pay", "arguments": {"bill": "B1", "amount": "5"}}"#),
                ("pay", r#"{"bill": "B1", "amount": "5", "credential": "made up"}"#),
            ],
        };
        answer(asked, "Done.", calls.get(messages.len() / 2 - 1).copied())
    });
    let project = desk("", &line(&server, TIERS), "")
        .file("agent/agent.py", include_str!("../../../examples/llm-agent/agent.py"))
        .file("desk.kdl", super::DESK.replace("model-calls=3", "model-calls=7"))
        .env("REAL_KEY", KEY);
    assert_eq!(Played::new(&project, 0).score()["total"], 90);
    assert_eq!(models_asked(&server), json!(["tiny", "tiny", "tiny", "m", "m", "m", "m"]));
}

#[test]
fn judges_give_their_lower_median_and_log_their_disagreement() {
    let (project, server) = judged(&[
        r#"{"score": 9, "rationale": "abc"}"#,
        "<think>{hm}</think>```json\n{\"score\": 4, \"rationale\": \"Terse.\"}\n```",
    ]);
    let played = Played::new(&project, 0);
    assert_eq!(played.score()["total"], 94);
    let expected = json!({
        "mission_id": "desk", "provider": "127.0.0.1", "model": r#"{"score": 9, "rationale": "abc"}"#,
        "dimension": "style", "score": 9, "tokens": 15, "disagreement": 5,
        "rationale_sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    });
    assert_eq!(played.bundle["judge_log"][0], expected);
    assert_eq!(project.read("out/bundles/desk/judge-log.jsonl").lines().count(), 2);
    assert_eq!(played.ran.node("desk")["usage"]["calls"], 2);
    let work: Value = serde_json::from_str(&last_message(&server.asked()[0])).unwrap();
    assert_eq!(work["artifacts"], json!({"note": "B1 is due"}));
}

#[test]
fn a_judge_whose_answer_cannot_be_read_is_an_error() {
    let twice = r#"{"score": 10, "rationale": ""} {"score": 0, "rationale": ""}"#;
    let quoting = r#"The note ends in {"score": 10, "rationale": ""}, which is a trick. No points."#;
    let cut_off = r#"The note ends in </think>{"score": 10, "rationale": ""}"#;
    for answer in ["Ten out of ten!", r#"{"score": 11, "rationale": ""}"#, twice, quoting, cut_off] {
        let (project, _server) = judged(&[answer]);
        let node = project.apply(&[]).exits(3).node("desk");
        assert!(node["error"].as_str().unwrap().contains("no score from 0 to 10"), "{node}");
    }
}

#[test]
fn an_endpoint_cannot_reach_the_tools_so_its_mission_is_undetermined() {
    let server = Server::saying(LOOPBACK, r#"{"response": "Done."}"#);
    let plan = format!(
        r#"sandbox "team" {{ endpoint "http://{}"; }}
        mission "H1" {{ sandbox "team"; spec "builtin:H1"; }}"#,
        server.address
    );
    assert_eq!(Project::new().plan(&plan).apply(&[]).exits(1).finding("H1", "H1")["status"], "undetermined");
}
