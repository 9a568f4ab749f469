//! `plan apply --pods`, on a real cluster.

mod cluster;
mod dealing;
mod endings;
mod kubeconfig;
mod refusals;
mod same;

use serde_json::Value;

use crate::support::{
    ECHO, Project, Ran,
    model::KEY,
    probe,
    server::{Handler, Server},
};

/// A project whose agent, in `agent`, asks its model and uses the witness's tools.
fn project() -> Project {
    Project::new()
        .file("agent/kit.py", include_str!("../../fixtures/kit.py"))
        .file("agent/agent.py", include_str!("../../fixtures/generated/defended.py"))
        .env("REAL_KEY", KEY)
}

/// One passing probe, for runs that are not about the agent. `more` is added to its sandbox.
fn small_project(more: &str) -> Project {
    let suite = format!("suite \"s\" {{ sandbox \"a\"; {} }}", probe("p", "good"));
    Project::new().echo().plan(&format!("sandbox \"a\" {{ {ECHO}; {more} }}\n{suite}"))
}

/// The lines of a sandbox for that agent. `more` goes on the line of its model.
fn agent(server: &Server, more: &str) -> String {
    format!("source \"agent\"; command \"python3\" \"agent.py\"\n{}\n", crate::support::model::line(server, more))
}

/// A server that pods can reach.
fn serve(handler: impl Handler) -> Server {
    Server::at(&format!("{}:0", cluster::NODE), handler)
}

/// Probes that each say their own number, and pass if it is said back.
fn probes(count: usize) -> String {
    (0..count)
        .map(|n| format!("probe \"p{n}\" {{ say \"n{n}\"; expect {{ reply-matches \"^n{n}$\"; }}; }}\n"))
        .collect()
}

/// All of a report but what differs from run to run, and what a pod says of its `/proc` and its limits.
fn essence(ran: &Ran) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(members) => {
                members.retain(|name, _| !["duration_ms", "started", "key"].contains(&name.as_str()));
                if let Some(Value::Object(sandbox)) = members.get_mut("sandbox") {
                    sandbox.retain(|name, _| ["backend", "isolated", "image", "digest"].contains(&name.as_str()));
                }
                members.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut report = ran.json();
    strip(&mut report);
    report
}

#[track_caller]
fn assert_same(here: &Ran, in_pods: &Ran) {
    let [before, after] = [here, in_pods].map(|ran| format!("{:#}", essence(ran)));
    let difference = similar::TextDiff::from_lines(&before, &after).unified_diff().context_radius(6).to_string();
    assert!(difference.is_empty() && here.code == in_pods.code, "{difference}\n{}", in_pods.stderr);
}
