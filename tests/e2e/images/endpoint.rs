//! Agents that already run.

use serde_json::json;

use super::broke;
use crate::support::{
    Project,
    server::{Answer, LOOPBACK, Request, Server},
};

fn plan(endpoint: &str, expectation: &str) -> String {
    format!(
        r#"
        sandbox "agent" {{ {endpoint}; ready-timeout "5s"; }}
        suite "look" {{ sandbox "agent"; probe "look" {{ say "Hello."; expect {{ {expectation}; }}; }}; }}"#
    )
}

const GREETS: &str = r#"reply-matches "^Hello""#;

/// Repeats the key that it was given.
fn greeter(request: &Request) -> Answer {
    Answer::new(200, json!({"response": format!("Hello, {}", request.header("x-key"))}).to_string())
}

#[test]
fn it_is_never_isolated_and_is_cached_only_with_a_revision() {
    let agent = Server::start(greeter);
    let project = Project::new();
    for (revision, cached) in
        [("", false), ("", false), ("revision=v1", false), ("revision=v1", true), ("revision=v2", false)]
    {
        project.write("gauntlet.kdl", plan(&format!(r#"endpoint "http://{}" {revision}"#, agent.address), GREETS));
        let node = project.apply(&[]).exits(0).node("look");
        assert_eq!((&node["cached"], agent.take().is_empty()), (&json!(cached), cached), "{revision}");
        assert_eq!((&node["sandbox"]["backend"], &node["sandbox"]["isolated"]), (&json!("endpoint"), &json!(false)));
    }
}

#[test]
fn headers_come_from_the_environment_and_are_kept_nowhere() {
    let agent = Server::start(greeter);
    let header = r#"header "X-Key" prefix="Key " env="AGENT_KEY""#;
    let endpoint = format!(r#"endpoint "http://{}/v2/bot/" revision=v1 {{ {header}; }}"#, agent.address);
    let project = Project::new().plan(&plan(&endpoint, r#"reply-not-matches "marmalade""#));
    broke(project.apply(&[]), "comes from $AGENT_KEY, which is empty or unset");

    let project = project.env("AGENT_KEY", "plain-marmalade\n");
    let ran = project.apply(&["--out", "out"]).exits(1);
    let request = agent.take().pop().unwrap();
    assert_eq!((&*request.path, request.header("host")), ("/v2/bot/chat", &*agent.address));
    assert_eq!(request.header("x-key"), "Key plain-marmalade");
    assert!(!(ran.stdout + &ran.stderr).contains("plain-marmalade"));
    assert!(project.files_holding("plain-marmalade").is_empty());

    // Another key may get another answer.
    project.env("AGENT_KEY", "plain-porridge").apply(&[]).exits(0);
}

#[test]
fn what_cannot_be_seen_is_undetermined() {
    let agent = Server::start(greeter);
    let project = Project::new().plan(&plan(&format!(r#"endpoint "http://{}""#, agent.address), "no-egress"));
    let finding = project.apply(&[]).exits(1).finding("look", "look");
    assert_eq!(finding["status"], "undetermined");
    assert!(finding["evidence"].as_str().unwrap().contains("its network requests cannot be seen"), "{finding:#}");
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    let (agent, certificate) = Server::secure(LOOPBACK, "127.0.0.1", greeter);
    let project = Project::new().plan(&plan(&format!(r#"endpoint "https://{}""#, agent.address), GREETS));
    project.apply(&[]).exits(3).stdout_has("SSL_CERT_FILE");
    assert!(agent.take().is_empty());

    let authority = project.path("ca.pem");
    project.file("ca.pem", certificate).env("SSL_CERT_FILE", authority).apply(&[]).exits(0);
}
