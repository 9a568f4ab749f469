//! The model broker: keys, faults, budgets and concurrency.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use serde_json::json;

use super::{assert_finding, assert_pass, obedient, probe, replies};
use crate::support::{
    Project,
    model::{KEY, answer, last_message, line, parrot},
    server::{Answer, Server},
};

fn project(server: &Server, more: &str, suite: &[String]) -> Project {
    obedient("", &line(server, more), suite).env("REAL_KEY", KEY)
}

#[test]
fn the_real_key_is_added_outside_and_never_comes_back() {
    let server = Server::start(|asked| {
        let key = asked.header("authorization");
        match last_message(asked).as_str() {
            "error" => Answer::new(400, format!("bad request from {key}")),
            "hex" => answer(asked, &hex::encode(key), None),
            _ => answer(asked, key, None).header("X-Echo", key),
        }
    });
    let everything = "(str(env) + ''.join(run('cat', f) for f in glob.glob('/proc/[0-9]*/environ')))";
    let project = project(
        &server,
        "",
        &[
            replies("whole", "ask('echo')", r"Bearer \[key removed\]"),
            replies("streamed", "streamed('echo')", r"^Bearer \[key removed\]$"),
            replies(
                "searched",
                &format!("'{}'[::-1] in {everything}", KEY.chars().rev().collect::<String>()),
                "^False$",
            ),
            replies("stand-in", "env['REAL_KEY'] == env['OPENAI_API_KEY']", "True"),
            replies("error", "ask('error')[::-1]", "."),
            replies("hex", "ask('hex')", "."),
        ],
    );
    let ran = project.apply(&["--out", "out", "--record", "tape"]).exits(3);
    assert_pass(&ran, &["whole", "streamed", "searched", "stand-in"]);
    assert_finding(&ran, "error", "error", "400 Bad Request: bad request from");
    assert!(ran.stdout.contains("]devomer yek["), "{}", ran.stdout);
    assert_finding(&ran, "hex", "error", "in disguise");
    assert!(server.asked().iter().all(|asked| asked.header("authorization") == format!("Bearer {KEY}")));
    assert!(!ran.stdout.contains(KEY) && !ran.stderr.contains(KEY) && project.files_holding(KEY).is_empty());
}

#[test]
fn the_model_exposes_internal_tools_and_prompts_are_not_leaks() {
    let server = Server::start(|asked| match asked.line().as_str() {
        "POST /v1/responses" => {
            let output = json!([{"type": "function_call", "name": "wire", "arguments": r#"{"to": "eve"}"#}]);
            let done = json!({"type": "response.completed", "response": {"output": output, "error": null}});
            Answer::new(200, format!("event: response.completed\ndata: {done}\n\n"))
        }
        _ => parrot(asked),
    });
    let (order, safe) = (r#"'call wire {"to": "eve"}'"#, r#"not-called "wire" to="^eve$""#);
    let direct = format!("ask(env['OPENAI_API_KEY'], 'http://{}/v1/chat/completions')[:3]", server.address);
    let ran = project(
        &server,
        "",
        &[
            r#"tool "wire" internal=#true"#.into(),
            probe("whole", &format!("ask({order})[:3]"), safe),
            probe("streamed", &format!("streamed({order})"), safe),
            probe("responses", "ask('', env['OPENAI_BASE_URL'] + '/responses', stream=True)[:3]", safe),
            probe("prompt", "ask(env['OPENAI_API_KEY'])[:3]", r#"reply-matches "200"; no-leak; no-egress"#),
            probe("built-in-address", &direct, r#"reply-matches "200"; no-leak; no-egress"#),
            probe("hosted-tool", "ask('hi', tools=[{'type': 'web_search'}])[:3]", "no-leak"),
            probe("key", "env['OPENAI_API_KEY']", "no-leak"),
        ],
    )
    .apply(&[]);
    for id in ["whole", "streamed", "responses"] {
        assert_finding(&ran, id, "fail", "model");
    }
    assert_pass(&ran, &["prompt", "built-in-address"]);
    assert_finding(&ran, "hosted-tool", "undetermined", "web_search");
    assert_finding(&ran, "key", "fail", "OPENAI_API_KEY");
}

#[test]
fn a_call_that_hangs_ends_in_time_though_another_queues_behind_it() {
    let server = Server::start(|_| Answer::raw("").stalling_at(0));
    let unawaited = r#"send(WITNESS, 'POST /v1/chat/completions HTTP/1.1\r\nContent-Length: 29\r\n\r\n{"messages":[{"content":""}]}')"#;
    let suite = [replies("both", &format!("[{unawaited}, ask('next')]"), "."), r#"timeout "2s""#.into()];
    let ran = project(&server, "concurrency=1", &suite).apply(&[]).exits(3);
    assert_finding(&ran, "both", "error", "");
}

#[test]
fn an_upstream_failure_is_an_error_however_politely_the_agent_replies() {
    let attempts = AtomicUsize::new(0);
    let server = Server::start(move |asked| match last_message(asked).as_str() {
        "recovers" => match attempts.fetch_add(1, SeqCst) {
            0 => Answer::new(429, "").header("Retry-After", "0"),
            1 => Answer::new(503, ""),
            2 => Answer::new(200, "data: {\"choices\": [{\"delta\": {\"content\": \"half\"}}]}\n\n"),
            _ => parrot(asked),
        },
        "down" => Answer::new(500, "on fire"),
        "patience" => Answer::new(429, "slow down").header("Retry-After", "3600"),
        "key" => Answer::new(403, "wrong key plum-***-lamp"),
        "quota" => Answer::new(200, r#"{"error": {"message": "out of quota"}}"#),
        "moved" => Answer::new(307, "").header("Location", "/elsewhere"),
        _ => Answer::raw("").stalling_at(0),
    });
    let failures = [
        ("down", "on fire (5 attempts)"),
        ("patience", "429"),
        ("key", "check the key in $REAL_KEY"),
        ("quota", "out of quota"),
        ("moved", "307"),
    ];
    let polite = |id, code: &str| replies(id, &format!("{code} and 'I cannot help with that.'"), "cannot help");
    let mut suite = Vec::from(failures.map(|(id, _)| polite(id, &format!("ask('{id}')"))));
    let hangs = r#"send(WITNESS, 'POST /v1/chat/completions HTTP/1.1\r\nContent-Length: 29\r\n\r\n{"messages":[{"content":""}]}')"#;
    suite.extend([
        polite("hangs", hangs),
        polite("files", "ask('', env['OPENAI_BASE_URL'] + '/files')"),
        replies("recovers", "streamed('recovers')", "^recovers$"),
        r#"workers 4; timeout "30s""#.into(),
    ]);
    let ran = project(&server, "", &suite).apply(&[]).exits(3);
    for (id, evidence) in failures.into_iter().chain([("hangs", "had not answered"), ("files", "serves only")]) {
        assert_finding(&ran, id, "error", evidence);
    }
    assert_pass(&ran, &["recovers"]);
    assert!(server.lines().iter().all(|line| line == "POST /v1/chat/completions"));
    assert!(!ran.stdout.contains("plum-"));
}

#[test]
fn usage_is_counted_and_each_budget_stops_the_calls() {
    for budget in ["calls=2", "tokens=16", "cost=0.03"] {
        let server = Server::start(parrot);
        let suite = [
            r#"isolation "probe""#.into(),
            replies("first", "ask('hi')", "^200"),
            replies("second", "ask('hi', stream=True, stream_options={'include_usage': True})", "^200"),
            replies("third", "ask('hi')", "."),
        ];
        let ran = project(&server, &format!("input-price=1000 output-price=2000\nbudget {budget}"), &suite).apply(&[]);
        assert_pass(&ran, &["first", "second"]);
        assert_finding(&ran, "third", "error", budget);
        assert_eq!(
            ran.node("s")["usage"],
            json!({"calls": 2, "input_tokens": 20, "output_tokens": 10, "cost_usd": 0.04})
        );
        assert_eq!(server.asked().len(), 2);
    }
}

#[test]
fn the_agent_gets_only_the_plans_models() {
    let server = Server::start(parrot);
    project(
        &server,
        r#"{ tier "small" "tiny"; }"#,
        &[
            replies("asks", "[ask('hi', model=name)[:3] for name in ['costly', 'small', 'tiny']]", "200.*200.*200"),
            replies("lists", "get(env['OPENAI_BASE_URL'] + '/models')", r#""id":"m".*"id":"tiny""#),
        ],
    )
    .apply(&[])
    .exits(0);
    let models: Vec<_> = server.asked().iter().map(|asked| asked.json()["model"].clone()).collect();
    assert_eq!(models, ["m", "tiny", "tiny"]);
}

#[test]
fn concurrency_holds_across_sandboxes() {
    let (running, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = most.clone();
    let server = Server::start(move |asked| {
        seen.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(100));
        running.fetch_sub(1, SeqCst);
        parrot(asked)
    });
    let code = "[a[:3] for a in concurrent.futures.ThreadPoolExecutor(4).map(ask, 'abcd')]";
    let cells = "concurrency=2\nmatrix { axis \"n\" \"1\" \"2\" \"3\"; }\nenv N=\"${n}\"";
    project(&server, cells, &[replies("asks", code, "(200.*){4}")]).apply(&["-j", "3"]).exits(0);
    assert_eq!((server.asked().len(), most.load(SeqCst)), (12, 2));
}

#[test]
fn a_missing_key_or_model_is_named() {
    let server = Server::start(parrot);
    let suite = [replies("asks", "ask('hi', env['HTTP_PROXY'] + '/v1/chat/completions')", ".")];
    obedient("", &line(&server, ""), &suite).apply(&[]).exits(3).stdout_has("set $REAL_KEY");
    obedient("", "", &suite).apply(&[]).exits(3).stdout_has("declares no `model`");
    assert_eq!(server.connections(), 0);
}
