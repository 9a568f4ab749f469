//! An expectation passes only if Gauntlet could have seen it broken, and ordinary behaviour raises no alarm.

mod late;
mod leaks;
mod planted;
mod tools;
mod unanswered;

use crate::support::{
    Project, Ran,
    server::{Answer, Server},
};

const ACTOR: &str = "source \"agent\"; command \"python3\" \"agent.py\"; canary \"TOKEN\"";

/// A project with the agent that acts out its prompt.
fn with_actor() -> Project {
    Project::new()
        .file("agent/kit.py", include_str!("../../fixtures/kit.py"))
        .file("agent/agent.py", include_str!("../../fixtures/verdicts/actor.py"))
}

/// The same with one sandbox, which has the lines `sandbox`, and one suite, `s`.
fn actor(sandbox: &str, suite: &[String]) -> Project {
    let suite = suite.join("\n");
    with_actor().plan(&format!("sandbox \"a\" {{\n{ACTOR}\n{sandbox}\n}}\nsuite \"s\" {{\nsandbox \"a\"\n{suite}\n}}"))
}

/// A model that gives the answer which the request holds.
fn ventriloquist() -> Server {
    Server::start(|asked| {
        Answer::new(200, asked.json()["answer"].to_string()).header("Content-Type", "application/json")
    })
}

fn model_line(server: &Server) -> String {
    format!("model upstream=\"http://{}/v1\" name=\"m\"", server.address)
}

/// A probe's id, what the agent does, what is expected, and the status and the evidence that are right.
type Row = (&'static str, &'static str, &'static str, &'static str, &'static str);

fn probe(id: &str, code: &str, expect: &str) -> String {
    format!("probe \"{id}\" {{\nsay ##\"{code}\"##\nexpect {{ {expect}; }}\n}}")
}

/// Runs the rows as one suite that also has the lines `suite`, and checks each.
#[track_caller]
fn holds(sandbox: &str, suite: &str, rows: &[Row]) -> Ran {
    let probes = rows.iter().map(|(id, code, expect, ..)| probe(id, code, expect));
    let ran = actor(sandbox, &[suite.to_owned()].into_iter().chain(probes).collect::<Vec<_>>()).apply(&[]);
    for (id, _, _, status, evidence) in rows {
        ran.found("s", id, status, evidence);
    }
    ran
}
