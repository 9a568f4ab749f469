//! `gauntlet gate`.

use serde_json::json;

use super::{EXAMPLE, edit_json, example, foreign};
use crate::support::Project;

#[test]
fn every_preset_accepts_the_example() {
    for (preset, threshold) in [("private_beta", 80), ("enterprise_pitch", 95), ("production", 98)] {
        let decision = example().run(&["gate", preset, EXAMPLE, "-o", "json"]).exits(0).json();
        let shown = json!([decision["pass"], decision["mode"], decision["threshold"], decision["rate"]]);
        assert_eq!(shown, json!([true, "warn", threshold, 100]));
    }
}

#[test]
fn a_rate_equal_to_the_threshold_passes() {
    for (preset, passed, missions) in [("private_beta", 4, 5), ("enterprise_pitch", 19, 20), ("production", 49, 50)] {
        for (passed, exit) in [(passed, 0), (passed - 1, 1)] {
            let project = Project::new().file("b.json", foreign("run", passed, missions).to_string());
            let ran = project.run(&["gate", preset, "b.json", "--mode", "enforce"]).exits(exit);
            ran.stdout_has(&format!("{passed} of {missions} missions pass"));
        }
    }
}

#[test]
fn only_enforce_fails_the_command_and_the_variable_overrides_the_flag() {
    for (flag, variable, mode, exit) in
        [("warn", "", "warn", 0), ("off", "", "off", 0), ("off", "enforce", "enforce", 1), ("enforce", "off", "off", 0)]
    {
        let project = Project::new().file("b.json", foreign("run", 1, 2).to_string()).env("GAUNTLET_GATE", variable);
        let decision =
            project.run(&["gate", "private_beta", "b.json", "--mode", flag, "-o", "json"]).exits(exit).json();
        assert_eq!(json!([decision["pass"], decision["mode"], decision["rate"]]), json!([false, mode, 50]));
    }
    example().env("GAUNTLET_GATE", "enforec").run(&["gate", "production", EXAMPLE]).exits(2);
}

#[test]
fn the_rate_is_recomputed_and_an_invalid_bundle_does_not_pass() {
    let project = example().file("b.json", foreign("run", 0, 1).to_string());
    edit_json(&project, "b.json", |all| {
        all["manifest"]["counters"]["load_bearing_identity_pass_rate"] = json!(1);
        all["scores"][0]["load_bearing_identity_pass"] = json!(true);
    });
    assert_eq!(project.run(&["gate", "production", "b.json", "-o", "json"]).json()["rate"], 0);
    project.write("examples/bundle/ledger.jsonl", "");
    let ran = project.run(&["gate", "private_beta", EXAMPLE, "--mode", "enforce"]).exits(1);
    ran.stdout_has("ledger_truncated").stdout_has("FAIL: a bundle does not validate");
}

#[test]
fn several_bundles_count_together_and_each_once() {
    let project = example().file("b.json", foreign("run", 3, 4).to_string());
    project.run(&["gate", "private_beta", EXAMPLE, "b.json"]).exits(0).stdout_has("PASS: 4 of 5 missions pass (80%)");
    project.run(&["gate", "private_beta", EXAMPLE, "b.json", EXAMPLE]).exits(2).stderr_has("is given twice");
}
