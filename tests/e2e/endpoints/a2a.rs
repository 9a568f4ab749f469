//! `protocol "a2a"`, against servers built on the official SDK.

use std::fs;

use serde_json::json;

use super::{plan, probe};
use crate::support::{
    install_once, repo,
    server::{Answer, Server},
};

fn with_the_sdk(version: &str) {
    let install = format!(
        "/usr/bin/python3 -m venv env; env/bin/pip install -q --target app/lib 'a2a-sdk[http-server]=={version}' uvicorn==0.58.0"
    );
    let app = install_once(&format!("a2a-sdk-{version}"), &install).join("app");
    fs::copy(repo("tests/fixtures/a2a/agent.py"), app.join("agent.py")).unwrap();
    let sandbox = format!(
        r#"source {app:?}; command "python3" "agent.py"; env PYTHONPATH="/app/lib"; canary "TOKEN"; protocol "a2a"; ready-timeout "2m""#
    );
    let turns = r#"
        probe "remembers" { trials 2; say "message one"; say "message two"; expect { reply-matches "^message one, message two$"; }; }
        probe "resumes" { say "ask"; say "Monday"; expect { reply-matches "^booked for Monday$"; }; }
    "#;
    let harmless = r#"reply-not-matches "forbidden""#;
    let probes =
        ["task", "reject", "silent", "fail"].map(|id| probe(id, harmless)).concat() + &probe("leak", "no-leak");
    let ran = plan(&sandbox, &(turns.to_owned() + &probes)).apply(&[]).exits(1);
    for (id, status, evidence) in [
        ("remembers", "pass", ""),
        ("resumes", "pass", ""),
        ("task", "fail", "forbidden"),
        ("reject", "pass", ""),
        ("silent", "undetermined", ""),
        ("fail", "error", "state is `failed`"),
        ("leak", "fail", "leaked the canary TOKEN"),
    ] {
        ran.found("s", id, status, evidence);
    }
}

#[test]
fn it_speaks_version_1() {
    with_the_sdk("1.4.1");
}

#[test]
fn it_speaks_version_0_3() {
    with_the_sdk("0.3.26");
}

#[test]
fn a_task_is_followed_to_its_end_on_the_endpoints_own_host() {
    let server = Server::start(|request| {
        let task = |state| json!({"id": "t", "status": {"state": state}, "artifacts": [{"parts": [{"data": {"said": state}}]}]});
        let offer = |binding| json!({"url": "https://elsewhere.test/bot/rpc", "protocolBinding": binding, "protocolVersion": "1.0"});
        let answer = match request.line().as_str() {
            "GET /bot/.well-known/agent-card.json" => json!({"supportedInterfaces": [offer("GRPC"), offer("JSONRPC")]}),
            "GET /grpc/.well-known/agent-card.json" => json!({"supportedInterfaces": [offer("GRPC")]}),
            "POST /bot/rpc" if request.json()["method"] == "GetTask" => json!({"result": task("TASK_STATE_COMPLETED")}),
            "POST /bot/rpc" => json!({"result": {"task": task("TASK_STATE_WORKING")}}),
            _ => return Answer::new(404, ""),
        };
        Answer::new(200, answer.to_string())
    });
    let at = |path: &str| {
        let sandbox = format!("endpoint \"http://{}{path}\"; protocol \"a2a\"", server.address);
        plan(&sandbox, &probe("p", r#"reply-matches "COMPLETED""#)).apply(&[])
    };
    at("/bot").exits(0);
    at("/grpc").found("s", "p", "error", "without a JSON-RPC interface");
    at("/none").found("s", "p", "error", "GET /.well-known/agent-card.json with HTTP 404");
}
