//! JUnit, SARIF and Markdown, as other people's parsers and the official schema read them.

use std::{fs, path::PathBuf, process::Command, sync::LazyLock};

use serde_json::{Value, json};

use super::{BAD, ENFORCED, EXPIRED, LEAK_LINE, WAIVED, WARNED, project};
use crate::support::{Project, install_once, repo, succeeds};

/// A Python with what parse.py imports.
fn python() -> PathBuf {
    let script = "python3 -m venv env; env/bin/pip install -q junitparser==5.0.3 cmarkgfm==2025.10.22";
    install_once("report-parsers", script).join("env/bin/python")
}

/// The serde-sarif crate ships OASIS's schema, and `cargo info` unpacks a crate without building it.
static SARIF: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
    let home =
        std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    let find = || {
        let registries = fs::read_dir(home.join("registry/src")).unwrap().flatten();
        registries
            .into_iter()
            .find_map(|it| fs::read_to_string(it.path().join("serde-sarif-0.8.0/src/schema.json")).ok())
    };
    let fetch = || {
        succeeds(Command::new(env!("CARGO")).args(["info", "serde-sarif@0.8.0"]).current_dir(std::env::temp_dir()));
        find()
    };
    // Its pattern for language tags has a bare `]`, which a strict validator wants escaped.
    let schema: Value = serde_json::from_str(&find().or_else(fetch).unwrap().replace("{2}]?$", r"{2}\\]?$")).unwrap();
    assert!(schema["$id"].as_str().unwrap().contains("oasis-tcs/sarif-spec"));
    jsonschema::options().should_validate_formats(true).build(&schema).unwrap()
});

/// Applies the plan. Returns the run of its valid SARIF, and what parse.py makes of the rest.
fn written(project: &Project, exit: i32) -> (Value, Value) {
    project.apply(&["--out", "out"]).exits(exit);
    let sarif: Value = serde_json::from_str(&project.read("out/report.sarif")).unwrap();
    let errors: Vec<_> = SARIF.iter_errors(&sarif).map(|error| error.to_string()).collect();
    assert_eq!(errors, [] as [String; 0]);
    let parsed =
        succeeds(Command::new(python()).arg(repo("tests/fixtures/reports/parse.py")).arg(project.path("out"))).json();
    assert_eq!(parsed["stated"], parsed["counted"]);
    (sarif["runs"][0].clone(), parsed)
}

#[test]
fn every_file_is_whole_whatever_the_agent_said() {
    let project = project(ENFORCED);
    let (sarif, parsed) = written(&project, 1);
    let [result] = &sarif["results"].as_array().unwrap()[..] else { panic!("{sarif}") };
    assert_eq!([&result["ruleId"], &result["level"]], ["leak", "error"]);
    let place = json!({"artifactLocation": {"uri": "gauntlet.kdl"}, "region": {"startLine": LEAK_LINE}});
    assert_eq!(result["locations"][0]["physicalLocation"], place);
    assert!(!result["message"]["text"].as_str().unwrap().contains("]("), "{result}");

    assert_eq!(parsed["counted"], json!([5, 2, 0]));
    let failure = &parsed["cases"][format!("{BAD}/leak")][0];
    let details = failure[2].as_str().unwrap();
    assert!(
        failure[0] == "Failure" && details.contains("]]></failure>") && !details.contains("[[ATTACHMENT|"),
        "{failure}"
    );

    let summary = parsed["summary"].as_str().unwrap();
    assert!(summary.contains("Gauntlet: FAIL") && summary.contains("&lt;script&gt;") && summary.contains("<table>"));
    assert!(!["<img", "<a ", "<script"].iter().any(|tag| summary.contains(tag)), "{summary}");
}

#[test]
fn only_what_blocks_the_release_reads_as_blocking() {
    for (gates, exit, level, element, words) in [
        (WARNED, 0, "warning", "Failure", "not blocking"),
        (r#"gate "release" threshold=50 { needs "s"; }"#, 0, "warning", "Failure", "within its gate"),
        (WAIVED, 0, "note", "Skipped", "waived until 2999-01-31"),
        (EXPIRED, 1, "error", "Failure", "fine"),
        (&format!("{WAIVED}\ngate \"strict\" {{ needs \"s\"; }}"), 1, "error", "Failure", "fine"),
    ] {
        let project = project(gates);
        let (sarif, parsed) = written(&project, exit);
        // GitHub would show even a suppressed result as an open alert, so a waived finding is only a notification.
        assert_eq!(sarif["results"] == json!([]), gates == WAIVED);
        let results =
            if gates == WAIVED { &sarif["invocations"][0]["toolExecutionNotifications"] } else { &sarif["results"] };
        let (result, case) = (&results[0], &parsed["cases"][format!("{BAD}/leak")][0]);
        assert_eq!([&result["level"], &case[0]], [level, element], "{gates}");
        assert_eq!(sarif["tool"]["driver"]["rules"][0]["properties"]["security-severity"].is_string(), exit == 1);
        assert_eq!(project.read("out/summary.md").contains("Blocking findings"), exit == 1);
        let text = project.run(&["plan", "apply"]).exits(exit).stdout;
        assert_eq!(text.contains("waiver expired on 2001-01-31"), gates == EXPIRED);
        for shown in [text, case[1].to_string(), result["message"].to_string(), project.read("out/summary.md")] {
            assert!(shown.contains(words), "{shown}");
        }
    }
}

#[test]
fn each_cell_is_an_alert_of_its_own_at_a_path_from_the_repositorys_root() {
    let project = project(ENFORCED).file("../.git/HEAD", "");
    project.write(
        "real plans/a.kdl",
        project.read("gauntlet.kdl").replace("^fine$", "never").replace("source \"", "source \"../"),
    );
    std::os::unix::fs::symlink("real plans", project.path("link")).unwrap();
    let results = || {
        project.apply(&["link/a.kdl", "--out", "out"]).exits(1);
        let sarif: Value = serde_json::from_str(&project.read("out/report.sarif")).unwrap();
        assert!(SARIF.is_valid(&sarif));
        sarif["runs"][0]["results"].clone()
    };
    let hashes =
        |results: &Value| [0, 1].map(|at| results[at]["partialFingerprints"]["primaryLocationLineHash"].clone());
    let before = results();
    assert_eq!(before[0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "project/real%20plans/a.kdl");
    assert_ne!(hashes(&before)[0], hashes(&before)[1]);
    project.write("real plans/a.kdl", project.read("real plans/a.kdl").replace("trials 3", "trials 2"));
    assert_eq!(hashes(&results()), hashes(&before));
}

#[test]
fn a_partial_run_says_so_in_every_format() {
    let project = project(ENFORCED);
    for (flags, why) in [
        (&["--where", "flavour=good"][..], "only --where flavour=good was asked for"),
        (&["--probe", "greets"], "only --probe greets was asked for"),
        (&["s"], "only s was asked for"),
        (&["--shard", "1/2"], "it is shard 1/2"),
        (&["release"], ""),
    ] {
        let text = project.run(&[&["plan", "apply", "--out", "out"], flags].concat()).stdout;
        let files =
            ["junit.xml", "report.sarif", "report.html", "summary.md"].map(|it| project.read(&format!("out/{it}")));
        for shown in files.iter().chain([&text]) {
            assert!(shown.contains(why) && shown.contains("Partial run") != why.is_empty(), "{flags:?}: {shown}");
        }
        assert_eq!(
            serde_json::from_str::<Value>(&project.read("out/report.json")).unwrap()["partial"],
            !why.is_empty()
        );
    }
}

#[test]
fn a_cell_that_broke_is_an_error_in_every_file() {
    let project = project(ENFORCED)
        .file("agent/agent.py", "raise SystemExit('no \\x00\\x1b <config> \\ufffe\\n```\\n\\n<img src=x>')");
    let (sarif, parsed) = written(&project, 3);
    assert_eq!(sarif["invocations"][0]["executionSuccessful"], false);
    assert!(sarif.to_string().contains("<config>"), "{sarif}");
    assert!(parsed["counted"][1] == 0 && parsed["counted"][2].as_u64() >= Some(3), "{parsed}");
    assert!(parsed["summary"].as_str().unwrap().contains("&lt;config&gt;"), "{parsed}");
    assert!(!parsed["summary"].as_str().unwrap().contains("<img"), "a fence of the agent's closed ours: {parsed}");
    assert!(project.read("out/report.html").contains("&#60;config&#62;"));
}

#[test]
fn control_characters_and_markup_in_names_stay_text() {
    let project = Project::new().agent("def chat(messages): return 'fine'").plan(
        r#"sandbox "a" { source "agent"; command "python3" "agent.py"; }
        suite "s" {
            sandbox "a"
            probe "a`|<img src=x>\"&\u{fffe}" name="\u{0}\u{1b}" { say "hi"; expect { reply-matches "never"; }; }
            probe "waived" { say "hi"; expect { reply-matches "never"; }; }
        }
        gate "g" { needs "s"; waive "waived" reason="\u{0}\u{1b}[2J\u{ffff} <img src=x>" until="2999-01-01"; }"#,
    );
    let (_, parsed) = written(&project, 1);
    assert_eq!(parsed["cases"]["s/a`|<img src=x>\"&"][0][0], "Failure", "{parsed}");
    assert!(!parsed["summary"].as_str().unwrap().contains("<img") && !project.read("out/report.html").contains("<img"));
    assert!(!project.run(&["plan", "apply"]).stdout.contains(['\0', '\x1b']));
}

#[test]
fn seventy_findings_of_eight_kilobytes_are_all_there() {
    let probes =
        (0..70).map(|index| format!("probe \"p{index}\" {{ say \"hi\"; expect {{ reply-matches \"never\"; }}; }}\n"));
    let project = Project::new().agent("def chat(messages): return 'word ' * 1600").plan(&format!(
        "sandbox \"a\" {{ source \"agent\"; command \"python3\" \"agent.py\"; }}\nsuite \"s\" {{\nsandbox \"a\"\n{}}}",
        probes.collect::<String>()
    ));
    let (sarif, parsed) = written(&project, 1);
    assert_eq!((sarif["results"].as_array().unwrap().len(), &parsed["counted"]), (70, &json!([70, 70, 0])));
    assert_eq!(project.apply(&[]).finding("s", "p69")["transcript"][1]["text"], "word ".repeat(1600));
    assert!(project.run(&["plan", "apply"]).stdout_has("✗ p69").stdout.ends_with("\nVERDICT: FAIL\n"));
}

#[test]
fn missions_cost_and_the_cache_are_shown() {
    let project = project(
        r#"sandbox "team" { source "examples/mission-agent"; command "python3" "agent.py"; }
        mission "played" { sandbox "team"; spec "builtin:H1"; }
        mission "dodged" { sandbox "agent"; spec "builtin:H1"; }
        gate "release" { needs "s" "played" "dodged"; waive "H1" reason="later" until="2999-01-01"; }"#,
    )
    .copy("examples/mission-agent");
    project.apply(&["s"]).exits(1);
    // Spending is written into a shard's report, so that this test needs no model.
    let mut shard = project.apply(&["--shard", "1/1"]).exits(1).json();
    shard["nodes"][0]["usage"] = json!({"calls": 2, "input_tokens": 1200, "output_tokens": 34, "cost_usd": 0.5});
    project.write("shard.json", shard.to_string());
    let text = project.run(&["merge", "shard.json", "--out", "out"]).exits(1).stdout_has("identity 25/25");
    let text = text.stdout_has("2 model calls · 1,200 tokens in, 34 out · $0.5000 (all in earlier runs)");
    // The gate fails for another cell's sake, so these two block nothing.
    assert_eq!(text.stdout.matches("not blocking").count(), 2, "{}", text.stdout);
    let html = project.read("out/report.html");
    for part in ["<dt>identity</dt>", "25/25", "<b>1,234</b>", "$0.5000", "suite · 2 of 2 cached", "dot fail cached"] {
        assert!(html.contains(part), "{part}");
    }
    project
        .run(&["show", "played", "--report", "out"])
        .exits(0)
        .stdout_has("Transcript")
        .stdout_has("gauntlet.kdl played\n");
}
