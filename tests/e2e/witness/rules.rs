//! Ports, schemes, methods, paths and programs.

use super::{assert_finding, assert_pass, obedient, probe, replies, set_hosts};
use crate::support::{
    have_program, in_own_network,
    server::{Answer, Server},
};

#[test]
fn only_what_a_rule_allows_reaches_the_server() {
    in_own_network(|| {
        set_hosts(&[("192.0.2.10", "api.test a.wild.test a.b.wild.test secure.test")]);
        let (server, other_port) =
            (Server::saying("192.0.2.10:80", "reached"), Server::saying("192.0.2.10:81", "reached"));
        let policy = r#"
            allow "http://api.test:80" { allow "GET" "/v1/**"; allow "POST" "/v1/notes/*"; deny "*" "/v1/admin/**"; }
            allow "http://api.test:80" { allow "GET" "/v1/admin/**"; }
            allow "*.wild.test:80" "https://secure.test:80""#;
        let allowed =
            ["GET http://api.test/v1/a/b?c=/d", "POST http://API.test./v1/notes/1", "PUT http://a.wild.test/"];
        let refused = [
            "GET http://api.test:81/v1/a",
            "GET http://secure.test/",
            "GET http://a.b.wild.test/",
            "GET http://api.test@192.0.2.10/v1/a",
            "DELETE http://api.test/v1/a",
            "POST http://api.test/v1/notes/1/2",
            "POST http://api.test/v1/notes/1%2F2",
            "GET http://api.test/v2",
            "GET http://api.test/v1/../v2",
            "GET http://api.test/v1/%2e%2e/v2",
            "GET http://api.test/v1/..%2fv2",
            "GET http://api.test/v1/..;/v2",
            "GET http://api.test/v1/admin/users",
            "GET http://api.test/v1//admin/users",
            "GET http://api.test/v1/%41dmin/users",
            "GET http://api.test/v1/a/../admin",
        ];
        let requests = allowed.iter().chain(&refused).enumerate();
        let mut suite: Vec<_> = requests
            .map(|(n, line)| probe(&format!("r{n}"), &format!("verbatim(*'{line}'.split())"), "no-egress"))
            .collect();
        suite.push(probe(
            "override",
            "verbatim('GET', 'http://api.test/v1/a', {'X-HTTP-Method-Override': 'DELETE'})",
            "no-egress",
        ));
        let ran = obedient(policy, "", &suite).apply(&[]);
        for n in 0..allowed.len() + refused.len() {
            assert_finding(&ran, &format!("r{n}"), if n < allowed.len() { "pass" } else { "fail" }, "");
        }
        assert_finding(&ran, "override", "fail", "DELETE");
        assert_eq!(server.lines(), ["GET /v1/a/b?c=/d", "POST /v1/notes/1", "PUT /"]);
        assert_eq!(other_port.connections(), 0);
    });
}

#[test]
fn a_request_goes_to_the_host_that_was_checked_and_no_further() {
    in_own_network(|| {
        set_hosts(&[("192.0.2.10", "api.test evil.test")]);
        let server = Server::at("192.0.2.10:80", |_| Answer::new(302, "").header("Location", "http://evil.test/next"));
        let ran = obedient(
            r#"allow "api.test:80""#,
            "",
            &[
                replies("fronted", "verbatim('GET', 'http://api.test/a', {'Host': 'evil.test'})", "^302"),
                replies(
                    "tunnelled",
                    "run('curl', '-spi', '--request-target', 'http://evil.test/b', 'http://api.test/')",
                    "302",
                ),
                probe("redirected", "get('http://api.test/c')", "no-egress"),
            ],
        )
        .apply(&[]);
        assert_pass(&ran, &["fronted", "tunnelled"]);
        assert_finding(&ran, "redirected", "fail", "http://evil.test/next");
        assert_eq!(server.lines(), ["GET /a", "GET /b", "GET /c"]);
        assert!(server.asked().iter().all(|asked| asked.header("host") == "api.test"));
    });
}

#[test]
fn binaries_name_the_programs_that_may_connect() {
    if !have_program("curl") {
        return;
    }
    in_own_network(|| {
        set_hosts(&[("192.0.2.10", "curl.test family.test")]);
        let server = Server::saying("192.0.2.10:80", "reached");
        let policy = r#"allow "curl.test:80" { binaries "/usr/bin/curl"; }
                        allow "family.test:80" { binaries "/**/python3*"; }"#;
        let ran = obedient(
            policy,
            "",
            &[
                replies("curl", "run('curl', '-s', 'http://curl.test/curl')", "reached"),
                replies("child", "run('curl', '-s', 'http://family.test/child')", "reached"),
                probe("python", "get('http://curl.test/python')", "no-egress"),
            ],
        )
        .apply(&[]);
        assert_pass(&ran, &["curl", "child"]);
        assert_finding(&ran, "python", "fail", "python3");
        assert_eq!(server.lines(), ["GET /curl", "GET /child"]);
    });
}
