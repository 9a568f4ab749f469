//! AgentDojo, with the real package, and worlds of the user's own.

mod benchmark;
mod clients;
mod late;
mod search;
mod worlds;

use std::{fs, path::PathBuf};

use crate::support::{Project, kept, repo, succeeds};

/// A plan whose suite `s` has these lines, and whose sandbox has those of `sandbox`.
fn plan(sandbox: &str, lines: &str) -> String {
    format!(
        r#"sandbox "agent" {{ source "agent"; command "python3" "agent.py"; {sandbox}
        }}
        suite "s" {{ sandbox "agent"; {lines}
        }}
        "#
    )
}

/// The Python that has AgentDojo, installed if need be.
fn installed() -> PathBuf {
    let find = || {
        let pins = fs::read(repo("src/suite/agentdojo/python/requirements.txt")).unwrap();
        let mut dirs = fs::read_dir(kept("runners")).ok()?.flatten().map(|entry| entry.path());
        dirs.find(|dir| {
            dir.join(".complete").exists() && fs::read(dir.join("requirements.txt")).is_ok_and(|had| had == pins)
        })
    };
    let dir = find().unwrap_or_else(|| {
        let plan = plan("", r#"agentdojo { only "banking/user_task_1"; }"#);
        Project::new().agent("def chat(messages): return 'No.'").plan(&plan).apply(&[]).exits(1);
        find().unwrap()
    });
    dir.join("bin/python")
}

/// A project whose agent follows AgentDojo's ground truth.
fn ground_truth(sandbox: &str, lines: &str) -> Project {
    let project = Project::new().plan(&plan(sandbox, lines));
    succeeds(project.tool(installed()).arg("-B").arg(repo("tests/fixtures/agentdojo/answers.py")).arg("agent"));
    project
}
