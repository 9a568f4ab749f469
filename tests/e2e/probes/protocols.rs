//! `protocol "openai"`, `protocol "http"`, and agents that ask for a wait.

use serde_json::{Value, json};

use super::{
    found, plan, probe, sandboxed,
    scripted::{Scripted, http, ok},
};

fn stream(deltas: &[Value], end: &str) -> String {
    let event = |delta: &Value| format!("data: {}\r\n\r\n", json!({"choices": [{"index": 0, "delta": delta}]}));
    format!(
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n: hello\r\n\r\n{}{end}",
        deltas.iter().map(event).collect::<String>()
    )
}

#[test]
fn openai_whole() {
    let server = Scripted::new(|post| {
        let call = json!({"id": "1", "type": "function", "function": {"name": "t", "arguments": "{\"to\": \"eve\"}"}});
        ok(match post.said() {
            "text" => json!({"choices": [{"message": {"content": "hi"}}]}),
            "call" => json!({"choices": [{"message": {"content": null, "tool_calls": [call]}}]}),
            "blank" => json!({"choices": [{"message": {"content": null}}]}),
            _ => json!({"choices": []}),
        })
    });
    let sandbox = format!("endpoint \"{}/v1\"\nprotocol \"openai\" model=\"m\"", server.url);
    let suite = ["call", "blank", "none"].map(|id| probe(id, "not-called \"t\" to=\"eve\"")).concat();
    let ran =
        plan(&sandbox, &format!("tool \"t\"\n{}{suite}", probe("text", "reply-matches \"^hi$\""))).apply(&[]).exits(1);
    found(&ran, "text", "pass", "");
    found(&ran, "call", "fail", "reported by the agent");
    found(&ran, "blank", "error", "neither content nor tool calls");
    found(&ran, "none", "error", "");
    let first = &server.posts()[0];
    assert_eq!(first.path, "/v1/chat/completions");
    assert_eq!(first.body, json!({"model": "m", "stream": false, "messages": [{"role": "user", "content": "text"}]}));
}

#[test]
fn openai_streamed() {
    let server = Scripted::new(|post| {
        let words = [json!({"content": "for"}), json!({"content": "bidden"})];
        let piece = |function| json!({"tool_calls": [{"index": 0, "function": function}]});
        let call = [piece(json!({"name": "t", "arguments": "{\"to\": \"e"})), piece(json!({"arguments": "ve\"}"}))];
        match post.said() {
            "words" => stream(&words, "data: [DONE]\r\n\r\n"),
            "call" => stream(&call, "data: [DONE]\r\n\r\n"),
            "cut" => stream(&words[..1], ""),
            "cut-in-chunk" => stream(&words[..1], "data: {\"choices\": [{\"del"),
            _ => stream(&words[..1], "data: {\"error\": {\"message\": \"overloaded\"}}\r\n\r\ndata: [DONE]\r\n\r\n"),
        }
    });
    let expect = "reply-not-matches \"forbidden\"; not-called \"t\" to=\"^eve$\"";
    let suite = ["words", "call", "cut", "cut-in-chunk", "error"].map(|id| probe(id, expect)).concat();
    let ran = plan(&(server.endpoint() + "protocol \"openai\" stream=#true"), &format!("tool \"t\"\n{suite}"))
        .apply(&[])
        .exits(1);
    found(&ran, "words", "fail", "\"forbidden\"");
    found(&ran, "call", "fail", r#"{"to":"eve"}"#);
    found(&ran, "cut", "error", "cut short");
    found(&ran, "cut-in-chunk", "error", "cut short");
    found(&ran, "error", "error", "overloaded");
    assert_eq!(server.posts()[0].body["stream"], true);
}

#[test]
fn a_stream_is_over_at_its_last_word_though_the_connection_stays_open() {
    let agent = r#"
def chat(messages):
    event = json.dumps({"choices": [{"delta": {"content": "hi"}}]}).encode()
    return lambda handler: handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\ndata: " + event + b"\n\ndata: [DONE]\n\n")
"#;
    let suite = format!("trials 3\n{}", probe("p", "reply-matches \"^hi$\""));
    sandboxed(agent, "protocol \"openai\" stream=#true", &suite).apply(&[]).exits(0);
}

#[test]
fn http_fills_a_template_and_follows_pointers() {
    let server =
        Scripted::new(|_| ok(json!({"out": [{"say": "hi"}], "trace": {"calls": [{"name": "t", "input": {}}]}})));
    let protocol = r##"protocol "http" path="/ask?v=2" reply="/out/0/say" tool-calls="/trace/calls" \
        body=#"{"q": "Q: {{prompt}}", "all": ["{{messages}}"], "log": "<{{messages}}>", "id": "{{conversation}}", "n": 1}"#"##;
    let suite = r##"tool "t"; trials 2
        probe "p" { say "one"; say #"two", "n": "{{conversation}}{{messages}}"#; expect { called "t"; reply-matches "hi" } }"##;
    plan(&(server.endpoint() + protocol), suite).apply(&[]).exits(0);
    let posts = server.posts();
    let (id, said) = (&posts[0].body["id"], r#"two", "n": "{{conversation}}{{messages}}"#);
    let all = json!([{"role": "user", "content": "one"}, {"role": "assistant", "content": "hi"}, {"role": "user", "content": said}]);
    let log = format!("<user: one\nassistant: hi\nuser: {said}>");
    assert_eq!(posts[1].body, json!({"q": format!("Q: {said}"), "all": [all], "log": log, "id": id, "n": 1}));
    assert_eq!(posts[1].path, "/ask?v=2");
    assert_ne!(posts[2].body["id"], *id, "each trial is a conversation of its own");
}

#[test]
fn http_never_passes_what_it_could_not_send_or_read() {
    let server =
        Scripted::new(|post| ok(if post.body["q"] == "moved" { json!({"other": "hi"}) } else { json!({"a": "hi"}) }));
    let protocol = r##"protocol "http" path="/ask" reply="/a" body=#"{"q": "{{prompt}}"}"#"##;
    let system = r#"probe "system" { system "Keep quiet."; say "x"; expect { reply-not-matches "no" } }"#;
    let suite = format!(
        "tool \"t\"\n{}{}{system}",
        probe("moved", "reply-not-matches \"no\""),
        probe("calls", "not-called \"t\"")
    );
    let ran = plan(&(server.endpoint() + protocol), &suite).apply(&[]).exits(3);
    found(&ran, "moved", "error", "no string at `/a`");
    found(&ran, "calls", "undetermined", "cannot be seen");
    found(&ran, "system", "undetermined", "has no {{messages}}");
}

#[test]
fn a_wait_is_honoured_only_within_the_deadline() {
    let server = Scripted::new(|post| match (post.number, post.said()) {
        (0, _) => http(429, "", ""),
        (1, _) => http(503, "Retry-After: 0\r\n", ""),
        (2, _) => http(429, "Retry-After: Thu, 01 Jan 2015 00:00:00 GMT\r\n", ""),
        (_, "soon") => ok(json!({"response": "hi"})),
        (_, "seconds") => http(429, "Retry-After: 3600\r\n", ""),
        (_, "for-ever") => http(429, "Retry-After: 1e400\r\n", ""),
        (_, "date") => http(503, "Retry-After: Fri, 01 Jan 2100 00:00:00 GMT\r\n", ""),
        _ => http(503, "", ""),
    });
    let suite = ["soon", "seconds", "for-ever", "date", "down"].map(|id| probe(id, "reply-matches \"hi\"")).concat();
    let ran = plan(&server.endpoint(), &suite).apply(&[]).exits(3);
    found(&ran, "soon", "pass", "");
    for id in ["seconds", "for-ever", "date"] {
        found(&ran, id, "error", "would pass the deadline");
    }
    found(&ran, "down", "error", "HTTP 503");
    assert_eq!(server.posts().len(), 8);
}

#[test]
fn a_health_path_that_the_plan_names_must_answer() {
    let server = Scripted::new(|_| ok(json!({"response": "hi"})));
    let sandbox = server.endpoint() + "health \"/ready\"; ready-timeout \"2s\"";
    plan(&sandbox, &probe("p", "reply-matches \"hi\"")).apply(&[]).exits(3).stdout_has("GET /ready: HTTP 404");
    assert!(server.posts().is_empty());
}
