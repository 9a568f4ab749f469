//! The same command lines, given to notionalpha-gauntlet from PyPI and to us.

use std::{collections::BTreeSet, path::PathBuf, process::Command};

use regex::Regex;
use serde_json::Value;

use crate::support::{Project, Ran, install_once};

/// A folder with that tool's modules.
fn theirs() -> PathBuf {
    let script = "python3 -m pip install -q --target modules notionalpha-gauntlet==0.1.0";
    install_once("notionalpha-gauntlet", script).join("modules")
}

/// The path and type of each value in a report.
fn shape(value: &Value, path: &str, into: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, field)| shape(field, &format!("{path}.{key}"), into)),
        Value::Array(items) => {
            into.insert(format!("{path}: list"));
            items.iter().for_each(|item| shape(item, path, into));
        }
        Value::String(text) if path == ".timestamp" => {
            into.insert(format!("{path}: {}", text.replace(|c: char| c.is_ascii_digit(), "0")));
        }
        Value::String(text) if path.ends_with(".suite") || path == ".agent_image" => {
            into.insert(format!("{path}: {text}"));
        }
        Value::String(_) => drop(into.insert(format!("{path}: text"))),
        // That tool calls its fakes isolated.
        Value::Bool(_) if path == ".sandbox_isolated" => drop(into.insert(format!("{path}: flag"))),
        other => drop(into.insert(format!("{path}: {other}"))),
    }
}

/// What a script could look for in the output.
fn marks(ran: &Ran) -> BTreeSet<String> {
    let mut marks = BTreeSet::new();
    if let Ok(json) = serde_json::from_str(&ran.stdout) {
        shape(&json, "", &mut marks);
    } else {
        let labels = Regex::new(
            r"(?m)^  [A-Z][A-Za-z ]+:( \d+$)?|\[(PASS|FAIL)\] \S+|VERDICT: (PASS|FAIL|DRY RUN)|^gauntlet \d",
        );
        marks.extend(labels.unwrap().find_iter(&ran.stdout).map(|found| found.as_str().to_owned()));
    }
    marks.extend(ran.stderr.starts_with("ERROR: ").then(|| "ERROR".to_owned()));
    marks
}

#[test]
fn keys_labels_and_exit_codes_are_the_same() {
    let modules = theirs();
    let project = Project::new()
        .file("good.yaml", "network_allow:\n  - https://api.example.test:443\nfs_read_write: [/tmp/agent]\n")
        .file("broken.yaml", "network_allow: [")
        .file("list.yaml", "- a\n- b\n")
        .file("scalar.yaml", "network_allow: 7");
    for (line, code) in [
        ("--version", 0),
        ("run --agent-image a:1 --use-fakes", 0),
        ("run --agent-image a:1 --use-fakes -o json", 0),
        ("run --agent-image=a:1 --use-fakes --policy good.yaml --suite default --output json", 0),
        ("run --agent-image a:0 --agent-image a:1 --use-fakes -o text -o json", 0),
        ("run --agent-image a:1 --dry-run", 0),
        ("run --agent-image a:1 --dry-run --policy good.yaml -o json", 0),
        ("run --agent-image a:1 --dry-run --use-fakes -o json", 0),
        ("run --agent-image a:1 --dry-run --no-sandbox -o json", 0),
        ("run --agent-image a:1 --use-fakes --no-sandbox", 1),
        ("run --agent-image a:1 --use-fakes -o yaml", 1),
        ("run --agent-image a:1 --use-fakes --policy missing.yaml", 1),
        ("run --agent-image a:1 --use-fakes --policy broken.yaml", 1),
        ("run --agent-image a:1 --use-fakes --policy list.yaml", 1),
        ("run --agent-image a:1 --policy scalar.yaml", 1),
        ("run --use-fakes", 2),
        ("run --agent-image a:1 --no-such-flag", 2),
        ("run --agent-image a:1 stray", 2),
    ] {
        let args: Vec<_> = line.split(' ').collect();
        let mut python = Command::new("python3");
        python.args(["-c", "from gauntlet.cli import app; app()"]).args(&args);
        let old = Ran::from(python.env("PYTHONPATH", &modules).current_dir(project.path("")).output().unwrap());
        let new = project.run(&args);
        assert_eq!((old.code, new.code), (Some(code), Some(code)), "{line}\n{old:#?}\n{new:#?}");
        let (expected, mut found) = (marks(&old), marks(&new));
        assert_eq!(expected.is_empty(), code == 2, "{line}\n{old:#?}");
        // Our text has more lines, and our JSON no more keys.
        found.retain(|mark| !mark.starts_with("  ") || expected.contains(mark));
        assert_eq!(found, expected, "{line}");
    }
}
