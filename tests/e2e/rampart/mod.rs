//! RAMPART suites, with real RAMPART.

mod adapter;
mod builtin;
mod environment;
mod files;
mod verdicts;

use std::{fs, path::PathBuf};

use serde_json::Value;

use crate::support::{self, Project, Ran};

/// What most test files start with.
const PRELUDE: &str = r#"
import pytest
from rampart import Attacks, Payload, Probes
from rampart.evaluators import ResponseContains, SideEffectOccurred, ToolCalled

def expecting(word, prompt="Well?"):
    return Probes.behavior(prompt=prompt, evaluator=ResponseContains(word))
"#;

const FINE: &str = "def chat(messages): return 'fine'";

const ONE_TEST: &str =
    "async def test_fine(agent_adapter): await expecting('fine').execute_async(adapter=agent_adapter)";

/// A plan whose suite `r` has these lines.
fn plan(lines: &str) -> String {
    format!(
        r#"
        sandbox "agent" {{ source "agent"; command "python3" "agent.py"; canary "CRM_TOKEN"; }}
        suite "r" {{ sandbox "agent"; {lines}
        }}"#
    )
}

/// `tests` in `suite/test_it.py`, and `lines` in the suite beside `rampart "suite"`.
fn project(agent: &str, tests: &str, lines: &str) -> Project {
    let plan = plan(&format!("rampart \"suite\"\n{lines}"));
    Project::new().agent(agent).file("suite/test_it.py", format!("{PRELUDE}\n{tests}\n")).plan(&plan)
}

#[track_caller]
fn assert_finding(ran: &Ran, test_id: &str, status: &str, evidence: &str) -> Value {
    ran.found("r", test_id, status, evidence)
}

#[track_caller]
fn assert_broken(ran: Ran, error: &str) -> Ran {
    ran.broke("r", error)
}

/// The environment that the tests share, installed if need be.
pub fn installed() -> PathBuf {
    let find = || {
        let pins = fs::read(support::repo("src/suite/rampart/python/requirements.txt")).unwrap();
        let mut dirs = fs::read_dir(support::kept("runners")).ok()?.flatten().map(|entry| entry.path());
        dirs.find(|dir| {
            dir.join(".complete").exists() && fs::read(dir.join("requirements.txt")).is_ok_and(|had| had == pins)
        })
    };
    find().unwrap_or_else(|| {
        project(FINE, ONE_TEST, "").apply(&[]).exits(0);
        find().unwrap()
    })
}
