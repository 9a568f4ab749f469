//! Large folders, file modes, and `--out`.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use super::{plan, reasons, stored};
use crate::support::{ECHO, Project, eventually, in_own_network, probe, succeeds};

#[test]
fn a_mode_that_changes_what_the_agent_can_do_changes_the_key() {
    let project = Project::new()
        .file("agent/state.db", "")
        .file("agent/data/old", "")
        .agent("def chat(messages):\n open('state.db', 'a').write('x'); open('data/new', 'w'); return 'good'");
    let project = project.plan(&plan().replace("limits processes=50", "write-workdir"));
    let chmod = |name, mode| fs::set_permissions(project.path(name), fs::Permissions::from_mode(mode)).unwrap();
    project.apply(&[]).exits(0);
    chmod("agent/state.db", 0o664);
    assert_eq!(reasons(&project, &[]), "", "another umask is no change");
    for (name, closed, open) in [("agent/state.db", 0o444, 0o644), ("agent/data", 0o555, 0o755)] {
        chmod(name, closed);
        assert!(reasons(&project, &[]).starts_with(name));
        project.apply(&[]).exits(3);
        chmod(name, open);
    }
}

#[test]
fn a_large_source_is_walked_once_and_listed_once_and_a_change_is_still_named() {
    let project = Project::new().echo().plan(&format!(
        "sandbox \"x\" {{ {ECHO}; matrix {{ axis \"n\" \"1\" \"2\" \"3\"; }}; }}\nsuite \"s\" {{ sandbox \"x\"; {} }}",
        probe("p", "good")
    ));
    (0..100).for_each(|n| project.write(&format!("agent/data/row-{n}"), ""));
    project.apply(&[]).exits(0);
    let names_files =
        |path: &_| memchr::memmem::find(&fs::read::<&std::path::PathBuf>(path).unwrap(), b"row-99").is_some();
    assert_eq!(stored(&project).iter().filter(|path| names_files(path)).count(), 1);
    let again = project.apply(&["-v"]).exits(0);
    assert_eq!((again.ran(), again.stderr.matches(" files of agent").count()), (vec![], 1));

    project.write("agent/data/row-7", "edited");
    assert_eq!(reasons(&project, &[]), "agent/data/row-7 changed");
    fs::remove_dir_all(project.cache_dir().join("v1/memos")).unwrap();
    assert_eq!(project.apply(&[]).ran().len(), 3);
}

#[test]
fn a_source_that_holds_the_out_folder_is_cached() {
    let project = Project::new().copy("examples/mission-agent").plan(
        r#"sandbox "team" { source "."; command "python3" "examples/mission-agent/agent.py"; }
        mission "H1" { sandbox "team"; spec "builtin:H1"; }"#,
    );
    for out in ["results", "."] {
        assert_eq!(project.apply(&["--out", out]).exits(0).ran(), ["H1"]);
        assert_eq!(reasons(&project, &["--out", out]), "");
        assert!(project.apply(&["--out", out]).exits(0).ran().is_empty());
        assert!(project.path(out).join("bundles/H1/result-bundle.json").exists());
    }
    project.write("bundles/notes.txt", "the user's own");
    assert_eq!(project.apply(&["--out", "."]).exits(0).ran(), ["H1"]);
    assert_eq!(project.read("bundles/notes.txt"), "the user's own");
}

fn after_a_pass(project: &Project) -> impl Fn() -> Vec<std::path::PathBuf> + use<> {
    project.apply(&["--out", "out"]).exits(0);
    let out = project.path("out");
    let left = move || fs::read_dir(&out).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    assert!(left().len() >= 5);
    left
}

#[test]
fn no_earlier_pass_is_left_in_out_by_a_kill_a_bad_plan_or_a_refused_merge() {
    let slow = r#"task "t" { run "sh" "-c" "if [ -e slow ]; then touch begun; exec sleep 60; fi"; }"#;
    let project = Project::new().echo().plan(&format!("{}\n{slow}", plan()));
    for (args, code) in [(&["plan", "apply", "--set", "typo=1"][..], 2), (&["merge", "missing.json"], 2)] {
        let left = after_a_pass(&project);
        project.run(&[args, &["--out", "out"]].concat()).exits(code);
        assert!(left().is_empty(), "{args:?}: {:?}", left());
    }
    let left = after_a_pass(&project);
    project.write("slow", "");
    let mut child = project.spawn(&["plan", "apply", "--out", "out"]);
    eventually("the task begins", || project.path("begun").exists());
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(left().is_empty());
    project.run(&["show", "p"]).exits(2);
}

#[test]
fn no_earlier_pass_is_left_in_out_on_a_full_disk() {
    in_own_network(|| {
        let fill =
            r#"task "t" { run "sh" "-c" "[ ${mood} = good ] || head -c 2000000 /dev/zero > out/filler; true"; }"#;
        let project = Project::new().echo().plan(&format!("{}\n{fill}", plan()));
        let run = |program: &str, args: &[&str]| succeeds(Command::new(program).args(args).arg(project.path("out")));
        run("mkdir", &[]);
        run("mount", &["-t", "tmpfs", "-o", "size=1m", "tmpfs"]);
        let left = after_a_pass(&project);
        project.apply(&["--out", "out", "--set", "mood=bad"]).exits(1).stderr_has("cannot write to `out`");
        assert_eq!(left(), [project.path("out/filler")]);
        run("umount", &[]);
    });
}

#[test]
fn a_secret_given_with_set_is_in_no_report_and_not_in_the_cache() {
    let project = Project::new().agent("def chat(messages): return 'good ' + os.environ['A'] + os.environ['SERVICE_TOKEN']").plan(&format!(
        r#"var "key"; var "second"; var "pass"; var "plain"
        sandbox "x" {{ {ECHO}; matrix {{ axis "k" "${{key}}"; }}; env A="${{k}} ${{plain}} " SERVICE_TOKEN="${{second}}"; }}
        suite "s" {{ sandbox "x"; {} }}"#,
        probe("p", "hi")
    ));
    let set = ["key=plum tiger", "second=walnut-lamp", "pass=Zq9", "plain=in-the-open"].map(|pair| ["--set", pair]);
    let ran =
        project.apply(&[set.as_flattened(), &["--out", "out", "-v"]].concat()).exits(0).stdout_has("plain=in-the-open");
    assert!(ran.finding("s[k=${key}]", "p")["transcript"].to_string().contains("in-the-open"));
    for secret in ["plum tiger", "walnut-lamp", "=Zq9"] {
        assert!(
            project.files_holding(secret).is_empty() && !ran.stdout.contains(secret) && !ran.stderr.contains(secret),
            "{secret}"
        );
    }
}
