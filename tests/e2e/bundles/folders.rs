//! A bundle's folder is a stranger's.

use std::{fs, os::unix::fs::symlink, process::Command};

use serde_json::json;

use super::{EXAMPLE, errors, example, example_payload, payload_errors};
use crate::support::{Project, succeeds};

#[test]
fn a_checkout_on_windows_still_validates() {
    let project = example();
    for entry in walkdir::WalkDir::new(project.path(EXAMPLE)).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let text = fs::read_to_string(entry.path()).unwrap();
            fs::write(entry.path(), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        }
    }
    assert_eq!(errors(&project, &[EXAMPLE]), [""; 0]);
}

#[test]
fn only_optional_files_may_be_missing() {
    for (file, expected) in [
        ("redaction-log.jsonl", &["redaction_log_missing"][..]),
        ("ledger.jsonl", &["file_missing"]),
        ("scores.json", &["file_missing"]),
        ("manifest.json", &["file_missing"]),
        ("result-bundle.json", &["file_missing"]),
        ("raw-redacted", &[]),
    ] {
        let project = example();
        fs::rename(project.path(EXAMPLE).join(file), project.path("aside")).unwrap();
        assert_eq!(errors(&project, &[EXAMPLE]), expected, "{file}");
    }
    assert_eq!(errors(&Project::new(), &["."]), ["file_missing", "redaction_log_missing"]);
    example().run(&["validate", "examples/bundel"]).exits(2).stderr_has("does not exist");
}

#[test]
fn a_raw_file_needs_a_log_entry_and_must_be_the_payload_s() {
    let project = example().file("examples/bundle/raw-redacted/more/chat\x1b[2J.txt", [0xff, 0xfe, 0xfd]);
    let ran = project.run(&["validate", EXAMPLE]).exits(1).stdout_has("error[redaction_log_missing]");
    assert!(ran.stdout.contains("raw-redacted/more/chat") && !ran.stdout.contains('\x1b'));
    let edited = example().file("examples/bundle/raw-redacted/worklist.txt", "Nothing to see.");
    assert_eq!(errors(&edited, &[EXAMPLE]), ["files_disagree"]);
}

#[test]
fn no_link_is_followed() {
    for name in ["/scores.json", "/result-bundle.json", "/raw-redacted", "/raw-redacted/worklist.txt", ""] {
        let (project, path) = (example(), format!("{EXAMPLE}{name}"));
        fs::rename(project.path(&path), project.path("elsewhere")).unwrap();
        symlink(project.path("elsewhere"), project.path(&path)).unwrap();
        assert_eq!(errors(&project, &[EXAMPLE]), ["file_refused"], "{name}");
    }
}

#[test]
fn a_pipe_a_huge_file_and_deep_nesting_are_refused() {
    let project = example();
    succeeds(Command::new("mkfifo").arg(project.path("examples/bundle/issues.json")));
    assert_eq!(errors(&project, &[EXAMPLE]), ["file_refused"]);
    fs::File::create(project.path("huge.json")).unwrap().set_len(1 << 30).unwrap();
    project.run(&["validate", "huge.json"]).exits(1).stdout_has("more than 32 MiB");
    for text in ["[".repeat(100_000), String::new(), "null".into(), "[]".into()] {
        project.write("odd.json", text);
        assert_eq!(errors(&project, &["odd.json"]), ["schema_invalid"]);
    }
}

#[test]
fn a_flood_of_one_fault_does_not_hide_another() {
    let project = example().file("examples/bundle/ledger.jsonl", "{}\n".repeat(500));
    let ran = project.run(&["validate", EXAMPLE]).exits(1).stdout_has("ledger_truncated");
    assert!(ran.stdout_has("300 more findings of ledger_hash_mismatch").stdout.lines().count() < 1000);
}

#[test]
fn a_raw_file_s_name_cannot_leave_the_folder() {
    for name in ["../escape", "/absolute", "a//b", "worklist.txt/under-a-file", "back\\slash"] {
        let mut payload = example_payload();
        payload["raw_redacted"][name] = json!("text");
        payload["redaction_log"].as_array_mut().unwrap().push(json!({"file": name}));
        assert_eq!(payload_errors(&payload), ["file_refused"], "{name}");
    }
}
