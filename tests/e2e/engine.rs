//! Scheduling: order, job limits, failures, filters and signals.

use rustix::process::Signal;

use crate::support::{ECHO, Project, Ran, eventually, probe, processes_with, send};

fn shell(name: &str, script: &str, more: &str) -> String {
    format!("task {name:?} {{ run \"sh\" \"-c\" {script:?}; {more} }}\n")
}

#[test]
fn a_failure_skips_what_needs_it_and_nothing_else() {
    let plan = [
        shell("after", "touch after", "needs \"bad\";"),
        shell("bad", "echo no compiler >&2; exit 7", ""),
        shell("other", "touch other", ""),
    ];
    let project = Project::new().plan(&plan.concat());
    let ran = project.apply(&["-j1"]).exits(1);
    assert_eq!(ran.statuses(), ["bad fail", "after skipped", "other pass"]);
    assert_eq!(ran.node("bad")["message"], "`sh` exited with code 7, after printing:\nno compiler");
    assert_eq!(ran.node("after")["message"], "it needs bad, which failed");
    assert!(project.path("other").exists() && !project.path("after").exists());

    let stopped = project.apply(&["-j1", "--fail-fast"]).exits(1);
    assert_eq!(stopped.statuses(), ["bad fail", "after skipped", "other skipped"]);
}

#[test]
fn a_task_that_cannot_start_or_finish_is_an_error_and_a_failure_wins_over_it() {
    let plan = r#"task "absent" { run "no-such-program"; }
        task "slow" { run "sleep" "600"; timeout "100ms"; }
        task "idle" { outputs "never"; run "true"; }"#;
    let project = Project::new().plan(plan);
    let ran = project.apply(&["absent", "slow"]).exits(3).stdout_has("cannot start `no-such-program`");
    assert_eq!(
        (ran.statuses(), &ran.json()["verdict"]),
        (vec!["absent error".into(), "slow error".into()], &"error".into())
    );
    project.apply(&[]).exits(1).stdout_has("`never` does not exist");
}

#[test]
fn tasks_run_in_their_own_files_folder_with_variables_as_text() {
    let project = Project::new().plan("var \"word\" \"plain\"\ninclude \"sub/t.kdl\" \"sub/t.kdl\"").file(
        "sub/t.kdl",
        r#"task "t" { env W="${word}"; run "sh" "-c" "printf %s \"$${W}\" > w"; run "cp" "w" "v"; }"#,
    );
    project.apply(&["--set", "word=$(id) ${word} \"a=b\""]).exits(0);
    assert_eq!(project.read("sub/v"), "$(id) ${word} \"a=b\"");
    project.apply(&["--set", "wrod=x"]).exits(2).stderr_has("did you mean `word`?");
}

#[test]
fn jobs_run_together_up_to_the_limit_and_the_longest_chain_starts_first() {
    // Each of a pair waits for the other, so they can only pass side by side.
    let meet = |me: &str, other: &str| {
        shell(me, &format!("touch {me}; until [ -e {other} ]; do sleep 0.01; done"), "timeout \"60s\";")
    };
    Project::new().plan(&(meet("a", "b") + &meet("b", "a"))).apply(&["-j2"]).exits(0);

    let alone =
        |name: &str, more| shell(name, &format!("mkdir busy && echo {name} >> log && sleep 0.02 && rmdir busy"), more);
    let project =
        Project::new().plan(&[alone("short", ""), alone("first", ""), alone("second", "needs \"first\";")].concat());
    let ran = project.apply(&["-j1"]).exits(0);
    assert!(project.read("log").starts_with("first\n"));
    assert_eq!(ran.statuses(), ["short pass", "first pass", "second pass"]);
}

fn matrix() -> Project {
    Project::new().echo().plan(&format!(
        r#"task "build" {{ run "true"; }}
        sandbox "x" {{ {ECHO}; matrix {{ axis "mood" "good" "bad"; }}; env MOOD="${{mood}}"; needs "build"; }}
        suite "first" {{ sandbox "x"; {} {} }}
        suite "second" {{ sandbox "x"; needs "first"; {} }}
        gate "good" {{ needs "second"; where mood="good"; }}
        gate "all" {{ needs "first"; }}
        task "ship" {{ needs "all"; run "touch" "shipped"; }}"#,
        probe("by-mood", "hi"),
        probe("always", "good"),
        probe("later", "good"),
    ))
}

#[test]
fn needs_hold_cell_by_cell() {
    let expected = [
        "build pass",
        "first[mood=good] pass",
        "first[mood=bad] fail",
        "second[mood=good] pass",
        "second[mood=bad] skipped",
        "good pass",
        "all fail",
        "ship skipped",
    ];
    assert_eq!(matrix().apply(&[]).exits(1).statuses(), expected);
}

#[test]
fn a_filtered_run_judges_what_it_has_and_ships_nothing() {
    let project = matrix();
    let good = project.apply(&["--where", "mood=good"]).exits(0);
    assert_eq!(good.ran(), ["build", "first[mood=good]", "second[mood=good]"]);
    assert_eq!((&good.node("all")["status"], &good.node("ship")["skipped"]), (&"pass".into(), &"filtered".into()));
    assert_eq!(project.apply(&["--where", "mood=bad"]).exits(1).node("good")["status"], "skipped");

    let one = project.apply(&["--probe", "always"]).exits(0);
    assert_eq!(one.node("first[mood=bad]")["findings"].as_array().unwrap().len(), 1);
    assert!(!project.path("shipped").exists());
    // The part must not answer for the whole.
    project.apply(&["first[mood=bad]"]).exits(1);
}

#[test]
fn targets_bring_their_needs_and_a_filter_that_matches_nothing_is_refused() {
    let project = matrix();
    let ran = project.apply(&["gauntlet.kdl", "good"]).exits(0);
    assert_eq!(ran.statuses(), ["build pass", "first[mood=good] pass", "second[mood=good] pass", "good pass"]);
    project.apply(&["frist"]).exits(2).stderr_has("did you mean `first`?");
    project.apply(&["--where", "mood=god"]).exits(2).stderr_has("did you mean `mood=good`?");
    project.apply(&["--probe", "alway"]).exits(2).stderr_has("did you mean `always`?");
    project.apply(&["--shard", "3/2"]).exits(2).stderr_has("write K/N");
}

#[test]
fn an_interrupted_run_exits_130_keeps_what_finished_and_leaves_nothing_running() {
    let mark = format!("600.{}", std::process::id());
    let project = Project::new().echo().plan(&format!(
        "sandbox \"x\" {{ {ECHO}; }}\nsuite \"s\" {{ sandbox \"x\"; {} }}\n{}{}",
        probe("p", "good"),
        shell("slow", &format!("[ -e begun ] || {{ touch begun; sleep {mark}; }}"), "needs \"s\";"),
        shell("last", "true", "needs \"slow\";"),
    ));
    let child = project.spawn(&["plan", "apply", "-o", "json"]);
    eventually("the task begins", || project.path("begun").exists());
    send(&child, Signal::INT);
    let ran = Ran::from(child.wait_with_output().unwrap()).exits(130);
    assert_eq!(ran.statuses(), ["s pass", "slow skipped", "last skipped"]);
    assert_eq!(ran.json()["verdict"], "error");
    eventually("the task ends", || processes_with(&mark) == 0);
    assert_eq!(project.apply(&[]).exits(0).ran(), ["slow", "last"]);
}

#[test]
fn reports_that_cannot_be_written_are_never_a_quiet_pass() {
    let project = Project::new().plan(&shell("t", "touch ran", "")).file("taken", "").file("out/report.json/x", "");
    project.apply(&["--out", "taken"]).exits(2).stderr_has("cannot write to `taken`");
    assert!(!project.path("ran").exists());
    project.apply(&["--out", "out"]).exits(3).stderr_has("cannot write to `out`").stdout_has("\"verdict\"");
}
