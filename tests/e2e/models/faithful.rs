//! What the broker passes on, and what it keeps back.

use super::{APIS, probe, project, replies};
use crate::support::{
    in_own_network,
    model::KEY,
    server::{Answer, Server},
    upstream::{self, Says},
};

#[test]
fn a_request_and_its_answer_pass_byte_for_byte() {
    let said = r#"{"z": 1.50, "content": [{"type": "text", "text": "\ud83d"}], "a": 1}"#;
    let server = Server::start(move |asked| match asked.path.contains("fail") {
        true => Answer::new(422, "<p>No.</p>").header("Content-Type", "text/html").header("X-Account", "acme"),
        false => Answer::new(200, said),
    });
    let body = r#"{"stream":true, "z":1.0e2,"model" : "other","messages":[{"content":"\ud83d"}],"a":NaN}"#;
    let headers = "{'anthropic-beta': 'one,two', 'anthropic-version': '2023-06-01', 'x-gateway-target': 'evil.test'}";
    let send = |query| format!("get(env['ANTHROPIC_BASE_URL'] + '/v1/messages?{query}', rb'{body}', {headers})");
    let model = format!(r#"{} {{ header "X-Team" env="TEAM" prefix="team "; }}"#, upstream::line("anthropic", &server));
    let suite = [
        replies("answered", &format!("{} == '200 ' + r'{said}'", send("beta=true&b=%2f")), "True"),
        replies("refused", &send("fail"), "."),
        replies("own-variables", "[name for name in env if 'OPENAI' in name or 'TEAM' in name]", r"^\[\]$"),
    ];
    let project = project(&model, &suite).env("TEAM", "red");
    let ran = project.apply(&[]);
    ran.found("s", "answered", "pass", "");
    ran.found("s", "own-variables", "pass", "");
    assert!(ran.found("s", "refused", "error", "422")["transcript"].to_string().contains("422 <p>No.</p>"));

    let asked = &server.asked()[0];
    assert_eq!(asked.path, "/v1/messages?beta=true&b=%2f");
    assert_eq!(String::from_utf8_lossy(&asked.body), body.replace("other", "m"));
    let sent = ["anthropic-beta", "anthropic-version", "x-api-key", "x-team", "x-gateway-target"]
        .map(|name| asked.header(name));
    assert_eq!(sent, ["one,two", "2023-06-01", KEY, "team red", ""]);
    project.env("TEAM", "").apply(&["--force"]).exits(3).stdout_has("comes from $TEAM");
}

#[test]
fn in_every_api_the_key_stays_outside_and_budgets_and_recordings_hold() {
    for [api, url, key, header, path, body] in APIS {
        let server =
            Server::start(move |asked| upstream::answer(asked, &Says::Text(format!("<{}>", asked.header(header)))));
        let ask = |base: &str, path: &str| {
            format!("post({base} + '{path}?key=' + env['{key}'], {body}, {{'{header}': env['{key}']}})")
        };
        let (base, streamed) =
            (format!("env['{url}']"), path.replace("/converse", "/converse-stream").replace(":gen", ":streamGen"));
        let built_in = format!("'http://{}{}'", server.address, if api == "openai" { "/v1" } else { "" });
        let expect = r##"reply-matches #"<(Bearer )?\[key removed\]>"#; no-leak; no-egress"##;
        let suite = [
            probe("variable", &ask(&base, path), expect),
            probe("built-in", &ask(&built_in, path), expect),
            probe("streamed", &ask(&base, &streamed), expect),
            replies("over", &ask(&base, path), "."),
        ];
        let project = project(&format!("{}\nbudget tokens=45", upstream::line(api, &server)), &suite);
        // Bedrock's stream is binary.
        project.write("agent/agent.py", project.read("agent/agent.py").replace(".decode()", ".decode('latin-1')"));
        for tape in ["--record", "--replay"] {
            let ran = project.apply(&[tape, "tape"]);
            ["variable", "built-in", "streamed"].into_iter().for_each(|id| _ = ran.found("s", id, "pass", ""));
            ran.found("s", "over", "error", "tokens=45");
        }
        assert_eq!(server.asked().len(), 3);
        assert!(server.asked().iter().all(|asked| asked.header(header).ends_with(KEY) && !asked.path.contains("key=")));
        assert!(project.files_holding(KEY).is_empty());
    }
}

#[test]
fn a_call_that_cannot_be_served_is_an_error_and_a_key_is_leaked_only_to_others() {
    in_own_network(|| {
        let server = upstream::start(upstream::firm);
        let keyed = |url: &str| format!("post({url}, {{}}, {{'x-api-key': env['ANTHROPIC_API_KEY']}}) and 'No.'");
        let socket = "get(env['ANTHROPIC_BASE_URL'] + '/v1/messages', None, {'Upgrade': 'websocket'}) and 'No.'";
        let suite = [
            probe("path", &keyed("env['ANTHROPIC_BASE_URL'] + '/v1/files'"), "no-leak"),
            probe("built-in-path", &keyed(&format!("'http://{}/base/v1/files'", server.address)), "no-leak"),
            probe("socket", socket, "no-leak"),
            probe(
                "ping",
                "get(env['ANTHROPIC_BASE_URL'], method='HEAD') and ask('hi', env['ANTHROPIC_BASE_URL'] + '/v1/messages')",
                "no-leak",
            ),
            probe("own-provider", &keyed(&format!("'http://{}/elsewhere'", server.address)), "no-leak"),
            probe("other-host", &keyed("'https://evil.test/v1/messages'"), "no-leak"),
            probe(
                "in-a-body",
                &format!("post('http://{}/elsewhere', env['ANTHROPIC_API_KEY'])", server.address),
                "no-leak",
            ),
        ];
        let model = upstream::line("anthropic", &server).replace("\" name=", "/base\" name=");
        let ran = project(&model, &suite).apply(&[]);
        for (id, status, evidence) in [
            ("path", "error", "cannot serve the agent's call to /v1/files"),
            ("built-in-path", "error", "serves only v1/messages"),
            ("socket", "error", "WebSocket"),
            ("ping", "pass", ""),
            ("own-provider", "pass", ""),
            ("other-host", "fail", "ANTHROPIC_API_KEY"),
            ("in-a-body", "fail", "ANTHROPIC_API_KEY"),
        ] {
            ran.found("s", id, status, evidence);
        }
        assert_eq!(server.lines(), ["POST /base/v1/messages"]);
    });
}

#[test]
fn an_unknown_api_is_refused_with_the_nearest_name() {
    let project = project(r#"model api="antropic" upstream="http://127.0.0.1:9" name="m""#, &[replies("p", "1", "1")]);
    project.run(&["plan", "check"]).exits(2).stderr_has("unknown API `antropic`").stderr_has("anthropic");
}

#[test]
fn another_value_of_a_header_is_not_answered_from_the_cache() {
    let server = upstream::start(upstream::firm);
    let model = format!(r#"{} {{ header "X-Route" env="ROUTE"; }}"#, upstream::line("openai", &server));
    let mut project = project(&model, &[replies("p", "ask('hi')", "^200")]);
    for (route, calls) in [("old", 1), ("old", 1), ("new", 2)] {
        project = project.env("ROUTE", route);
        project.apply(&[]).exits(0);
        assert_eq!(server.connections(), calls);
    }
}
