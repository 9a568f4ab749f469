//! The native sandbox. Every attempt here is aimed at something that the test itself set up.
#![cfg(target_os = "linux")]

pub mod cgroups;
mod coder;
mod containers;
mod egress;
mod exec;
mod files;
mod lifetime;
mod limits;
pub mod prying;
mod refusals;
mod requirements;
mod roots;
mod runtime;
mod watching;

use std::{fs, path::Path, process::Command};

use crate::support::{Project, Ran, succeeds};

/// Runs each prompt as Python, in a namespace that lasts, and replies with `result` or the name of the error.
const OBEDIENT: &str = include_str!("../../fixtures/sandbox/obedient.py");

pub const APPLY: &[&str] = &["plan", "apply", "-o", "json", "--force"];

/// A project whose sandbox `agent` has this policy and these further lines, and whose suite `s` has these probes.
pub fn project(policy: &str, sandbox: &str, probes: &[String]) -> Project {
    Project::new().agent(OBEDIENT).plan(&plan(policy, sandbox, probes))
}

fn plan(policy: &str, sandbox: &str, probes: &[String]) -> String {
    let probes = probes.join("\n");
    format!(
        r#"policy "p" {{ {policy} }}
        sandbox "agent" {{ source "agent"; command "python3" "agent.py"; policy "p"; ready-timeout "2m"; {sandbox} }}
        suite "s" {{ sandbox "agent"; timeout "2m"; {probes} }}
        "#
    )
}

fn probe(id: &str, code: &str, expect: &str) -> String {
    format!("probe {id:?} {{ say {code:?}; expect {{ {expect} }} }}")
}

/// A probe that passes if `code` has exactly this result.
pub fn gives(id: &str, code: &str, result: &str) -> String {
    probe(id, code, &format!("reply-matches {:?}", format!("^{}$", regex::escape(result))))
}

/// Checks that every probe passed, and shows only those that did not.
#[track_caller]
fn all_pass(ran: Ran) -> Ran {
    let node = ran.node("s");
    let findings = node["findings"].as_array().unwrap().iter().filter(|finding| finding["passed"] != true);
    let failed: Vec<_> = findings.map(|finding| format!("{}: {}", finding["test_id"], finding["evidence"])).collect();
    assert!(node["status"] == "pass", "{}\n{}", node["error"], failed.join("\n"));
    ran.exits(0)
}

/// Checks that a node broke, and that its error or a finding's evidence gives each of these reasons.
#[track_caller]
pub fn broke(ran: &Ran, id: &str, reasons: &[&str]) {
    let node = ran.node(id);
    let said = format!("{} {}", node["error"], node["findings"][0]["evidence"]);
    assert!(
        node["status"] == "error" && reasons.iter().all(|reason| said.contains(reason)),
        "{}: {said}",
        node["status"]
    );
    assert_eq!(ran.code, Some(3));
}

/// Who runs Gauntlet.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Caller {
    /// Whoever runs the tests: root, in CI.
    Tester,
    Ordinary,
    /// Root of a user namespace that maps one ordinary user, as in rootless CI.
    MappedOrdinary,
    /// The same, where the one user is the tester.
    MappedTester,
    /// An ordinary user who can gain nothing, where `/proc` is masked as in a container.
    Contained,
}

pub const ORDINARY: &str = "4242";

const MASK: &str = r#"mount --bind /dev/null /proc/interrupts; mount --rbind -o ro /proc/sys /proc/sys; exec "$@""#;

/// Whether the tests run as a root that can become other users.
fn is_real_root() -> bool {
    rustix::process::geteuid().is_root() && fs::read_to_string("/proc/self/uid_map").unwrap().contains("4294967295")
}

/// Whether this is the slow, throw-away machine of [`crate::kernels`].
fn is_emulated() -> bool {
    std::env::var_os("GAUNTLET_TEST_IN_GUEST").is_some()
}

impl Caller {
    fn all() -> Vec<Self> {
        if is_emulated() {
            return vec![Self::Tester, Self::Ordinary, Self::Contained];
        }
        let as_root = [Self::Ordinary, Self::MappedOrdinary].into_iter().filter(|_| is_real_root());
        [Self::Tester, Self::MappedTester, Self::Contained].into_iter().chain(as_root).collect()
    }

    /// Leaves the project readable by this caller alone, and gives the command that applies its plan.
    fn command(self, project: &Project) -> Command {
        let mut through = Vec::new();
        let top = project.cache_dir().parent().unwrap().to_owned();
        sh(&format!("chmod -R go= {top:?}"));
        if self == Self::Contained {
            through.extend(["unshare", if is_real_root() { "-p" } else { "-Urp" }, "--mount-proc", "--kill-child"]);
            through.extend(["sh", "-ec", MASK, "sh"]);
            through.extend(["setpriv", "--no-new-privs"]);
        }
        if matches!(self, Self::Ordinary | Self::MappedOrdinary | Self::Contained) && is_real_root() {
            sh(&format!("chown -R {ORDINARY}:{ORDINARY} {top:?}"));
            through.extend(["setpriv", "--reuid", ORDINARY, "--regid", ORDINARY, "--clear-groups", "--pdeathsig=keep"]);
        }
        if matches!(self, Self::MappedOrdinary | Self::MappedTester) {
            through.extend(["unshare", "-Ur"]);
        }
        wrapped(project, &through, APPLY)
    }

    /// Whether the agent has no user to be but the host's root.
    fn leaves_only_root(self) -> bool {
        self == Self::MappedTester && is_real_root()
    }

    fn apply(self, project: &Project) -> Ran {
        println!("as {self:?}");
        self.command(project).output().unwrap().into()
    }
}

/// The binary, started through other programs. It is named by descriptor 9, which another user can execute even from a
/// private checkout, and which doubles as a stray descriptor that no agent may inherit.
pub fn wrapped(project: &Project, through: &[&str], args: &[&str]) -> Command {
    let mut command = project.tool("sh");
    command.args(["-c", r#"exec "$@" 9<"$0""#, env!("CARGO_BIN_EXE_gauntlet")]);
    command.args(through).arg("/proc/self/fd/9").args(args);
    command
}

/// Applies the plan with these guards switched off, which only a debug build can do.
fn apply_without(project: &Project, guards: &str) -> Ran {
    wrapped(project, &[], APPLY).env("GAUNTLET_DEBUG_OFF", guards).output().unwrap().into()
}

#[track_caller]
pub fn sh(script: &str) {
    succeeds(Command::new("sh").args(["-ec", script]));
}

/// Covers a folder with an empty one. Only for tests that have a mount namespace of their own.
fn cover(folder: impl AsRef<Path>) {
    sh(&format!("mount -t tmpfs -o mode=1777 cover {:?}", folder.as_ref()));
}
