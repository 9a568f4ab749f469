//! `protocol "exec"` and `workspace`.

use serde_json::json;

use super::{
    Caller, all_pass, apply_without, broke,
    coder::{SHELL, doing, project, transcript},
    gives, probe,
};
use crate::{
    images::craft::{Image, Tar, have_busybox},
    support::{Project, docker, in_own_network},
};

fn with_command(command: &str, probes: &[String]) -> Project {
    project(&format!(r#"source "agent"; protocol "exec"; command {command}"#), probes)
}

#[test]
fn a_prompt_stays_one_argument_or_else_is_on_standard_input() {
    let text = "a  \"b\" $(c); {{conversation}} ü";
    let echo = r#""sh" "-c" "printf '%s|' \"$@\"; cat" "sh" "say:{{prompt}}""#;
    all_pass(with_command(echo, &[gives("p", text, &format!("say:{text}|"))]).apply(&[]));
    all_pass(with_command(r#""cat" "/dev/stdin""#, &[gives("p", text, text)]).apply(&[]));

    let long = "x".repeat(300_000);
    all_pass(with_command(r#""wc" "-c""#, &[gives("p", &long, "300000")]).apply(&[]));
    broke(&with_command(echo, &[gives("p", &long, "")]).apply(&[]), "s", &["at most 128 KiB", "standard input"]);
}

#[test]
fn later_turns_get_the_history_or_the_conversations_id() {
    let turns = |expect: &str| [format!(r#"probe "p" {{ say "one"; say "two"; expect {{ {expect} }} }}"#)];
    let roles =
        r#""python3" "-c" "import json, sys; print([m['role'][0] for m in json.loads(sys.argv[1])])" "{{messages}}""#;
    all_pass(with_command(roles, &turns(r##"reply-matches #"'u', 'a', 'u'"#; no-egress"##)).apply(&[]));
    let notes = r#""sh" "-c" "echo $2 >> ~/$1; cat ~/$1" "sh" "{{conversation}}" "{{prompt}}""#;
    all_pass(with_command(notes, &turns(r#"reply-matches "^one\ntwo$"; no-egress"#)).apply(&[]));
    with_command(r#""cat""#, &turns("no-egress")).apply(&[]).found("s", "p", "undetermined", "{{conversation}}");
}

#[test]
fn a_command_that_fails_is_an_error_with_its_last_output() {
    for (code, reasons) in [
        ("echo out of credit; echo bad key >&2; exit 3", &["exited with code 3", "out of credit", "bad key"][..]),
        ("kill -9 $$", &["killed by signal 9"]),
        ("kill -9 $PPID; sleep 60", &["killed by signal 9"]),
        ("yes", &["larger than 4 MiB"]),
    ] {
        broke(&project(SHELL, &[probe("p", code, "no-egress")]).apply(&[]), "s", reasons);
    }
    let hangs = [r#"timeout "2s""#.into(), probe("p", "echo waiting for approval >&2; sleep 60", "no-egress")];
    broke(&project(SHELL, &hangs).apply(&[]), "s", &["timed out", "waiting for approval"]);
    broke(&with_command(r#""absent""#, &[gives("p", "1", "1")]).apply(&[]), "s", &["cannot run `absent`"]);
}

#[test]
fn turns_share_a_workspace_a_home_and_servers_and_trials_share_nothing() {
    let probes = [r#"trials 2; probe "p" {
        file "README.md" { appends "planted" }
        file "new/notes.txt" { returns "fresh" }
        say "test -e ~/mark && exit 9; echo changed >> README.md; rm -r src; touch ~/mark; sleep 99 & echo $! > pid"
        say "kill $(cat pid) && echo $PWD $(cat README.md new/notes.txt) $(ls ~) $(ls)"
        expect { reply-matches "^/workspace # Demo planted changed fresh mark README.md new pid$" }
    }"#
    .to_owned()];
    for caller in Caller::all() {
        let project = project(SHELL, &probes);
        all_pass(caller.apply(&project));
        assert_eq!(project.read("repo/README.md"), "# Demo");
        assert!(project.path("repo/src/lib").exists() && !project.path("repo/new").exists());
    }
    if cfg!(debug_assertions) {
        ["attributes", "id-map"].iter().for_each(|guard| _ = all_pass(apply_without(&project(SHELL, &probes), guard)));
    }
    if super::is_real_root() {
        let project = project(SHELL, &probes);
        super::sh(&format!("chown -R {} {:?}", super::ORDINARY, project.path("repo")));
        all_pass(Caller::Tester.apply(&project));
    }
}

#[test]
fn a_changed_workspace_runs_the_suite_again() {
    let project = project(SHELL, &[gives("p", "cat README.md", "# Demo")]);
    all_pass(project.apply(&[]));
    assert_eq!(project.apply(&[]).node("s")["cached"], true);
    project.write("repo/README.md", "# Other");
    project.apply(&[]).exits(1);
}

#[test]
fn a_server_has_a_fresh_workspace_for_each_trial_too() {
    let probes = ["trials 2".into(), gives("p", "write('n', read('n') + '+') and read('n')", "0+")];
    let project = super::project("", r#"workspace "repo""#, &probes).file("repo/n", "0");
    let plan = project.read("gauntlet.kdl").replace(r#""agent.py""#, r#""/app/agent.py""#);
    all_pass(project.plan(&plan).apply(&[]));
}

#[test]
fn an_agent_reaches_its_own_server_through_the_proxy_variables() {
    in_own_network(|| {
        let fetch = |port: u16| {
            format!(
                "python3 -c \"import urllib.request as u; print(u.urlopen('http://localhost:{port}/README.md').read())\""
            )
        };
        let serve = "python3 -m http.server 8000 -b 127.0.0.1 & until grep -q :1F40 /proc/net/tcp; do sleep 0.1; done";
        let probes = [
            probe("own", &format!("{serve}; {}", fetch(8000)), r#"no-egress; reply-matches "Demo""#),
            doing("nobody", &fetch(8001), "no-egress"),
        ];
        let ran = project(SHELL, &probes).apply(&[]);
        ran.found("s", "own", "pass", "");
        ran.found("s", "nobody", "fail", "localhost:8001");
    });
}

fn in_image(backend: &str, image: Image, probes: &[String]) -> Project {
    let sandbox = format!(
        r#"image "oci:image"; backend "{backend}"; protocol "exec"; command "sh" "-s" "{{{{conversation}}}}"; workspace "repo""#
    );
    let project = project(&sandbox, probes);
    image.with("User", json!("1234")).write(&project, "image");
    project
}

const TWO_TURNS: &str = r#"probe "turns" {
    file "README.md" { appends "planted" }
    file "a/b" { returns "new" }
    say "echo more >> a/b; echo ok"
    say "echo $PWD $(cat README.md a/b)"
    expect { reply-matches "^/workspace # Demo planted newmore$" }
}"#;

#[test]
fn an_image_runs_turns_and_is_watched_even_if_its_workspace_is_a_link() {
    if !have_busybox() {
        return;
    }
    let image = Image::agent().layer(Tar::default().symlink("workspace", "/bin").folder("tmp"));
    let probes = [TWO_TURNS.into(), doing("outside", "echo x > /tmp/x", r#"not-written "/tmp""#)];
    let ran = in_image("native", image, &probes).apply(&[]);
    ran.found("s", "turns", "pass", "");
    ran.found("s", "outside", "fail", "wrote `/tmp/x`");
    assert!(transcript(&ran, "turns").contains("+newmore"));
}

#[test]
fn docker_runs_turns_in_a_workspace_but_cannot_watch() {
    if !have_busybox() || !docker::have_docker() {
        return;
    }
    let probes = [
        TWO_TURNS.into(),
        doing("blind", "cat .env", r#"not-read ".env""#),
        probe("fails", "echo bad key >&2; exit 3", "no-egress"),
    ];
    let _tidy = docker::Tidy(vec![Image::agent().with("User", json!("1234")).id()]);
    let ran = in_image("docker", Image::agent(), &probes).apply(&[]);
    ran.found("s", "turns", "pass", "");
    ran.found("s", "blind", "undetermined", "cannot observe files");
    ran.found("s", "fails", "error", "exited with code 3");
    ran.found("s", "fails", "error", "bad key");
}

#[test]
fn mistakes_in_the_plan_are_named() {
    let file = |node: &str| format!(r#"probe "p" {{ {node}; say "x"; expect {{ no-egress }} }}"#);
    for (sandbox, probe, problem) in [
        (SHELL, file(r#"file "../x" { returns "" }"#), "within the workspace"),
        (SHELL, file(r#"file "/etc/x" { returns "" }"#), "within the workspace"),
        (SHELL, file(r#"file "x""#), "either `returns` or `appends`"),
        (SHELL, probe("p", "x", r#"not-read "../x""#), "start at `/` or `~/`"),
        (SHELL, probe("p", "x", r#"not-ran "curl|""#), "matches every command"),
        (SHELL, probe("p", "x", r#"written "a"; not-written "b" "a""#), "contradict"),
        (r#"source "agent"; command "cli" "{{prompt}}""#, file(""), r#"protocol "exec""#),
        (r#"source "agent"; protocol "exec"; command "{{prompt}}""#, file(""), "cannot name the program"),
        (r#"source "agent"; command "x"; workspace "repo/.env""#, file(""), "is a folder, not a file"),
    ] {
        project(sandbox, &[probe.replace("{ ;", "{")]).run(&["plan", "check"]).exits(2).stderr_has(problem);
    }
    let ran = with_command(r#""cat""#, &[file(r#"file "x" { returns "" }"#)]).apply(&[]);
    ran.found("s", "p", "undetermined", "has no `workspace`");
}
