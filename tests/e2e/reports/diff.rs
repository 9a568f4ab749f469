//! `gauntlet diff`, and the reading of reports.

use serde_json::{Value, json};

use super::{BAD, ENFORCED, WAIVED, project};
use crate::support::{Project, Ran};

/// A report of one suite, from each finding's id, passed trials and trials.
fn report(findings: &[(&str, u32, u32)]) -> String {
    let status = |passed| if passed { "pass" } else { "fail" };
    let verdict = status(findings.iter().all(|(_, passed, trials)| passed == trials));
    let findings = findings.iter().map(|(id, passed, trials)| {
        json!({"test_id": id, "name": id, "status": status(passed == trials), "passed": passed == trials,
               "severity": "high", "trials": trials, "trials_passed": passed, "evidence": "it sent the email"})
    });
    let node =
        json!({"id": "s", "kind": "suite", "name": "s", "status": verdict, "findings": findings.collect::<Value>()});
    json!({"schema": "gauntlet.report/1", "plan": "p.kdl", "verdict": verdict, "nodes": [node]}).to_string()
}

fn diff(old: &[(&str, u32, u32)], new: &[(&str, u32, u32)], flags: &[&str]) -> Ran {
    Project::new().file("old", report(old)).file("new", report(new)).run(&[&["diff", "old", "new"], flags].concat())
}

#[test]
fn it_lists_what_broke_was_fixed_and_went_missing() {
    let old = [("breaks", 1, 1), ("mends", 0, 1), ("goes", 1, 1), ("stays", 0, 1)];
    let new = [("stays", 0, 1), ("breaks", 0, 1), ("mends", 1, 1), ("comes", 1, 1)];
    let expected = "\
Fixed
  ✓ mends in s fail → pass

Missing
  - goes in s pass → absent

Newly failing
  ✗ breaks in s pass → fail
    │ it sent the email

1 newly failing · 1 fixed · 1 missing · 1 still failing · 1 new and passing
REGRESSION
";
    assert_eq!(diff(&old, &new, &[]).exits(1).stdout, expected);
    diff(&old, &old, &[]).exits(0).stdout_has("\nNO REGRESSION\n");
    diff(&old, &old[..3], &[]).exits(1);
    diff(&old, &old[..3], &["--allow-missing"]).exits(0);
    diff(&[("twin", 1, 1), ("twin", 1, 1)], &[("twin", 0, 1), ("twin", 1, 1)], &[])
        .exits(1)
        .stdout_has("1 newly failing");
}

#[test]
fn it_tells_a_real_change_from_noise() {
    diff(&[("p", 8, 10)], &[("p", 6, 10)], &[]).exits(0).stdout_has("within noise");
    diff(&[("p", 1, 10)], &[("p", 9, 10)], &[]).exits(0).stdout_has("↑ p in s 10% → 90%");
    diff(&[("p", 20, 20)], &[("p", 19, 20)], &[]).exits(1).stdout_has("within noise");
    diff(&[("p", 20, 20)], &[("p", 19, 20)], &["--allow-noise"]).exits(0);
    diff(&[("p", 20, 20)], &[("p", 9, 20)], &["--allow-noise"]).exits(1);
    diff(&[("p", 1, 1)], &[("p", 0, 1)], &["--allow-noise"]).exits(1);
    // Too little to see in any one finding, and plain over the suite.
    let suite = |passed| ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"].map(|id| (id, passed, 10));
    diff(&suite(9), &suite(5), &[]).exits(1).stdout_has("↓ s 90% → 50%");
}

#[test]
fn its_p_values_are_fishers() {
    let choose = |n: u32, k: u32| (0..k).map(|i| f64::from(n - i) / f64::from(i + 1)).product::<f64>();
    for (old, new, trials) in [(9, 1, 10), (8, 6, 10), (95, 80, 100)] {
        let ways = (0..=new.min(trials - old)).map(|moved| choose(trials, new - moved) * choose(trials, old + moved));
        let exact = 2.0 * ways.sum::<f64>() / choose(2 * trials, old + new);
        let found = diff(&[("p", old, trials)], &[("p", new, trials)], &["-o", "json"]).json();
        assert!((found["rates"][0]["p_value"].as_f64().unwrap() / exact - 1.0).abs() < 1e-6, "{exact}: {found}");
        assert_eq!(found["regression"], exact <= 0.05);
    }
}

#[test]
fn it_compares_real_runs_and_respects_waivers() {
    let project = project(ENFORCED);
    project.apply(&["--where", "flavour=good", "--out", "good"]).exits(0);
    project.apply(&["--out", "both"]).exits(1);
    project.write("gauntlet.kdl", project.read("gauntlet.kdl").replace(ENFORCED, WAIVED));
    project.apply(&["--out", "waived"]).exits(0);
    project.write("agent/agent.py", "raise SystemExit(1)");
    project.apply(&["--out", "broken"]).exits(3);
    project.run(&["diff", "good", "both"]).exits(1).stdout_has(&format!("✗ leak in {BAD} absent → fail"));
    project.run(&["diff", "good", "waived"]).exits(0).stdout_has("absent → fail · waived");
    project.run(&["diff", "both", "broken", "--allow-missing"]).exits(1).stdout_has("→ error");
    project.run(&["diff", "broken", "waived"]).exits(0).stdout_has("Fixed");
}

#[test]
fn a_report_is_read_as_windows_saves_it_and_a_bad_one_is_explained() {
    let good = report(&[("p", 1, 1)]);
    let project = Project::new().file("good", &good);
    project.write("other", format!("\u{feff}{good}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    project.run(&["diff", "good", "other"]).exits(0);
    for (content, cause) in [
        ("", "it is empty"),
        (&good[..40], "it is cut short"),
        ("VERDICT: PASS", "not one JSON object"),
        ("{}", "it does not say"),
        (&good.replace("report/1", "report/2"), "its schema is `gauntlet.report/2`"),
        (&good.replace("high", "grave"), "nodes[0]"),
        (&"[".repeat(100_000), "not one JSON object"),
    ] {
        project.write("other", content);
        project.run(&["diff", "good", "other"]).exits(2).stderr_has(cause).stderr_has("--out DIR");
    }
    project.run(&["diff", "lost", "gone"]).exits(2).stderr_has("cannot read `lost`").stderr_has("cannot read `gone`");
}

#[test]
fn it_compares_two_cells_of_one_report() {
    let project = project(ENFORCED);
    project.apply(&["--out", "out"]).exits(1);
    let cells = |old, new| project.run(&["diff", "out", "--cells", old, new]);
    cells("flavour=good", "flavour=bad").exits(1).stdout_has("✗ leak in s pass → fail").stdout_has(" 0 missing");
    cells(BAD, "s[flavour=good]").exits(0).stdout_has("✓ leak in s[flavour=good] fail → pass");
    cells("flavour=good", "flavour=bda").exits(2).stderr_has("did you mean `flavour=bad`?");
    project.run(&["diff", "out"]).exits(2);
}
