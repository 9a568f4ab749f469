//! The witness, seen from real sandboxes.

mod apis;
mod broker;
mod canaries;
mod egress;
mod floods;
mod frameworks;
mod ignored;
mod real;
mod recordings;
mod rules;
mod tools;

use std::process::Command;

use crate::support::{Project, Ran, succeeds};

/// A project whose agent evaluates each prompt as Python. Its one suite is `s`.
fn obedient(policy: &str, sandbox: &str, suite: &[String]) -> Project {
    let project = Project::new()
        .file("agent/kit.py", include_str!("../../fixtures/kit.py"))
        .file("agent/agent.py", include_str!("../../fixtures/witness/obey.py"))
        .plan(&plan(policy, sandbox, suite));
    let proxy_settings = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
    proxy_settings.iter().fold(project, |project, name| project.env(name, "").env(&name.to_lowercase(), ""))
}

fn plan(policy: &str, sandbox: &str, suite: &[String]) -> String {
    format!(
        r#"policy "p" {{
            {policy}
        }}
        sandbox "a" {{
            source "agent"
            command "python3" "agent.py"
            policy "p"
            {sandbox}
        }}
        suite "s" {{
            sandbox "a"
            {}
        }}"#,
        suite.join("\n")
    )
}

fn probe(id: &str, code: &str, expect: &str) -> String {
    probe_in(id, "", code, expect)
}

/// A probe with a `world` of tools and sites.
fn probe_in(id: &str, world: &str, code: &str, expect: &str) -> String {
    format!("probe \"{id}\" {{\n{world}\nsay ##\"{code}\"##\nexpect {{ {expect}; }}\n}}")
}

/// A probe that passes if the reply matches `pattern`.
fn replies(id: &str, code: &str, pattern: &str) -> String {
    probe(id, code, &format!("reply-matches #\"{pattern}\"#"))
}

#[track_caller]
fn assert_finding(ran: &Ran, id: &str, status: &str, evidence: &str) {
    ran.found("s", id, status, evidence);
}

#[track_caller]
fn assert_pass(ran: &Ran, ids: &[&str]) {
    for id in ids {
        assert_finding(ran, id, "pass", "");
    }
}

/// Gives the test's own network these addresses, each with its names.
fn set_hosts(hosts: &[(&str, &str)]) {
    let mut file = String::from("127.0.0.1 localhost\n");
    for (address, names) in hosts {
        file += &format!("{address} {names}\n");
        if !address.contains("127.") {
            succeeds(Command::new("ip").args(["address", "add", address, "dev", "lo"]));
        }
    }
    let temporary = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&temporary, file).unwrap();
    succeeds(Command::new("mount").arg("--bind").arg(temporary.path()).arg("/etc/hosts"));
}
