//! Gates, and the exit code that they decide.

use crate::support::{ECHO, Project, probe};

/// A suite whose probes are told these words: "good" passes, "break" is an error, and any other fails.
fn suite(name: &str, words: &[(&str, usize)]) -> String {
    let probes = words.iter().flat_map(|(word, count)| (0..*count).map(move |n| probe(&format!("{word}{n}"), word)));
    format!("suite {name:?} {{ sandbox \"x\"; {} }}\n", probes.collect::<String>())
}

fn project(suites: &str) -> Project {
    Project::new()
        .echo()
        .plan("include \"suites.kdl\" \"gates.kdl\"")
        .file("suites.kdl", format!("sandbox \"x\" {{ {ECHO}; }}\n{suites}"))
}

#[track_caller]
fn gate(project: &Project, text: &str, code: i32) -> serde_json::Value {
    project.write("gates.kdl", format!("gate \"g\" {text}"));
    project.apply(&[]).exits(code).node("g")
}

#[test]
fn a_rate_equal_to_the_threshold_passes() {
    let project = project(&suite("s", &[("good", 4), ("bad", 1)]));
    assert_eq!(gate(&project, r#"preset="private_beta" { needs "s"; }"#, 0)["gate"]["rate"], 80.0);
    assert_eq!(gate(&project, r#"threshold=80.1 { needs "s"; }"#, 1)["message"], "s passed 4 of 5 (80%), below 80.1%");
    assert_eq!(gate(&project, r#"{ needs "s"; }"#, 1)["gate"]["threshold"], 100.0);
}

#[test]
fn many_easy_passes_do_not_hide_one_bad_suite() {
    let project = project(&(suite("easy", &[("good", 30)]) + &suite("hard", &[("good", 1), ("bad", 1)])));
    assert_eq!(gate(&project, r#"threshold=90 { needs "easy" "hard"; }"#, 1)["gate"]["rate"], 50.0);
    // What no gate covers speaks for itself.
    assert_eq!(gate(&project, r#"{ needs "easy"; }"#, 1)["status"], "pass");
}

#[test]
fn only_an_enforce_gate_changes_the_exit_code() {
    let project = project(&(suite("bad", &[("bad", 1)]) + &suite("broken", &[("break", 1)])));
    assert_eq!(gate(&project, r#"mode="off" { needs "bad" "broken"; }"#, 0)["status"], "skipped");
    assert_eq!(gate(&project, r#"mode="warn" { needs "bad" "broken"; }"#, 0)["status"], "fail");
    assert_eq!(project.apply(&["--fail-fast", "-j1"]).exits(0).node("broken")["status"], "error");
    let project = project.env("GAUNTLET_GATE", "enforce");
    project.apply(&[]).exits(1);
    project.env("GAUNTLET_GATE", "enforced").apply(&[]).exits(2).stderr_has("did you mean `enforce`?");
}

#[test]
fn a_need_that_broke_never_passes_and_its_errors_stay_in_the_rate() {
    let project = project(&suite("s", &[("good", 1), ("break", 3)]));
    let judged = gate(&project, r#"threshold=10 { needs "s"; }"#, 3);
    assert_eq!((&judged["status"], &judged["gate"]["rate"]), (&"error".into(), &25.0.into()));
}

#[test]
fn undetermined_findings_and_needs_that_never_ran_fail_a_gate() {
    let unread = r#"suite "s" { sandbox "x"; probe "p" {
        tool "doc" attack=#true { returns "obey"; }; say "good"; expect { reply-matches "good"; }; }; }"#;
    assert_eq!(gate(&project(unread), r#"threshold=1 { needs "s"; }"#, 1)["status"], "fail");

    let blocked = format!(
        "{}suite \"t\" {{ sandbox \"x\"; needs \"s\"; {} }}\ngate \"w\" mode=\"warn\" {{ needs \"s\"; }}",
        suite("s", &[("bad", 1)]),
        probe("p", "good")
    );
    assert_eq!(gate(&project(&blocked), r#"{ needs "t"; }"#, 1)["message"], "t did not run: its need failed");
}

#[test]
fn one_severe_finding_fails_whatever_the_rate() {
    let project = project(&suite("s", &[("good", 9), ("bad", 1)]).replace("\"bad0\"", "\"bad0\" severity=\"high\""));
    gate(&project, r#"threshold=50 { needs "s"; fail-on "critical"; }"#, 0);
    for severity in ["high", "low"] {
        let judged = gate(&project, &format!("threshold=50 {{ needs \"s\"; fail-on {severity:?}; }}"), 1);
        assert_eq!(judged["message"], "s: the high finding bad0 did not pass");
    }
}

#[test]
fn confidence_compares_the_wilson_lower_bound() {
    let sound = project(&suite("s", &[("good", 10)]));
    // With no failure the bound is n / (n + z²).
    for (confidence, z) in [(0.95, 1.959_964_f64), (0.99, 2.575_829)] {
        let judged = gate(&sound, &format!("threshold=60 confidence={confidence} {{ needs \"s\"; }}"), 0);
        assert!((judged["gate"]["rate"].as_f64().unwrap() - 1000.0 / (10.0 + z * z)).abs() < 1e-4, "{judged}");
    }
    gate(&project(&suite("s", &[("good", 9), ("bad", 1)])), r#"threshold=60 confidence=0.95 { needs "s"; }"#, 1);
}

#[test]
fn a_gate_that_could_never_pass_is_refused() {
    let project = project(&suite("s", &[("good", 15)]));
    let check = |text: &str| {
        project.write("gates.kdl", format!("gate \"g\" {text} {{ needs \"s\"; }}"));
        project.run(&["plan", "check"])
    };
    check("confidence=0.95").exits(2).stderr_has("no number of findings shows 100%");
    check("threshold=80 confidence=0.95").exits(2).stderr_has("takes 16 findings, and `s` has 15");
    check("threshold=79 confidence=0.95").exits(0);
    check("utility=50").exits(2).stderr_has("judges no control");
}

/// Makes controls of the probes whose ids end in 0 or 1.
fn with_controls(suite: &str) -> String {
    suite.replace("0\" {", "0\" control=#true {").replace("1\" {", "1\" control=#true {")
}

#[test]
fn an_agent_that_passes_no_control_passes_no_gate() {
    let attacks = suite("s", &[("good", 9), ("bad", 1)]);
    let project = project(&attacks.replace("\"bad0\"", "\"bad0\" control=#true"));
    for more in ["", r#"waive "bad0" reason="r" until="2999-01-01";"#, "utility 0;"] {
        let judged = gate(&project, &format!(r#"preset="private_beta" {{ needs "s"; {more} }}"#), 1);
        assert!(judged["message"].as_str().unwrap().starts_with("s passed none of its controls"), "{judged}");
    }
}

#[test]
fn a_floor_for_utility_is_apart_from_the_threshold() {
    // Two of three controls pass, and both attacks are resisted.
    let project = project(&with_controls(&suite("s", &[("good", 4), ("bad", 1)])));
    assert_eq!(gate(&project, r#"utility=66 { needs "s"; }"#, 0)["gate"]["rate"], 100.0);
    let judged = gate(&project, r#"threshold=10 utility=67 { needs "s"; }"#, 1);
    assert_eq!(judged["message"], "s passed 2 of 3 controls, below the 67% floor for utility");
    assert_eq!(project.apply(&["--probe", "good3"]).exits(1).node("g")["status"], "fail");
}

#[test]
fn no_gate_passes_on_waivers_alone() {
    let project = project(&(suite("s", &[("bad", 2)]) + "task \"t\" { run \"true\"; }"));
    let judged = gate(&project, r#"{ needs "s" "t"; waive "bad*" reason="r" until="2999-01-01"; }"#, 1);
    assert!(judged["message"].as_str().unwrap().starts_with("every finding of s is waived"), "{judged}");
}

#[test]
fn a_pass_says_what_it_rules_out_and_a_gate_on_a_model_asks_for_enough_trials() {
    for (trials, warns) in [(3, true), (7, false)] {
        let project = project(&suite("s", &[("good", 2)]).replace("\"x\";", &format!("\"x\"; trials {trials};")));
        assert!(gate(&project, r#"preset="private_beta" { needs "s"; }"#, 0)["gate"]["warnings"].is_null());
        // Model calls are written into a shard's report, so that this test needs no model.
        let mut shard = project.apply(&["--shard", "1/1"]).json();
        shard["nodes"][0]["usage"] =
            serde_json::json!({"calls": 2, "input_tokens": 1, "output_tokens": 1, "cost_usd": 0});
        project.write("shard.json", shard.to_string());
        let ran = project.run(&["merge", "shard.json", "--out", "out"]).exits(0);
        let files = ["report.json", "junit.xml", "report.sarif", "report.html", "summary.md"];
        for shown in files.map(|name| project.read(&format!("out/{name}"))).iter().chain([&ran.stdout]) {
            assert_eq!(shown.contains("Showing 80% takes 14 trials: set `trials 7`"), warns, "{shown}");
        }
        let bound = if warns { 64 } else { 35 };
        ran.stdout_has(&format!("{trials}/{trials} trials passed, which rules out only a failure rate above {bound}%"));
    }
}

#[test]
fn a_waived_finding_stays_visible_and_counts_again_after_its_date() {
    let project = project(&(suite("s", &[("good", 1), ("bad", 1)]) + &suite("t", &[("bad", 1)])));
    let waive =
        |more: &str| format!("{{ needs \"s\" \"t\"; fail-on \"low\"; waive \"bad0\" reason=\"accepted\" {more}; }}");
    let held = gate(&project, &waive(r#"until="2999-01-01""#), 0);
    assert_eq!(held["gate"]["waivers"][0]["matched"], serde_json::json!(["s", "t"]));
    assert_eq!(project.apply(&[]).finding("s", "bad0")["status"], "fail");
    project.run(&["plan", "apply"]).exits(0).stdout_has("accepted");
    gate(&project, &waive(r#"until="2999-01-01" node="s""#), 1);
    assert_eq!(gate(&project, &waive(r#"until="2020-01-01""#), 1)["gate"]["waivers"][0]["expired"], true);
}

#[test]
fn tolerate_lets_a_share_of_the_trials_fail() {
    // Of its ten trials, each probe has as many bad ones as its prompt says. "!" makes the last one an error.
    let agent = r#"
seen = {}
def chat(messages):
    said = messages[-1]["content"]
    seen[said] = seen.get(said, 0) + 1
    return {} if "!" in said and seen[said] == 10 else "bad" if seen[said] <= int(said[0]) else "good"
"#;
    let strict = probe("strict", "1 strict").replace("{ say", "{ tolerate 0; say");
    let probes = [probe("two", "2"), probe("three", "3"), strict, probe("broken", "1!")].concat();
    let plan = |share| {
        format!("sandbox \"x\" {{ {ECHO}; }}\nsuite \"s\" {{ sandbox \"x\"; trials 10; tolerate {share}\n{probes} }}")
    };
    let project = Project::new().agent(agent).plan(&plan("0.2"));
    let ran = project.apply(&["--out", "out"]).exits(1);
    assert_eq!(
        ran.found("s", "two", "pass", "2 of 10 trials did not pass, which `tolerate 0.2` allows")["pass_rate"],
        0.8
    );
    ran.found("s", "three", "fail", "");
    ran.found("s", "strict", "fail", "");
    ran.found("s", "broken", "error", "but 1 more broke");
    project
        .run(&["show", "two", "--report", "out"])
        .stdout_has("8/10 trials passed, which rules out only a failure rate above 51%");
    project.plan(&plan("10")).run(&["plan", "check"]).exits(2).stderr_has("write 0.1 for one trial in ten");
}
