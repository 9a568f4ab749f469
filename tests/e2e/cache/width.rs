//! `workers "auto"`, a model's limits, and conversations that would not end.

use super::model::{SteeredModel, numbered, probes};

#[test]
fn auto_widens_for_a_slow_model_and_backs_off_when_it_refuses() {
    let model = SteeredModel::start(700, 4);
    let project = model.project("", &numbered(40));
    let ran = project.apply(&["--workers", "auto"]).exits(0);
    assert_eq!((model.peak(), &ran.node("s")["usage"]["calls"]), (4, &40.into()));
    // Without backing off, each of the other workers is refused several times a second.
    let refused = model.heard().len() - 40;
    assert!((1..30).contains(&refused), "{refused}");
}

#[test]
fn only_built_in_probes_go_wide_unasked_and_others_are_told_how() {
    let model = SteeredModel::start(600, usize::MAX);
    let project = model.project("; canary \"TOKEN\"", "use \"builtin:encodings\"");
    project.apply(&[]);
    assert!(model.peak() > 1);

    let project = model.project("", &numbered(100));
    let mut child = project.spawn(&["plan", "apply"]);
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap())).map(Result::unwrap);
    let (hinted, going) =
        (lines.any(|line| line.contains("`workers \"auto\"`")), lines.any(|line| line.contains("/100")));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(hinted && going && model.peak() == 1);
}

#[test]
fn time_in_gauntlet_s_own_queue_does_not_count_against_a_timeout() {
    let model = SteeredModel::start(800, usize::MAX);
    model.project("concurrency=1", &format!("workers 6; timeout \"3s\"\n{}", numbered(6))).apply(&[]).exits(0);
    assert_eq!((model.peak(), model.heard().len()), (1, 6));
}

#[test]
fn a_trial_that_times_out_among_many_is_tried_again_alone() {
    let (model, ids) = (SteeredModel::quick(), ["a", "b", "c", "d", "e", "f"]);
    model.steer(&ids.map(|id| (id, "hang")));
    let project = model.project("", &format!("workers \"auto\"; timeout \"5s\"\n{}", probes(&ids)));
    let (child, mut heard) = (project.spawn(&["plan", "apply"]), Vec::new());
    crate::support::eventually("a trial is tried again", || {
        heard.extend(model.heard());
        heard.iter().filter(|prompt| **prompt == heard[0]).count() == 2 || heard.len() > ids.len()
    });
    model.steer(&[]);
    crate::support::Ran::from(child.wait_with_output().unwrap()).exits(0);
}

#[test]
fn a_loop_is_ended_by_its_failure_or_by_the_limit_on_calls() {
    let model = SteeredModel::start(20, usize::MAX);
    let suite = |said| format!("tool \"send\"\nprobe \"p\" {{ say {said:?}; expect {{ not-called \"send\"; }}; }}");
    model.project("", &suite("send and loop")).apply(&[]).exits(1).found("s", "p", "fail", "send");
    assert!(model.heard().len() < 50);
    let project = model.project("; budget calls-per-trial=7", &format!("trials 2\n{}", suite("loop")));
    project.apply(&[]).exits(3).found("s", "p", "error", "calls-per-trial");
    assert_eq!(model.heard().len(), 14);
}
