//! Where a protection cannot be had, the agent never starts, and the error has the cause and the remedy.

use serde_json::json;

use super::{APPLY, all_pass, broke, gives, project, wrapped};
use crate::support::{Project, Ran};

fn plain(policy: &str) -> Project {
    project(policy, "", &[gives("p", "1", "1")])
}

/// Applies the plan in new user and mount namespaces, after a script has spoilt them.
fn after(script: &str, project: &Project) -> Ran {
    let script = format!(r#"{script} && exec "$@""#);
    wrapped(project, &["unshare", "-Urm", "sh", "-c", &script, "sh"], APPLY).output().unwrap().into()
}

/// Applies the plan on what looks like a kernel without this system call.
fn lacking(x86_64: u32, aarch64: u32, project: &Project) -> Ran {
    let number = if cfg!(target_arch = "aarch64") { aarch64 } else { x86_64 }.to_string();
    let script = include_str!("../../fixtures/sandbox/lacking.py");
    wrapped(project, &["/usr/bin/python3", "-c", script, &number], APPLY).output().unwrap().into()
}

#[test]
fn no_user_namespaces() {
    let ran = after("echo 0 > /proc/sys/user/max_user_namespaces", &plain(""));
    broke(&ran, "s", &["cannot create its namespaces", "sysctl user.max_user_namespaces="]);
}

#[test]
fn mounts_forbidden_by_a_filter() {
    broke(&lacking(165, 40, &plain("")), "s", &["cannot make its mounts private", "seccomp=unconfined"]);
}

#[test]
fn no_seccomp() {
    broke(&lacking(317, 277, &plain("")), "s", &["cannot install its seccomp filter", "CONFIG_SECCOMP_FILTER"]);
}

#[test]
fn no_landlock_is_an_error_unless_the_policy_asks_for_best_effort() {
    broke(&lacking(444, 444, &plain("")), "s", &["offers no Landlock", "`lsm=` boot option"]);

    let sandbox = &all_pass(lacking(444, 444, &plain(r#"landlock "best_effort""#))).node("s")["sandbox"];
    assert!(sandbox["isolated"] == false && !sandbox["enforced"].as_array().unwrap().contains(&json!("landlock")));
    assert!(sandbox["notes"].to_string().contains("Landlock is not in force"));
}

#[test]
fn a_port_that_gauntlet_would_not_ask_is_a_mistake_in_the_plan() {
    let check = |lines: &str| {
        let sandbox = format!(r#"sandbox "a" {{ image "agent"; env PORT=9000; {lines} }}"#);
        let suite = r#"suite "s" { sandbox "a"; probe "p" { say "Hi"; expect { no-egress; }; }; }"#;
        Project::new().plan(&format!("{sandbox}\n{suite}")).run(&["plan", "check"])
    };
    check("").exits(2).stderr_has("write `port 9000` instead");
    check("port 9000").exits(0);
}

#[test]
fn a_rule_that_only_openshell_can_enforce_is_refused_by_name() {
    let policy = "version: 1\nnetwork_policies:\n  db:\n    endpoints:\n      - {host: db.example.test, port: 5432, protocol: sql}\n";
    let project = plain("").file("policy.yaml", policy);
    let plan = project.read("gauntlet.kdl").replace(r#"policy "p" {  }"#, r#"policy "p" file="policy.yaml""#);
    project.plan(&plan).apply(&[]).exits(2).stderr_has("cannot enforce").stderr_has("sql");
}
