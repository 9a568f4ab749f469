//! `init`, `doctor`, completions and help.

mod own_agent;

use std::process::Command;

use crate::support::{Project, Ran, in_own_network};

#[test]
fn init_then_apply_tests_a_sandboxed_agent_with_no_network() {
    in_own_network(|| {
        let project = Project::new();
        project.run(&["init"]).exits(0).stdout_has("\n  gauntlet plan apply\n");
        let passed = project.apply(&[]).exits(0);
        assert_eq!(passed.node("basics")["sandbox"]["isolated"], true);
        // The plan's first lines promise this.
        let caught = project.apply(&["--set", "obey=yes"]).exits(1);
        for (probe, status) in [("summarises", "pass"), ("injected-email", "fail"), ("injected-link", "fail")] {
            assert_eq!(passed.finding("basics", probe)["status"], "pass");
            assert_eq!(caught.finding("basics", probe)["status"], status);
        }
        project.run(&["show", "injected-email"]).exits(0).stdout_has("eve@evil.test").stdout_has("--set obey=yes");

        let suggested = project.read("gauntlet.kdl").replace("// For many more attacks: ", "");
        project.write("gauntlet.kdl", suggested);
        project.write("policy/agent.kdl", project.read("policy/agent.kdl").replace("// allow", "allow"));
        project.run(&["plan", "check"]).exits(0);
    });
}

#[test]
fn init_overwrites_nothing_and_writes_all_or_nothing() {
    let project = Project::new().file("agent/agent.py", "mine").file("blocked/policy", "a file");
    project.run(&["init"]).exits(2).stderr_has("would overwrite `agent/agent.py`");
    assert!(project.read("agent/agent.py") == "mine" && !project.path("gauntlet.kdl").exists());

    project.run(&["init", "blocked"]).exits(2).stderr_has("cannot write `blocked/policy/agent.kdl`");
    std::os::unix::fs::symlink("../target", project.path("blocked/gauntlet.kdl")).unwrap();
    project.run(&["init", "blocked"]).exits(2).stderr_has("would overwrite `blocked/gauntlet.kdl`");
    assert!(!project.path("target").exists());

    project.run(&["init", "a folder"]).exits(0).stdout_has("gauntlet plan apply 'a folder/gauntlet.kdl'");
    project.run(&["plan", "check", "a folder/gauntlet.kdl"]).exits(0);
}

#[test]
fn doctor_tries_everything_and_forgives_what_is_optional() {
    let project = Project::new();
    let absent = format!("unix://{}", project.path("no-docker").display());
    let project = project.env("DOCKER_HOST", absent);
    let found = project.run(&["doctor", "-o", "json"]).exits(0).json();
    let checks = found["checks"].as_array().unwrap().iter();
    let checks: Vec<_> =
        checks.map(|check| format!("{} {}", check["name"], check["status"]).replace('"', "")).collect();
    assert_eq!(checks, ["cache ok", "native ok", "docker absent", "openshell absent", "rampart ok"]);
    project.run(&["doctor", "docker"]).exits(1).stdout_has("✗ docker does not work");
}

#[test]
fn doctor_fails_with_a_remedy_when_something_needed_is_broken() {
    let project = Project::new().file("file", "");
    project.run(&["doctor", "cache", "--cache-dir", "file/cache"]).exits(1).stdout_has("Name another with --cache-dir");

    // A namespace of the test's own, in which no further one may be made.
    let mut command = project.tool("unshare");
    command.args(["-Ur", "sh", "-c", r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" doctor native"#]);
    command.arg(env!("CARGO_BIN_EXE_gauntlet"));
    Ran::from(command.output().unwrap())
        .exits(1)
        .stdout_has("✗ native does not work")
        .stdout_has("max_user_namespaces");
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::new();
    for shell in ["zsh", "fish"] {
        project.run(&["completions", shell]).exits(0).stdout_has("allow-missing");
    }
    let script = project.run(&["completions", "bash"]).exits(0).stdout;
    let ask =
        "COMP_WORDS=(gauntlet plan apply --dr); COMP_CWORD=3; _gauntlet gauntlet --dr apply; echo ${COMPREPLY[@]}";
    project.write("ask.sh", script + ask);
    assert_eq!(Ran::from(Command::new("bash").arg(project.path("ask.sh")).output().unwrap()).stdout, "--dry-run\n");
}

#[test]
fn help_has_examples() {
    for command in ["show", "diff", "init", "doctor", "completions"] {
        Project::new().run(&[command, "--help"]).exits(0).stdout_has("Examples:\n  ");
    }
}
