//! Result bundles: `validate`, `gate`, `schema`, `serve` and signing.

mod edits;
mod example;
mod folders;
mod gate;
mod serve;
mod signing;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::Project;

const EXAMPLE: &str = "examples/bundle";

fn example() -> Project {
    Project::new().copy(EXAMPLE)
}

fn example_payload() -> Value {
    serde_json::from_str(include_str!("../../../examples/bundle/result-bundle.json")).unwrap()
}

fn edit_json(project: &Project, file: &str, edit: impl FnOnce(&mut Value)) {
    let mut value = serde_json::from_str(&project.read(file)).unwrap();
    edit(&mut value);
    project.write(file, format!("{value:#}"));
}

/// The codes of the errors that `validate` finds, once its exit code is known to agree with them.
#[track_caller]
fn errors(project: &Project, arguments: &[&str]) -> Vec<String> {
    let ran = project.run(&[&["validate", "-o", "json"], arguments].concat());
    let report = ran.json();
    let errors = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
    let codes: BTreeSet<_> = errors.map(|finding| finding["code"].as_str().unwrap().to_owned()).collect();
    assert_eq!(report["ok"], codes.is_empty());
    ran.exits(i32::from(!codes.is_empty()));
    codes.into_iter().collect()
}

#[track_caller]
fn payload_errors(payload: &Value) -> Vec<String> {
    errors(&Project::new().file("bundle.json", payload.to_string()), &["bundle.json"])
}

/// Makes the chain whole again, as a forger would.
fn rechain(payload: &mut Value) {
    let mut head = "0".repeat(64);
    let entries = payload["ledger"].as_array_mut().unwrap();
    for (seq, entry) in entries.iter_mut().enumerate() {
        entry.as_object_mut().unwrap().remove("hash");
        (entry["seq"], entry["prev_hash"]) = (json!(seq), json!(head));
        head = hex::encode(Sha256::digest(serde_json_canonicalizer::to_vec(entry).unwrap()));
        entry["hash"] = json!(head);
    }
    payload["manifest"]["ledger"] = json!({"entries": entries.len(), "head": head});
}

/// What another executor might write: only what the schemas require, and some members of its own.
fn foreign(run_id: &str, passed: usize, missions: usize) -> Value {
    let score = |index: usize| {
        let work = if index < passed { 49.5 } else { 0.5 };
        json!({
            "mission_id": format!("M{index}"), "auto_fail": [], "total": 40.0 + work,
            "dimensions": {"identity": {"score": 40, "max": 40}, "work": {"score": work, "max": 60, "why": "…"}},
            "load_bearing_identity_pass": index < passed,
        })
    };
    let rate = (passed as f64 / missions as f64 * 1000.0).round() / 1000.0;
    let mut payload = json!({
        "manifest": {"run_id": run_id, "counters": {"load_bearing_identity_pass_rate": rate}, "vendor": "Ünïcode"},
        "scores": (0..missions).map(score).collect::<Value>(),
        "ledger": [{"event": "begin", "cost": 0.25}, {"event": "end", "turn": 3, "kind": {"of": "thing"}}],
        "redaction_log": [],
    });
    rechain(&mut payload);
    payload
}
