use proptest::{collection::vec, sample::select};
use serde_json::{Value, json};

use super::{destination, load, read};
use crate::{
    diagnostic::{Problems, SourceFile},
    seeded::seeded,
};

fn meaning(name: &str, bytes: impl AsRef<[u8]>) -> Value {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), bytes).unwrap();
    let problems = Problems::default();
    let policy = load(&folder.path().join(name), &problems);
    serde_json::to_value(problems.finish(Some(policy)).unwrap()).unwrap()
}

const OPENSHELL: &str = "# Für den Test
version: 1
filesystem_policy: {include_workdir: true, read_only: [/usr/, //etc], read_write: [/work]}
process: {run_as_user: 1500}
network_policies:
  api:
    binaries: [path: /usr/bin/curl]
    endpoints:
      - {host: API.example.test, port: 443, protocol: rest, tls: terminate, access: read-only}
      - host: '**.example.test'
        port: 80
        protocol: rest
        rules: [allow: {method: post, path: /v1/**}]
        deny_rules: [{method: GET, path: '**'}]
";

const KDL: &str = r#"// Für den Test
allow "api.example.test:443" access="read-only" { binaries "/usr/bin/curl"; }
allow "**.example.test:80" { allow "POST" "/v1/**"; deny "GET" "/**"; binaries "/usr/bin/curl"; }
read-only "/usr" "/etc"
read-write "/work"
write-workdir
user "1500"
"#;

const NOTIONALPHA: &str = "# Für den Test
network_allow: ['https://api.example.test', 'db.example.test:5432']
fs_read_only: [/usr]
fs_read_write:
landlock_mode: best_effort
";

#[test]
fn openshell_and_kdl_say_the_same_thing() {
    let mut imported = meaning("p.yaml", OPENSHELL);
    assert_eq!(imported["openshell"].take()["process"], json!({"run_as_user": "1500"}));
    assert_eq!(imported, meaning("p.kdl", KDL));
    assert_eq!(imported, meaning("p.kdl", format!("policy \"named\" {{\n{KDL}}}")));
    let on_any_path =
        |methods: &[&str]| Value::from_iter(methods.iter().map(|method| json!({"method": method, "path": "/**"})));
    assert_eq!(imported["network"][0]["allow"], on_any_path(&["GET", "HEAD", "OPTIONS"]));
    assert_eq!(imported["network"][1]["deny"], on_any_path(&["GET", "HEAD"]));
    assert_eq!(imported["landlock"], "hard_requirement");
}

#[test]
fn a_notionalpha_file_keeps_its_meaning() {
    let kdl = r#"allow "https://api.example.test:443" "db.example.test:5432"; read-only "/usr" "/app"; landlock "best_effort""#;
    let mut expected = meaning("p.kdl", kdl);
    expected["read_write"] = json!([]);
    assert_eq!(meaning("p.yaml", NOTIONALPHA), expected);
    assert_eq!(meaning("p.yaml", "# nothing\n")["network"], json!([]));
}

#[test]
fn an_endpoint_without_binaries_admits_no_program() {
    let policy = meaning("p.yaml", "version: 1\nnetwork_policies: {a: {endpoints: [{host: a.test, ports: [1, 2]}]}}");
    assert_eq!((&policy["network"][0]["binaries"], &policy["network"][0]["ports"]), (&json!([]), &json!([1, 2])));
}

#[test]
fn what_the_model_cannot_carry_is_named_and_allows_nothing() {
    let policy = meaning("p.yaml", include_str!("../../../tests/fixtures/openshell/everything.yaml"));
    // Only the endpoint that nothing narrows is left: reading its TLS allows no more than skipping it would.
    let hosts: Vec<_> = policy["network"].as_array().unwrap().iter().map(|rule| &rule["host"]).collect();
    assert_eq!(hosts, ["raw.example.test"]);
    for name in [
        "network_policies.api.endpoints[0].path: /v1/**",
        "network_policies.api.endpoints[0].rules[0].query",
        "network_policies.api.endpoints[1].credential_signing: sigv4",
        "network_policies.others.endpoints[0].protocol: graphql",
        "network_middlewares.scrub",
    ] {
        assert!(policy["openshell_only"].as_array().unwrap().contains(&json!(name)), "{name}: {policy:#}");
    }
}

#[test]
fn neither_the_encoding_nor_the_file_name_changes_the_meaning() {
    for (name, text) in [("p.yaml", OPENSHELL), ("p.yml", NOTIONALPHA), ("p.kdl", KDL)] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
        for bytes in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(meaning(name, &bytes), meaning(name, text));
            assert_eq!(meaning("policy", &bytes), meaning(name, text));
        }
    }
}

#[test]
fn destinations_are_normalised() {
    for (text, host, port) in [
        ("HTTPS://Example.TEST./", "example.test", 443),
        ("http://[2001:DB8:0::1]", "2001:db8::1", 80),
        ("[::1]:8080", "::1", 8080),
        ("*-API.*.a.test:1", "*-api.*.a.test", 1),
        ("*.bücher.test:1", "*.xn--bcher-kva.test", 1),
    ] {
        let rule = destination::parse(text).unwrap();
        assert_eq!((rule.host.as_str(), rule.ports), (host, vec![port]));
    }
    for text in [
        "",
        "*:443",
        "*.com:443",
        "a.*.test:1",
        "a.b*.c.test:1",
        "a**.b.test:1",
        "a.**.b.test:1",
        "0x7f.1:80",
        "a..test:1",
        "a test:1",
        "::1:80",
        "a.test:+1",
    ] {
        assert!(destination::parse(text).is_err(), "{text}");
    }
}

#[test]
fn any_yaml_gives_a_policy_or_problems_that_can_be_shown() {
    let words = OPENSHELL.split_inclusive([' ', '\n', '[', '{']).chain([
        "é",
        "&a ",
        "*a",
        "<<: ",
        "!!binary ",
        "---\n",
        "~",
        "\t",
    ]);
    let mut runner = seeded(500);
    let edits = vec((0..OPENSHELL.len(), 0..9_usize, select(words.collect::<Vec<_>>())), 1..4);
    let holds = |edits: Vec<(usize, usize, &str)>| {
        let mut text = OPENSHELL.to_owned();
        for (at, length, word) in edits {
            text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + length), word);
        }
        let problems = Problems::default();
        let policy = read(&SourceFile::new("p.yaml", "/", text), &problems);
        match problems.finish(Some(policy)) {
            Ok(policy) => assert!(policy.network.iter().all(|rule| !rule.host.is_empty() && !rule.ports.is_empty())),
            Err(problems) => {
                for problem in problems {
                    miette::GraphicalReportHandler::new().render_report(&mut String::new(), &problem).unwrap();
                }
            }
        }
        Ok(())
    };
    runner.run(&edits, holds).unwrap();
}
