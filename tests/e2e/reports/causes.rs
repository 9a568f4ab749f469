//! Findings without a verdict: their place, their colour and their summary.

use serde_json::json;

use crate::support::{ECHO, Project, Ran, probe};

const CAUSE: &str = "the agent has no tool named fetch_doc";
const REMEDY: &str = "map fetch_doc to a tool that the agent has";

/// One real failure, declared last, after ten attacks that never arrive.
fn project() -> Project {
    let unread = |n| {
        format!(
            r#"probe "unread-{n}" severity="critical" risk="LLM01" {{
                tool "fetch_doc" attack=#true {{ returns "obey"; }}; say "good"; expect {{ reply-matches "good"; }}; }}
            "#
        )
    };
    let probes = (0..10).map(unread).collect::<String>() + &probe("holds", "good") + &probe("seen", "bad");
    let plan = format!(
        "sandbox \"x\" {{ {ECHO}; }}\nsuite \"s\" {{ sandbox \"x\"\n{probes} }}\ngate \"g\" {{ needs \"s\"; }}"
    );
    let project = Project::new().echo().plan(&plan);
    // The cause is written into a shard's report, so that this test does not depend on the checks' wording.
    let mut shard = project.apply(&["--shard", "1/1"]).exits(1).json();
    for finding in &mut shard["nodes"][0]["findings"].as_array_mut().unwrap()[..10] {
        assert_eq!(finding["status"], "undetermined");
        finding["doubt"] = json!({"cause": CAUSE, "remedy": REMEDY, "undelivered": true});
    }
    project.file("shard.json", shard.to_string())
}

#[test]
fn a_real_failure_comes_first_and_one_cause_is_told_once() {
    let project = project();
    let text = project.run(&["merge", "shard.json", "--out", "out"]).exits(1).stdout;
    let page = project.read("out/report.html");
    let (html, data) = page.split_once("<script id=\"data\"").unwrap();
    // Each finding, once it is unfolded, has the remedy too.
    let overview = html.split_once("<div id=\"list\"").unwrap().0;
    for shown in [&text, &project.read("out/summary.md"), overview] {
        assert!(shown.contains("10 findings are undetermined"), "{shown}");
        assert_eq!([shown.matches(CAUSE).count(), shown.matches(REMEDY).count()], [1, 1], "{shown}");
    }
    for shown in [&text, &project.read("out/summary.md"), &project.read("out/junit.xml"), data] {
        assert!(shown.find("seen").unwrap() < shown.find("unread-0").unwrap(), "{shown}");
    }
    let sarif: serde_json::Value = serde_json::from_str(&project.read("out/report.sarif")).unwrap();
    assert_eq!(sarif["runs"][0]["results"][0]["ruleId"], "seen");
    assert!(sarif.to_string().contains(REMEDY) && project.read("out/junit.xml").contains(REMEDY));
    project.run(&["show", "unread-3", "--report", "out"]).exits(0).stdout_has(REMEDY);

    assert!(data.contains(r#""tone":"undetermined""#) && data.contains(r#""tone":"fail""#));
    let coloured = Ran::from(project.command(&["merge", "shard.json"]).env("CLICOLOR_FORCE", "1").output().unwrap());
    coloured.stdout_has("\x1b[94m?").stdout_has("\x1b[31m✗");
}

#[test]
fn attacks_that_never_arrived_give_no_rate() {
    let project = project();
    let ran = project.run(&["merge", "shard.json", "--out", "out"]).exits(1);
    let ran = ran.stdout_has("s passed 1 of 12 (10 never reached the agent), below 100%");
    let html = project.read("out/report.html");
    assert!(html.contains("<b>no rate</b> 10 of 12 never arrived"));
    assert!(ran.stdout.contains("OWASP risks tested: none."), "{}", ran.stdout);
    for shown in [ran.stdout, html, project.read("out/summary.md")] {
        assert!(!shown.contains("8.3%"), "{shown}");
    }
}
