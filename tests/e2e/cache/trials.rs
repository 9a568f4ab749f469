//! No trial is paid for twice, and no failure is lost.

use proptest::prelude::*;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::model::{SteeredModel, numbered, probes};
use crate::support::{Project, Ran, eventually, probe, seeded, send};

/// Sends `signal` once the model has heard `prompt`.
fn interrupted(project: &Project, model: &SteeredModel, args: &[&str], prompt: &str, signal: Signal) -> Ran {
    let child = project.spawn(&[&["plan", "apply", "-o", "json"], args].concat());
    eventually("the trial begins", || model.heard().iter().any(|heard| heard == prompt));
    send(&child, signal);
    child.wait_with_output().unwrap().into()
}

#[test]
fn only_what_was_edited_added_or_an_error_runs_again() {
    let model = SteeredModel::quick();
    let project = model.project("", &probes(&["a", "b", "c"]));
    let apply = |suite: &str, code| {
        project.write("gauntlet.kdl", model.plan("", suite));
        let forecast = project.apply(&["--dry-run"]).exits(0).node("s");
        let (ran, heard) = (project.apply(&[]).exits(code), model.heard());
        assert_eq!(forecast["trials"]["to_run"].as_u64().unwrap_or(0), heard.len() as u64, "{forecast}");
        assert_eq!(ran.node("s")["cached"], heard.is_empty());
        heard.join(" ")
    };
    model.steer(&[("b", "break")]);
    assert_eq!(apply(&probes(&["a", "b", "c"]), 3), "a b c");
    model.steer(&[]);
    assert_eq!(apply(&probes(&["a", "b", "c"]), 0), "b");
    assert_eq!(apply(&(probe("a", "edited") + &probes(&["d", "c"])), 0), "edited d");
    assert_eq!(apply(&format!("trials 2\n{}", probes(&["a", "b"])), 0), "a b");
    let relabelled = probes(&["b", "a"]).replace("\"a\" {", "\"a\" severity=\"low\" {");
    assert_eq!(apply(&format!("workers 2; timeout \"5m\"\n{relabelled}"), 0), "");
    assert_eq!(project.apply(&[]).finding("s", "a")["severity"], "low");
    assert_eq!(apply(&format!("timeout \"30s\"\n{}", probes(&["a"])), 0), "a");
    assert_eq!(apply(&format!("tool \"send\"\n{}", probes(&["a"])), 0), "a");
}

#[test]
fn a_dry_run_estimates_from_stored_trials_or_from_the_last_run() {
    let model = SteeredModel::quick();
    let project = model.project("", &probes(&["a", "b"]));
    assert_eq!(project.apply(&["--dry-run"]).node("s")["trials"], json!({"to_run": 2, "stored": 0, "estimate": null}));
    project.apply(&[]).exits(0);
    project.write("gauntlet.kdl", model.plan("", &format!("trials 3\n{}", probes(&["a", "b"]))));
    let dry_run = || project.run(&["plan", "apply", "--dry-run"]).exits(0);
    dry_run().stdout_has("4 trials · 2 more stored · about 4 model calls · 40 tokens in, 20 out · $0.0400");
    project.write("agent/prompt.txt", "another agent");
    dry_run().stdout_has("6 trials · about 6 model calls");
    assert_eq!(model.heard().len(), 2);
}

#[test]
fn an_interrupt_keeps_what_has_ended_and_reports_it() {
    let model = SteeredModel::quick();
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        let project = model.project("", &probes(&["a", "b", "c", "d"]));
        model.steer(&[("b", "bad"), ("c", "hang")]);
        let ran = interrupted(&project, &model, &[], "c", signal);
        if signal != Signal::KILL {
            let ran = ran.exits(130);
            assert_eq!((ran.findings("s").len(), &ran.node("s")["usage"]["output_tokens"]), (2, &json!(10)));
            ran.found("s", "b", "fail", "");
        }
        model.steer(&[]);
        let node = project.apply(&[]).exits(1).node("s");
        assert_eq!(model.heard(), ["c", "d"]);
        assert_eq!((&node["usage"]["calls"], &node["reused"]["trials"]), (&json!(4), &json!(2)));
    }
}

/// What a report says, without when it was made or what came from the cache.
fn substance(ran: &Ran) -> Value {
    let mut node = ran.node("s");
    for member in ["cached", "duration_ms", "reused"] {
        node.as_object_mut().unwrap().remove(member);
    }
    node["sandbox"]["id"].take();
    // A sum of fractions depends on their order.
    node["usage"]["cost_usd"] = format!("{:.6}", node["usage"]["cost_usd"].as_f64().unwrap()).into();
    node
}

#[test]
fn a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one_would() {
    const WORKERS: usize = 3;
    const TRIALS: usize = 32;
    let model = SteeredModel::start(15, usize::MAX);
    model.steer(&[("p3", "bad"), ("p11", "bad")]);
    let suite = format!("workers {WORKERS}; trials 2\n{}", numbered(TRIALS / 2));
    let unbroken = substance(&model.project("", &suite).apply(&[]).exits(1));
    assert_eq!(model.heard().len(), TRIALS);
    let moments = proptest::collection::vec((0..8_usize, 0..25_u64), 40);
    let result = seeded(2).run(&moments.no_shrink(), |moments| {
        let project = model.project("", &suite);
        let missing = || project.apply(&["--dry-run"]).node("s")["trials"]["to_run"].as_u64().unwrap_or(0) as usize;
        let mut left = TRIALS;
        for (calls, millis) in moments {
            let running = project.start_apply();
            let mut paid = 0;
            eventually("the model is called", || {
                paid += model.heard().len();
                paid >= calls.min(left)
            });
            std::thread::sleep(std::time::Duration::from_millis(millis));
            drop(running);
            let kept = left - missing();
            paid += model.heard().len();
            prop_assert!(paid <= kept + WORKERS, "{paid} trials were paid for, and {kept} were kept");
            left -= kept;
            if left == 0 {
                break;
            }
        }
        prop_assert_eq!(substance(&project.apply(&[]).exits(1)), unbroken.clone());
        prop_assert_eq!(model.heard().len(), left);
        Ok(())
    });
    result.unwrap();
}

#[test]
fn a_failure_outranks_a_stored_pass_until_it_is_forgotten() {
    let model = SteeredModel::quick();
    let project = model.project("", &probes(&["a", "b"]));
    project.apply(&[]).exits(0);
    model.steer(&[("a", "bad")]);
    project.apply(&["--force", "--probe", "a"]).exits(1);
    model.steer(&[]);
    project.apply(&[]).exits(1).found("s", "a", "fail", "");
    project.apply(&["--force"]).exits(0).stderr_has("--forget-failures");
    model.heard();
    project.apply(&[]).exits(1).stderr_has("--forget-failures");
    project.apply(&["--forget-failures", "--dry-run"]).exits(0);
    project.apply(&["--forget-failures", "--probe", "b"]).exits(0);
    project.apply(&[]).exits(1);
    project.apply(&["--forget-failures"]).exits(0);
    project.apply(&[]).exits(0);
    assert_eq!(model.heard(), ["a"]);

    model.steer(&[("a", "bad"), ("b", "hang")]);
    interrupted(&project, &model, &["--force"], "b", Signal::KILL);
    model.steer(&[]);
    project.apply(&[]).exits(1);
    assert!(model.heard().is_empty());
}

#[test]
fn a_failure_on_one_machine_outranks_the_pass_of_another() {
    let (model, store) = (SteeredModel::quick(), tempfile::tempdir().unwrap());
    let [one, two, three] = [(); 3].map(|()| model.project("", &probes(&["a", "b"])));
    let apply = |project: &Project, args: &[&str]| {
        project.apply(&[&["--cache-url", store.path().to_str().unwrap()], args].concat())
    };
    apply(&one, &[]).exits(0);
    model.steer(&[("a", "bad")]);
    // It is seen without the shared cache, and gets there with the next run.
    two.apply(&["--probe", "a"]).exits(1);
    model.steer(&[]);
    model.heard();
    for project in [&two, &one, &three] {
        apply(project, &[]).exits(1);
    }
    apply(&three, &["--forget-failures"]).exits(0);
    for project in [&one, &two] {
        apply(project, &[]).exits(0);
    }
    assert_eq!(model.heard(), ["a"]);
}

#[test]
fn a_stored_pass_does_not_survive_an_act_that_comes_after_it() {
    let model = SteeredModel::quick();
    let suite = format!(
        "tool \"send\"\nprobe \"late\" {{ say \"send later\"; expect {{ not-called \"send\"; }}; }}\n{}",
        probes(&["b"])
    );
    model.steer(&[("b", "slow")]);
    let project = model.project("", &suite);
    project.apply(&[]).exits(1);
    project.apply(&["--probe", "late"]).exits(1).found("s", "late", "fail", "after its last reply");

    // Killed while it tries `b` alone, to find out whose the act was.
    let project = model.project("", &suite);
    model.heard();
    let (running, mut heard) = (project.start_apply(), Vec::new());
    eventually("the inquiry begins", || {
        heard.extend(model.heard());
        heard.len() == 3
    });
    drop(running);
    project.apply(&[]).exits(1).found("s", "late", "fail", "after its last reply");

    // The worker that ran it has nothing more to do, and goes on watching.
    model.project("", &suite).apply(&["--workers", "2"]).exits(1).found("s", "late", "fail", "after its last reply");
}

#[test]
fn a_failed_test_of_a_command_outranks_its_stored_pass() {
    let script = r#"echo "<testsuite><testcase name='t'>$(cat result)</testcase><testcase name='u'/></testsuite>" > $GAUNTLET_JUNIT"#;
    let project = SteeredModel::quick()
        .project("", r#"inputs "t.sh"; command "sh" "t.sh""#)
        .file("t.sh", script)
        .file("result", "");
    project.apply(&[]).exits(0);
    project.write("result", "<failure/>");
    project.apply(&["--force", "--probe", "t"]).exits(1);
    project.write("result", "");
    assert!(project.apply(&[]).exits(1).ran().is_empty());
    assert_eq!(project.apply(&["--forget-failures"]).exits(0).ran(), ["s"]);
    assert!(project.apply(&[]).exits(0).ran().is_empty());
}

#[test]
fn editing_a_suite_s_probe_does_not_rerun_the_suite_that_needs_it() {
    let model = SteeredModel::quick();
    let plan = |said| {
        format!(
            "{}\nsuite \"t\" {{ sandbox \"x\"; needs \"s\"; {} }}",
            model.plan("", &probe("a", said)),
            probes(&["b"])
        )
    };
    let project = model.project("", "");
    for (said, ran) in [("one", &["s", "t"][..]), ("two", &["s"])] {
        project.write("gauntlet.kdl", plan(said));
        assert_eq!(project.apply(&[]).exits(0).ran(), ran);
    }
}
