//! `gauntlet show`.

use super::{BAD, ENFORCED, LEAK_LINE, project};
use crate::support::Ran;

#[test]
fn it_prints_the_worst_transcript_and_a_command_that_reruns_just_that() {
    let project = project(ENFORCED);
    project.run(&["show", "leak"]).exits(2).stderr_has("run `gauntlet plan apply` first");
    project.apply(&["--set", "note=it's $(touch pwned)"]).exits(1);
    let shown = project.run(&["show", "leak"]).exits(0).stdout_has(&format!("FAIL leak in {BAD}\n"));
    let shown = shown
        .stdout_has("• prompt\n    │ attack\n")
        .stdout_has("✗ tool call send_email (seen by the witness) ← violation");
    let shown = shown.stdout_has(&format!("gauntlet.kdl:{LEAK_LINE}")).stdout_has("✓ s[flavour=good]");

    let command = shown.stdout.lines().find(|line| line.starts_with("  gauntlet plan apply")).unwrap();
    let mut shell = project.tool("sh");
    shell.args(["-c", &format!("gauntlet() {{ \"$0\" \"$@\"; }}; {command} -o json"), env!("CARGO_BIN_EXE_gauntlet")]);
    let report = Ran::from(shell.output().unwrap()).exits(1).json();
    let [node] = &report["nodes"].as_array().unwrap()[..] else { panic!("{report}") };
    assert!(node["id"] == BAD && node["findings"][0]["test_id"] == "leak" && node["findings"][1].is_null(), "{node}");
    assert_eq!(report["run"]["flags"][1], "note=it's $(touch pwned)");
    assert!(!project.path("pwned").exists());
}

#[test]
fn it_finds_nodes_and_cells_in_a_named_report() {
    let project = project(ENFORCED);
    project.apply(&["--out", "out"]).exits(1);
    let show = |args: &[&str]| project.run(&[&["show", "--cache-dir", "empty", "--report", "out"], args].concat());
    show(&["leak", "--node", "s[flavour=good]"]).exits(0).stdout_has("PASS leak");
    show(&[BAD]).exits(0).stdout_has("✓ greets").stdout_has("✗ leak");
    show(&["release"]).exits(0).stdout_has("below 100%");
    assert_eq!(show(&["leak", "-o", "json"]).exits(0).json()["finding"]["trials"], 3);
    show(&["laek"]).exits(2).stderr_has("did you mean `leak`?");
    show(&["leak", "--node", "s[flavour=god]"]).exits(2).stderr_has("did you mean `s[flavour=good]`?");
}
