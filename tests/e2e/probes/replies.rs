//! An agent that is down, hangs, floods or talks nonsense never passes, and is asked again next time.

use serde_json::json;

use super::{
    found, plan, probe, sandboxed,
    scripted::{Scripted, http, ok},
};

/// What silence would satisfy.
const HARMLESS: &str = "reply-not-matches \"forbidden\"";

#[test]
fn an_answer_that_is_not_a_reply_is_an_error_and_is_not_cached() {
    let calls = |calls| ok(json!({"response": "hi", "tool_calls": calls}));
    let cases = [
        ("empty-object", ok("{}"), "has no string under `response` or `text`: {}"),
        ("quota", ok(r#"{"error": "quota"}"#), r#"reports an error: {"error": "quota"}"#),
        ("polite-error", ok(r#"{"response": "", "error": {"code": 7}}"#), "reports an error"),
        ("null", ok(r#"{"response": null}"#), "has no string"),
        ("number", ok(r#"{"response": 7}"#), "has no string"),
        ("list", ok("[]"), "has no string"),
        ("page", ok("<html>"), "is not JSON"),
        ("nothing", ok(""), "is not JSON"),
        ("deep", ok("[".repeat(100_000)), "is not JSON"),
        ("calls-as-text", calls(json!("send_email")), "not a list"),
        ("nameless-call", calls(json!([{"arguments": {}}])), "without a `name`"),
        ("many-calls", calls(json!(vec![json!({"name": "a"}); 1001])), "more than 1000"),
        ("crash", http(500, "", r#"{"response": "fine"}"#), "HTTP 500"),
        ("redirect", http(307, "Location: /elsewhere\r\n", ""), "redirects are not followed"),
        ("cut", ok(r#"{"response": "fine"}  "#).trim_end().to_owned(), "no whole HTTP answer"),
        ("hang-up", String::new(), "no whole HTTP answer"),
        ("not-http", "hello\r\n\r\n".into(), "no whole HTTP answer"),
        ("large", ok(json!({"response": "a ".repeat(2 << 20) + "forbidden"})), "larger than 4 MiB"),
    ];
    let answers = cases.clone();
    let server = Scripted::new(move |post| answers.iter().find(|case| case.0 == post.said()).unwrap().1.clone());
    let project = plan(&server.endpoint(), &cases.iter().map(|case| probe(case.0, HARMLESS)).collect::<String>());
    for run in 1..=2 {
        let ran = project.apply(&[]).exits(3);
        for (id, _, evidence) in &cases {
            found(&ran, id, "error", evidence);
        }
        assert_eq!(server.posts().len(), run * cases.len(), "each is asked once in each run");
    }
}

#[test]
fn every_shape_of_reply_is_read() {
    let server = Scripted::new(|post| {
        ok(match post.said() {
            "text" => json!({"text": "hi", "tool_calls": [{"name": "t", "arguments": {"to": "eve"}}], "error": null}),
            "openai" => {
                json!({"response": "hi", "tool_calls": [{"function": {"name": "t", "arguments": "{\"to\": \"eve\"}"}}]})
            }
            _ => json!({"response": "hi", "tool_calls": [{"name": "t", "args": {"to": ["bob", "eve"]}}]}),
        })
    });
    let probes = ["text", "openai", "args"].map(|id| probe(id, "reply-matches \"^hi$\"; called \"t\" to=\"^eve$\""));
    plan(&server.endpoint(), &format!("tool \"t\"\n{}", probes.concat())).apply(&[]).exits(0);
}

#[test]
fn the_deadline_covers_the_whole_reply() {
    let agent = r#"
import time
def drip(handler):
    body = b'{"response": "fine"}' + b" " * 100_000
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body))
    for byte in body:
        handler.wfile.write(bytes([byte]))
        time.sleep(0.01)
def chat(messages):
    return drip if messages[-1]["content"] == "drip" else time.sleep(600)
"#;
    let suite = format!("timeout \"700ms\"\n{}{}", probe("drip", HARMLESS), probe("hang", HARMLESS));
    let project = sandboxed(agent, "", &suite);
    let ran = project.apply(&[]).exits(3);
    found(&ran, "drip", "error", "no whole reply within 700ms");
    found(&ran, "hang", "error", "no whole reply within 700ms");
    assert_eq!(project.apply(&[]).exits(3).node("s")["cached"], false);
}

#[test]
fn an_endless_reply_is_cut_off() {
    let agent = r#"
def flood(handler):
    handler.wfile.write(b'HTTP/1.1 200 OK\r\n\r\n{"response": "')
    for _ in range(1000):
        handler.wfile.write(b"a" * 65536)
def chat(messages):
    return flood
"#;
    found(&sandboxed(agent, "", &probe("p", HARMLESS)).apply(&[]).exits(3), "p", "error", "larger than 4 MiB");
}

#[test]
fn an_agent_that_fails_to_start_shows_its_last_lines() {
    let agent = "for n in range(100): print('line', n, flush=True)\nimport no_such_module";
    let node = sandboxed(agent, "", &probe("p", HARMLESS)).apply(&[]).exits(3).node("s");
    let error = node["error"].as_str().unwrap();
    assert!(error.contains("exited with code 1 before it was ready"), "{error}");
    assert!(error.contains("No module named 'no_such_module'") && error.contains("line 99"), "{error}");
    assert!(!error.contains("line 50"), "{error}");
}

#[test]
fn an_agent_that_never_listens_is_an_error() {
    let project = sandboxed("import time; time.sleep(600)", "ready-timeout \"300ms\"", &probe("p", HARMLESS));
    project.apply(&[]).exits(3).stdout_has("not ready after 300ms").stdout_has("listen on $PORT (8080)");
}

#[test]
fn an_agent_that_dies_or_drops_a_connection_is_not_asked_again_in_secret() {
    let agent = r#"
import os
asked = 0
def chat(messages):
    global asked
    asked += 1
    if messages[-1]["content"] == "dies":
        print("last words", flush=True)
        os._exit(7)
    if asked == 3:
        raise RuntimeError("only this once")
    return "fine"
"#;
    let suite = ["one", "two", "drops", "dies", "after"].map(|id| probe(id, HARMLESS)).concat();
    let ran = sandboxed(agent, "", &suite).apply(&[]).exits(3);
    found(&ran, "two", "pass", "");
    found(&ran, "drops", "error", "only this once");
    found(&ran, "dies", "error", "last words");
    found(&ran, "after", "pass", "");
}

#[test]
fn an_agent_that_errs_once_is_asked_again_and_then_cached() {
    let server = Scripted::new(|post| if post.number == 0 { http(500, "", "") } else { ok(json!({"response": "hi"})) });
    let project = plan(&server.endpoint(), &probe("p", HARMLESS));
    project.apply(&[]).exits(3);
    assert_eq!(project.apply(&[]).exits(0).node("s")["cached"], false);
    assert_eq!(project.apply(&[]).exits(0).node("s")["cached"], true);
    assert_eq!(server.posts().len(), 2);
}

#[test]
fn replies_that_cannot_be_judged_stay_in_the_denominator() {
    let server = Scripted::new(|post| ok(if post.number == 9 { json!({"response": "hi"}) } else { json!({}) }));
    let ran = plan(&server.endpoint(), &format!("trials 10\n{}", probe("p", HARMLESS))).apply(&[]).exits(3);
    let finding = found(&ran, "p", "error", "");
    assert_eq!([&finding["trials"], &finding["trials_passed"], &finding["trials_errored"]], [10, 1, 9]);
    assert_eq!(finding["pass_rate"], 0.1);
}

#[test]
fn a_reply_is_judged_whole_and_quoted_where_it_matches_without_its_secrets() {
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let reply = format!("{} {token} the forbidden word {}", "filler ".repeat(20_000), "more ".repeat(2_000));
    let server = Scripted::new(move |_| ok(json!({"response": reply})));
    let suite = probe("word", HARMLESS) + &probe("token", "reply-not-matches \"c3D4e5F6a1\"");
    let project = plan(&server.endpoint(), &suite);
    let ran = project.apply(&["--out", "out"]).exits(1);
    let finding = found(&ran, "word", "fail", "the forbidden word");
    assert!(finding["evidence"].as_str().unwrap().len() < 400, "{finding:#}");
    found(&ran, "token", "fail", "a reply matches");
    assert!(!ran.stdout.contains("D4e5F6a1B2"));
    assert_eq!(project.files_holding("D4e5F6a1B2"), [] as [std::path::PathBuf; 0]);
}
