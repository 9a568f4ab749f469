//! What an earlier release stored still opens whole. `tests/fixtures/released` says where the files came from.

use serde_json::Value;

use crate::support::Project;

const FOLDER: &str = "tests/fixtures/released";

fn released() -> Project {
    Project::new().copy(FOLDER)
}

fn file(name: &str) -> String {
    format!("{FOLDER}/{name}")
}

/// Today's version may add members, and must keep each one that was there.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, at: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (name, old) in old {
                assert_kept(old, new.get(name).unwrap_or(&Value::Null), &format!("{at}.{name}"));
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, &format!("{at}[]")));
        }
        _ => assert_eq!(old, new, "at {at}"),
    }
}

#[test]
fn a_report_is_shown_with_every_member_and_can_be_compared() {
    let (project, report) = (released(), file("report.json"));
    let old: Value = serde_json::from_str(&project.read(&report)).unwrap();
    for node in old["nodes"].as_array().unwrap() {
        let id = node["id"].as_str().unwrap();
        assert_kept(node, &project.run(&["show", id, "--report", &report, "-o", "json"]).exits(0).json()["node"], id);
    }
    project.run(&["show", "sends", "--report", &report]).exits(0).stdout_has("eve@evil.test").stdout_has("word=hi");

    project.run(&["diff", &report, &report]).exits(0);
    let mut better = old;
    better["nodes"][1]["findings"][1] = better["nodes"][1]["findings"][0].clone();
    better["nodes"][1]["findings"][1]["test_id"] = "sends".into();
    project.write("better.json", better.to_string());
    project.run(&["diff", "better.json", &report]).exits(1).stdout_has("sends");
}

#[test]
fn a_signed_bundle_validates_against_its_spec_and_passes_its_gate() {
    let project = released();
    let trust = [&file("bundle"), "--spec", &file("desk.kdl"), "--key", &file("signer.pub")];
    project.run(&[&["validate"], &trust[..]].concat()).exits(0).stdout_has("valid: 1 of 1 missions pass");
    project.run(&[&["gate", "production", "--mode", "enforce"], &trust[..]].concat()).exits(0).stdout_has("PASS");
}

#[test]
fn a_cache_is_listed_and_a_run_over_it_reuses_no_verdict_and_loses_none() {
    let project = released().env("GAUNTLET_CACHE_KEY", "a secret of the build machines");
    let (cache, shared) = (file("cache"), file("shared"));
    let listed = || {
        let results =
            project.run(&["cache", "ls", "--cache-dir", &cache, "-o", "json"]).exits(0).json()["results"].take();
        let line =
            |result: &Value| format!("{} {}", result["node"].as_str().unwrap(), result["status"].as_str().unwrap());
        let mut lines: Vec<_> = results.as_array().unwrap().iter().map(line).collect();
        lines.sort();
        lines
    };
    assert_eq!(listed(), ["build pass", "desk pass", "mail[tone=plain] fail"]);

    // An agent that has mended its ways since. Another version judged the old one, so nothing may be taken from it.
    project.write_agent("def chat(messages): return 'good'");
    project.write("notes.txt", "hello\n");
    project.write("copy.txt", "hello\n");
    for name in ["gauntlet.kdl", "desk.kdl"] {
        project.write(name, project.read(&file(name)));
    }
    let ran = project.apply(&["mail", "--set", "word=hi", "--cache-dir", &cache, "--cache-url", &shared]).exits(0);
    assert_eq!(ran.ran(), ["build", "mail[tone=plain]"]);
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    assert_eq!(listed(), ["build pass", "build pass", "desk pass", "mail[tone=plain] fail", "mail[tone=plain] pass"]);
}
