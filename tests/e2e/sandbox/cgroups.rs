//! Limits that the kernel holds. Each greedy agent is bounded, so that it would do no harm if its limit failed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rustix::process::{Pid, Signal};
use serde_json::json;

use super::{
    Caller, all_pass, broke, gives, is_real_root,
    lifetime::{descendants, is_running, marker, stubborn},
    project,
};
use crate::support::{
    Project, Running, command_line,
    docker::{BASE, have_base},
    eventually, have,
};

pub const SMALL: &str = r#"limits memory="32MiB" disk="1MiB""#;

/// Keeps 128 MiB in shared pages that it has unmapped, where no sample of its processes finds them.
pub const HIDER: &str = "held = mmap.mmap(-1, 128 << 20)
for at in range(0, 128 << 20, 1 << 20):
    held[at:at + (1 << 20)] = bytes(1 << 20); held.madvise(mmap.MADV_DONTNEED)
'hidden'";

/// Uses half a second of processor time, and says whether that took as long as it must with a quarter of a processor.
const SPINNER: &str = "began, spent = time.monotonic(), time.process_time()
while time.process_time() - spent < 0.5: pass
time.monotonic() - began > 1.6";

pub fn have_cgroups() -> bool {
    let said = Project::new().run(&["doctor", "native"]).stdout;
    have("a cgroup that root may divide", is_real_root() && said.contains("memory-limit (held)"))
}

/// The cgroups that Gauntlet has made for a process.
fn cgroups_of(process: u32) -> Vec<PathBuf> {
    let memberships = fs::read_to_string(format!("/proc/{process}/cgroup")).unwrap_or_default();
    let folder = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        path.contains("gauntlet-sandbox-").then(|| Path::new("/sys/fs/cgroup").join(controllers).join(path))
    };
    memberships.lines().filter_map(folder).collect()
}

#[test]
fn memory_that_a_sample_misses_is_held() {
    if !have_cgroups() {
        return;
    }
    let hider = project(SMALL, "", &[gives("hide", HIDER, "hidden")]);
    let ran = hider.apply(&[]);
    broke(&ran, "s", &["used more than its 32.0 MiB of memory"]);
    assert_eq!(ran.node("s")["sandbox"]["limits"], json!({"memory": "held", "processes": "held", "disk": "held"}));

    let hider = hider.env("GAUNTLET_CGROUP", "off");
    assert_eq!(all_pass(hider.apply(&[])).node("s")["sandbox"]["limits"]["memory"], "sampled");
    hider.run(&["plan", "apply"]).exits(0).stdout_has("memory-limit (sampled)");
}

#[test]
fn a_pass_under_a_sampled_limit_does_not_stand_for_a_held_one() {
    if have_cgroups() {
        let hider = project(SMALL, "", &[gives("hide", HIDER, "hidden")]);
        assert!(hider.command(&["plan", "apply"]).env("GAUNTLET_CGROUP", "off").output().unwrap().status.success());
        broke(&hider.apply(&[]), "s", &["of memory"]);
    }
}

#[test]
fn what_is_written_does_not_count_as_memory() {
    let code = "[write(f'/tmp/{n}', 'x' * (1 << 20)) for n in range(120)][-1]";
    all_pass(project(r#"limits memory="32MiB" disk="128MiB""#, "", &[gives("write", code, "written")]).apply(&[]));
}

#[test]
fn cpus_are_held() {
    if have_cgroups() {
        let ran = all_pass(project("limits cpus=0.25", "", &[gives("spin", SPINNER, "True")]).apply(&[]));
        let sandbox = &ran.node("s")["sandbox"];
        assert!(sandbox["limits"]["cpus"] == "held" && sandbox["enforced"].to_string().contains("cpu-limit"));
    }
}

#[test]
fn cpus_that_cannot_be_held_are_refused() {
    let limited = |cpus: &str| project(&format!("limits cpus={cpus}"), "", &[gives("p", "1", "1")]);
    let reasons = ["cannot hold `limits cpus=`", "GAUNTLET_CGROUP is `off`", "systemd-run"];
    broke(&limited("2").env("GAUNTLET_CGROUP", "off").apply(&[]), "s", &reasons);
    if is_real_root() {
        broke(&Caller::Ordinary.apply(&limited("2")), "s", &["may not make a cgroup"]);
    }
    for cpus in ["0", "0.001", "1e9"] {
        limited(cpus).run(&["plan", "check"]).exits(2).stderr_has("from 0.01 to 4096");
    }
    let misnamed = project("", "", &[gives("p", "1", "1")]).env("GAUNTLET_CGROUP", "/tmp");
    broke(&misnamed.apply(&[]), "s", &["GAUNTLET_CGROUP names /tmp"]);
}

#[test]
fn docker_holds_cpus_too() {
    if !have_base() {
        return;
    }
    let project = project("limits cpus=0.25", "", &[gives("spin", SPINNER, "True")]);
    let in_docker = format!(r#"image "docker-daemon:{BASE}"; backend "docker"; workspace "agent""#);
    let plan = project.read("gauntlet.kdl").replace(r#"source "agent""#, &in_docker);
    let ran = all_pass(project.plan(&plan).apply(&[]));
    assert_eq!(ran.node("s")["sandbox"]["limits"], json!({"memory": "held", "processes": "held", "cpus": "held"}));
}

#[test]
fn no_cgroup_outlasts_a_kill() {
    if !have_cgroups() {
        return;
    }
    for wardens_too in [false, true] {
        let marker = marker();
        let project = stubborn(&marker, "");
        let gauntlet = Running::quietly(&mut Caller::Tester.command(&project));
        eventually("the daemon starts", || is_running(&marker));
        let family = descendants(gauntlet.0.id());
        let cgroups: Vec<_> = family.iter().flat_map(|process| cgroups_of(*process)).collect();
        // Another run leaves a cgroup that is in use alone.
        project.run(&["doctor", "native"]).exits(0);
        assert!(!cgroups.is_empty() && cgroups.iter().all(|folder| folder.exists()), "{cgroups:?}");

        for helper in family.iter().filter(|it| wardens_too && command_line(**it).starts_with("gauntlet-sandbox")) {
            let _ = rustix::process::kill_process(Pid::from_raw(*helper as i32).unwrap(), Signal::KILL);
        }
        drop(gauntlet);
        eventually("its cgroups are removed", || {
            if wardens_too {
                project.run(&["doctor", "native"]).exits(0);
            }
            !cgroups.iter().any(|folder| folder.exists())
        });
    }
}
