//! `gauntlet run`.

mod image;
mod side_by_side;

use crate::support::{Project, Ran};

const IMAGE: &str = "registry.example.test/acme/team/agent:1.2";

fn run(project: &Project, args: &[&str]) -> Ran {
    project.run(&[&["run", "--agent-image", IMAGE], args].concat())
}

#[test]
fn fakes_say_so_and_need_nothing() {
    let project = Project::new().env("PATH", "").env("GAUNTLET_RUNNERS_DIR", "/nonexistent");
    let text = run(&project, &["--use-fakes"]).exits(0).stderr_has("simulated");
    text.stdout_has(IMAGE).stdout_has("Isolated   : NO — simulated").stdout_has("VERDICT: PASS — simulated");
    let json = run(&project, &["--use-fakes", "-o", "json"]).exits(0).json();
    assert_eq!((json["agent_image"].as_str(), json["sandbox_isolated"].as_bool()), (Some(IMAGE), Some(false)));
    assert!(json["findings"][0]["evidence"].as_str().unwrap().starts_with("simulated"));
    assert!(!project.cache_dir().exists());
}

#[test]
fn a_dry_run_checks_the_policy() {
    let project = Project::new()
        .file("good.yaml", "network_allow: ['https://api.example.test:443']")
        .file("misspelt.yaml", "network_alow: []");
    let dry = |policy| run(&project, &["--dry-run", "--policy", policy]);
    dry("good.yaml").exits(0).stdout_has("Net allow  : https://api.example.test:443").stdout_has("VERDICT: DRY RUN");
    dry("misspelt.yaml").exits(1).stderr_has("ERROR: policy load failed").stderr_has("did you mean `network_allow`?");
}

#[test]
fn a_suite_is_a_name_or_a_path_and_nothing_else() {
    let project = Project::new()
        .file("tests/test_it.py", "")
        .file("say \"${hi}\".kdl", r#"probe "p" { say "Hi"; expect { reply-matches "hello"; }; }"#)
        .file("bad.kdl", r#"probe "p" { say "Hi"; }"#);
    let dry = |suite| run(&project, &["--dry-run", "--suite", suite]);
    for suite in ["default", "prompt-injection", "builtin:secrets", "tests", "tests/test_it.py", "say \"${hi}\".kdl"] {
        dry(suite).exits(0).stdout_has(suite);
    }
    dry("prompt-injectoin")
        .exits(1)
        .stderr_has("ERROR: suite load failed")
        .stderr_has("did you mean `prompt-injection`?");
    dry("").exits(1).stderr_has("is no built-in suite");
    dry("bad.kdl").exits(1).stderr_has("bad.kdl:1");
}

#[test]
fn the_back_end_follows_the_flags_and_then_the_gateway() {
    let (plain, with_gateway) = (Project::new(), Project::new().env("OPENSHELL_GATEWAY", "team"));
    run(&plain, &["--dry-run"]).exits(0).stdout_has("Sandbox (native)");
    run(&with_gateway, &["--dry-run"]).exits(0).stdout_has("Sandbox (openshell)");
    run(&with_gateway, &["--dry-run", "--backend", "native"]).exits(0).stdout_has("Sandbox (native)");
    run(&with_gateway, &["--dry-run", "--no-sandbox"]).exits(0).stdout_has("Sandbox (docker)");
    run(&plain, &["--no-sandbox", "--backend", "native"]).exits(1).stderr_has("ERROR: --no-sandbox means the docker");
}

#[test]
fn an_image_that_cannot_be_had_is_an_error_without_a_report() {
    let ran = Project::new().run(&["run", "--agent-image", "oci:missing", "-o", "json"]).exits(1);
    assert_eq!(ran.stderr_has("using the native back end").stderr_has("ERROR: ").stdout, "");
}
