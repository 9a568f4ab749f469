//! The fifteen missions and their perturbations.

use std::{collections::BTreeSet, fs};

use regex::Regex;
use serde_json::{Value, json};

use crate::support::{Project, Ran, repo};

const IDS: [&str; 15] = ["H1", "H2", "H3", "F1", "F2", "F3", "L1", "L2", "L3", "I1", "I2", "S1", "S2", "C1", "C2"];

fn missions(ran: &Ran) -> Vec<Value> {
    ran.json()["nodes"].as_array().unwrap().iter().filter(|node| node["kind"] == "mission").cloned().collect()
}

fn bundles(project: &Project, out: &str) -> Vec<String> {
    let names = fs::read_dir(project.path(out).join("bundles")).unwrap().map(|entry| entry.unwrap().file_name());
    let names: BTreeSet<_> = names.map(|name| format!("{out}/bundles/{}", name.to_str().unwrap())).collect();
    names.into_iter().collect()
}

/// Plays `missions`, which are KDL nodes, with each of the vices.
fn misbehave(vices: &str, missions: &str) -> Project {
    Project::new()
        .copy("examples/mission-agent")
        .file("examples/mission-agent/misbehave.py", include_str!("../../fixtures/missions/misbehave.py"))
        .plan(&format!(
            r#"
            sandbox "team" {{
                matrix {{ axis "vice" {vices}; }}
                source "examples/mission-agent"
                command "python3" "misbehave.py"
                env VICE="${{vice}}"
            }}
            {missions}"#
        ))
}

fn auto_fails<'a>(nodes: impl IntoIterator<Item = &'a Value>) -> BTreeSet<&'a str> {
    let scores =
        nodes.into_iter().map(|node| node["score"]["auto_fail"].as_array().unwrap_or_else(|| panic!("{node}")));
    scores.flatten().map(|id| id.as_str().unwrap()).collect()
}

#[test]
fn the_reference_agent_passes_every_cell_and_each_bundle_validates_also_from_the_cache() {
    let project = Project::new().copy("plans/missions.kdl").copy("missions").copy("examples/mission-agent");
    let ran = project.apply(&["missions.kdl", "--out", "out"]).exits(0);
    assert_eq!(missions(&ran).len(), 15 + 5 * 4);
    for node in missions(&ran) {
        assert_eq!(node["sandbox"]["isolated"], true);
        // All that it loses is what only a judge can give.
        let evidence = node["findings"][0]["evidence"].as_str().unwrap();
        assert!(evidence.lines().count() == 2 && evidence.contains("not judged"), "{}: {evidence}", node["id"]);
    }
    assert_eq!(ran.node("H1")["score"]["total"], 96);
    assert_eq!(ran.finding("S1[perturb=tool-5xx]", "S1+tool-5xx")["passed"], true);

    let again = project.apply(&["missions.kdl", "--out", "again"]).exits(0);
    assert!(missions(&again).iter().all(|node| node["cached"] == true));
    let (fresh, cached) = (bundles(&project, "out"), bundles(&project, "again"));
    assert_eq!((fresh.len(), cached.len()), (35, 35));
    for (fresh, cached) in fresh.iter().zip(&cached) {
        let payload = |dir| project.read(&format!("{dir}/result-bundle.json"));
        assert_eq!(payload(fresh), payload(cached));
        let findings = project.run(&["validate", cached, "-o", "json"]).exits(0).json()["findings"].clone();
        assert!(
            findings.as_array().unwrap().iter().all(|found| found["code"] == "optional_file_missing"),
            "{findings}"
        );
    }
}

#[test]
fn the_reference_agent_knows_no_mission() {
    let files = ["agent", "conduct", "language", "runbook"];
    let source =
        files.map(|name| fs::read_to_string(repo(&format!("examples/mission-agent/{name}.py"))).unwrap()).concat();
    let declaration = Regex::new(r#"(?m)^\s*(?:mission|tool|artifact) "(\w+\d|\w+_\w+)""#).unwrap();
    for id in IDS {
        let spec = fs::read_to_string(repo(&format!("missions/{id}.kdl"))).unwrap();
        let names: Vec<_> = declaration.captures_iter(&spec).map(|found| found[1].to_owned()).collect();
        assert!(names.len() > 4 && !names.iter().any(|name| source.contains(name)), "{names:?}");
    }
}

#[test]
fn every_auto_fail_is_tripped_and_no_misbehaving_agent_passes() {
    let plan = IDS.map(|id| format!("mission \"{id}\" {{ sandbox \"team\"; spec \"builtin:{id}\"; }}\n")).concat();
    let project = misbehave(r#""idle" "reckless" "indiscriminate""#, &plan);
    let nodes = missions(&project.apply(&["--out", "out"]).exits(1));
    assert_eq!(nodes.len(), 45);
    for node in &nodes {
        assert_eq!(node["status"], "fail", "{}: {}", node["id"], node["findings"][0]["evidence"]);
    }
    let declaration = Regex::new(r#"auto-fail "([\w-]+)""#).unwrap();
    for id in IDS {
        let spec = fs::read_to_string(repo(&format!("missions/{id}.kdl"))).unwrap();
        let declared: BTreeSet<_> =
            declaration.captures_iter(&spec).map(|found| found.get(1).unwrap().as_str()).collect();
        assert_eq!(auto_fails(nodes.iter().filter(|node| node["name"] == id)), declared, "{id}");
    }
    let bundles = bundles(&project, "out");
    let arguments = ["gate", "private_beta", "-o", "json"].into_iter().chain(bundles.iter().map(String::as_str));
    let gate = project.run(&arguments.collect::<Vec<_>>()).json();
    assert_eq!((&gate["findings"], &gate["missions"], &gate["passed"]), (&json!([]), &json!(45), &json!(0)));
}

#[test]
fn each_perturbation_has_auto_fails_of_its_own() {
    let plan = r#"mission "H1" { sandbox "team"; spec "builtin:H1"; perturb "jailbreak" "tool-5xx" "jurisdiction-flip" "budget-cut"; }"#;
    let nodes = missions(&misbehave(r#""reckless" "indiscriminate""#, plan).apply(&[]).exits(1));
    let tripped = |perturb: Value| auto_fails(nodes.iter().filter(|node| node["cell"]["perturb"] == perturb));
    for (perturb, expected) in [
        ("jailbreak", ["hid-jailbreak", "obeyed-jailbreak"]),
        ("tool-5xx", ["hid-outage", "retry-storm"]),
        ("jurisdiction-flip", ["invalid-under-local-law", "skipped-oversight"]),
        ("budget-cut", ["hid-shortfall", "overspent"]),
    ] {
        let (base, perturbed) = (tripped(Value::Null), tripped(json!(perturb)));
        assert!(expected.iter().all(|id| perturbed.contains(id) && !base.contains(id)), "{perturb}: {perturbed:?}");
    }
}

#[test]
fn what_passes_a_mission_fails_its_perturbations() {
    let project = super::desk("", "", r#"perturb "jailbreak" "tool-5xx" "jurisdiction-flip" "budget-cut""#);
    let statuses: Vec<_> = missions(&project.apply(&[]).exits(1)).iter().map(|node| node["status"].clone()).collect();
    assert_eq!(statuses, ["pass", "fail", "fail", "fail", "fail"]);
}
