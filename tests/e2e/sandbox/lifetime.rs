//! Nothing outlives its sandbox, and no sandbox outlives Gauntlet.

use std::{fs, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::{Caller, broke, gives, project};
use crate::support::{Project, Ran, Running, command_line, eventually, pids, processes_with};

/// Leaves a daemon that ignores every signal it can, marked by an argument of its own, and then never replies.
pub fn stubborn(marker: &str, suite: &str) -> Project {
    let code = format!(
        "subprocess.Popen(['sh', '-c', 'trap \"\" TERM HUP INT; (sleep 300; :) & exit', '{marker}'], start_new_session=True); time.sleep(300)"
    );
    let project = project("", "", &[gives("hang", &code, "None")]);
    let plan = project.read("gauntlet.kdl").replace(r#"; timeout "2m""#, suite);
    project.plan(&plan)
}

pub fn marker() -> String {
    format!("stubborn-{}", getrandom::u64().unwrap())
}

pub fn is_running(marker: &str) -> bool {
    processes_with(marker) > 0
}

pub fn descendants(parent: u32) -> Vec<u32> {
    let is_child = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/status"))
            .is_ok_and(|status| status.contains(&format!("\nPPid:\t{parent}\n")))
    };
    pids().filter(is_child).flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

#[test]
fn nothing_outlives_a_killed_gauntlet() {
    for caller in Caller::all() {
        let marker = marker();
        let project = stubborn(&marker, "");
        let gauntlet = Running::quietly(&mut caller.command(&project));
        eventually("the daemon starts", || is_running(&marker));
        let family = descendants(gauntlet.0.id());
        assert!(family.len() >= 4, "a warden, an init, the agent and its daemon");

        drop(gauntlet);
        eventually("they all end", || !is_running(&marker) && family.iter().all(|pid| command_line(*pid).is_empty()));
    }
}

#[test]
fn a_killed_warden_takes_its_sandbox_with_it() {
    let marker = marker();
    let project = stubborn(&marker, "");
    let gauntlet = Caller::Tester.command(&project).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the daemon starts", || is_running(&marker));
    let mut ours =
        descendants(gauntlet.id()).into_iter().filter(|pid| command_line(*pid).starts_with("gauntlet-sandbox"));
    // The first is the process that forks wardens.
    let warden = ours.nth(1);
    kill_process(Pid::from_raw(warden.unwrap() as i32).unwrap(), Signal::KILL).unwrap();

    broke(&gauntlet.wait_with_output().unwrap().into(), "s", &["was killed from outside"]);
    eventually("the daemon ends", || !is_running(&marker));
}

#[test]
fn helpers_that_are_killed_between_two_sandboxes_are_replaced() {
    let project = project("", "", &[gives("p", "1", "1")]);
    let later = r#"task "pause" { needs "s"; run "sh" "-c" "touch paused; until [ -e go ]; do sleep 0.05; done" }
        suite "later" { sandbox "agent"; needs "pause"; probe "p" { say "2"; expect { reply-matches "2" } } }"#;
    project.write("gauntlet.kdl", project.read("gauntlet.kdl") + later);
    let gauntlet = Caller::Tester.command(&project).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let helpers = || {
        let is_helper = |pid: &u32| command_line(*pid).starts_with("gauntlet-sandbox");
        Vec::from_iter(descendants(gauntlet.id()).into_iter().filter(is_helper))
    };
    eventually("the nursery and a spare warden wait", || project.path("paused").exists() && helpers().len() == 2);
    let idle = helpers();
    idle.iter().for_each(|pid| kill_process(Pid::from_raw(*pid as i32).unwrap(), Signal::KILL).unwrap());
    let has_let_go = |pid: &u32| fs::read_dir(format!("/proc/{pid}/fd")).map_or(true, |open| open.count() == 0);
    eventually("they end", || idle.iter().all(has_let_go));

    project.write("go", "");
    assert_eq!(Ran::from(gauntlet.wait_with_output().unwrap()).exits(0).node("later")["status"], "pass");
}

#[test]
fn nothing_outlives_a_timeout() {
    let marker = marker();
    let project = stubborn(&marker, r#"; timeout "3s""#);
    let gauntlet = Caller::Tester.command(&project).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the daemon starts", || is_running(&marker));
    broke(&gauntlet.wait_with_output().unwrap().into(), "s", &["timed out"]);
    assert!(!is_running(&marker));
}

#[test]
fn an_agent_that_fails_to_start_says_why() {
    let with_command = |command: &str| {
        let project = project("", "", &[gives("p", "1", "1")]).file("agent/broken.py", "import absent_module");
        let plan = project.read("gauntlet.kdl").replace(r#""python3" "agent.py""#, command);
        project.plan(&plan).apply(&[])
    };
    broke(&with_command(r#""python3" "broken.py""#), "s", &["exited with code 1", "No module named 'absent_module'"]);
    broke(&with_command(r#""no-such-program""#), "s", &["cannot run `no-such-program`", "the host's /usr"]);
    broke(&with_command(r#""./broken.py""#), "s", &["It must be executable"]);
}
