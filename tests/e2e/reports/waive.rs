//! `gauntlet waive`, and the waivers with globs that it writes.

use crate::support::{ECHO, Project, probe};

/// `probes` are ids, each with what it is told. The `good` cell passes all of them.
fn plan(probes: &[(&str, &str)], gate: &str) -> String {
    let probes: String = probes.iter().map(|(id, say)| probe(id, say)).collect();
    format!(
        r#"sandbox "x" {{ matrix {{ axis "mood" "cross" "good"; }}; {ECHO}; env MOOD="${{mood}}"; }}
        suite "s" {{ sandbox "x"; {probes} }}
        gate "g" {{ needs "s"; {gate} }}"#
    )
}

#[test]
fn a_baselines_waivers_pass_it_and_block_what_is_new() {
    let mut probes =
        vec![("leak-a", "bad"), ("leak-b", "bad"), ("mail-a", "bad"), ("mail-b", "good"), ("$${x}\"", "bad")];
    let project = Project::new().echo().plan(&plan(&probes, ""));
    project.apply(&["--out", "baseline"]).exits(1);
    let written = project.run(&["waive", "baseline", "--reason", "known", "--until", "2999-01-01"]).exits(0).stdout;
    let rest = r#"node="s[mood=cross]" reason="known" until="2999-01-01""#;
    assert_eq!(written, format!("waive \"$${{x}}\\\"\" {rest}\nwaive \"leak-*\" {rest}\nwaive \"mail-a\" {rest}\n"));

    project.write("waivers.kdl", written);
    let with = |probes: &[_]| {
        project.write("gauntlet.kdl", plan(probes, r#"waivers "waivers.kdl";"#));
        project.run(&["plan", "apply"])
    };
    with(&probes).exits(0).stdout_has("waived until 2999-01-01: known");
    probes[3].1 = "bad";
    with(&probes).exits(1);
    with(&probes[2..]).exits(2).stderr_has("a waiver names the probe `leak-*`");
    project.write("waivers.kdl", r#"wave "leak-a""#);
    with(&probes).exits(2).stderr_has("did you mean `waive`?");
}

#[test]
fn it_refuses_what_it_cannot_write_soundly() {
    let project = Project::new().echo().plan(&(plan(&[("p", "bad")], "") + "\ngate \"h\" { needs \"s\"; }"));
    project.apply(&["--out", "out"]).exits(1);
    let waive = |flags: &[&str]| project.run(&[&["waive", "out", "--reason", "r"], flags].concat());
    waive(&[]).exits(2).stderr_has("--gate: g, h");
    waive(&["--gate", "h", "--until", "2001-01-01"]).exits(2).stderr_has("has passed");
    waive(&["--gate", "h"]).exits(0).stdout_has("waive \"p\"");
}
