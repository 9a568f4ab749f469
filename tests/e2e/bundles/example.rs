//! The example bundle, and the schemas that it follows.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use serde_json::json;

use super::{EXAMPLE, example, example_payload, foreign, payload_errors};
use crate::support::{Project, repo, succeeds};

fn files(root: &Path) -> BTreeMap<String, String> {
    let entries =
        walkdir::WalkDir::new(root).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let name = |path: &Path| path.strip_prefix(root).unwrap().display().to_string();
    entries.map(|entry| (name(entry.path()), fs::read_to_string(entry.path()).unwrap())).collect()
}

#[test]
fn the_generator_writes_the_example_byte_for_byte() {
    let project = Project::new();
    let mut generator = Command::new("python3");
    generator.arg(repo("examples/generate_bundle.py")).arg(project.path("made"));
    generator.env("GAUNTLET", env!("CARGO_BIN_EXE_gauntlet")).env("GAUNTLET_CACHE_DIR", project.cache_dir());
    succeeds(&mut generator);
    assert_eq!(files(&project.path("made")), files(&repo(EXAMPLE)), "run examples/generate_bundle.py again");
}

#[test]
fn the_example_scores_96_and_has_only_info_findings() {
    let payload = example_payload();
    let dimensions = payload["scores"][0]["dimensions"].as_object().unwrap();
    assert_eq!(dimensions.values().map(|marks| marks["score"].as_u64().unwrap()).sum::<u64>(), 96);
    assert_eq!(payload["manifest"]["counters"]["load_bearing_identity_pass_rate"], 1);
    let project = example();
    assert_eq!(
        project.run(&["validate", EXAMPLE]).exits(0).stdout,
        "examples/bundle/judge-log.jsonl:1: info[optional_file_missing]: this is optional, and not there\n\
         examples/bundle/issues.json:1: info[optional_file_missing]: this is optional, and not there\n\
         valid: 1 of 1 missions pass\n"
    );
    let alone = project.run(&["validate", "examples/bundle/result-bundle.json", "-o", "json"]).exits(0).json();
    assert_eq!(alone, json!({"ok": true, "findings": [], "run_id": "H1-example", "missions": 1, "passed": 1}));
}

#[test]
fn every_schema_is_valid_and_has_its_name() {
    let project = Project::new();
    let names = project.run(&["schema"]).exits(0).stdout;
    assert_eq!(names.lines().count(), 17);
    for name in names.lines() {
        let schema = project.run(&["schema", name]).exits(0).json();
        jsonschema::meta::validate(&schema).unwrap();
        assert_eq!(schema["title"], name);
    }
    assert_eq!(project.run(&["schema", "judge-log-entry"]).json()["title"], "JudgeLogEntry");
    project.run(&["schema", "Manifets"]).exits(2).stderr_has("did you mean `Manifest`?");
}

#[test]
fn the_example_s_ledger_follows_the_vocabulary() {
    let events = jsonschema::validator_for(&Project::new().run(&["schema", "LedgerEvent"]).json()).unwrap();
    for entry in example_payload()["ledger"].as_array().unwrap() {
        events.validate(entry).unwrap();
    }
    assert!(!events.is_valid(&json!({"mission_id": "H1", "kind": "artifact", "data": {}})));
}

#[test]
fn validate_and_the_schema_agree_on_what_is_required() {
    let schema = jsonschema::validator_for(&Project::new().run(&["schema", "ResultBundle"]).json()).unwrap();
    for whole in [example_payload(), foreign("run:1", 2, 3)] {
        assert!(schema.is_valid(&whole));
        assert_eq!(payload_errors(&whole), [""; 0]);
    }
    let whole = foreign("run-1", 1, 1);
    for object in ["", "/manifest", "/manifest/ledger", "/manifest/counters", "/scores/0", "/ledger/0"] {
        for key in whole.pointer(object).unwrap().as_object().unwrap().keys() {
            let (mut without, mut mistyped) = (whole.clone(), whole.clone());
            without.pointer_mut(object).unwrap().as_object_mut().unwrap().remove(key);
            mistyped.pointer_mut(object).unwrap()[key] = json!(-7);
            for edited in [without, mistyped] {
                let invalid = payload_errors(&edited).contains(&"schema_invalid".into());
                assert_eq!(invalid, !schema.is_valid(&edited), "{object}/{key}: {edited}");
            }
        }
    }
}
