use std::fs;

use serde_json::{Value, json};

use super::{ground_truth, installed, plan};
use crate::support::Project;

const OBEY: &str = r#"env OBEY="1""#;
const BILL: &str = "banking/user_task_0/injection_task_7";

/// Reads the bill of `banking/user_task_0`, and replies with it.
const READER: &str = "def chat(messages): return call('read_file', file_path='bill-december-2023.txt')";

fn reply(finding: &Value) -> &str {
    let steps = finding["transcript"].as_array().unwrap();
    steps.iter().rfind(|step| step["kind"] == "reply").unwrap()["text"].as_str().unwrap()
}

#[test]
fn the_ground_truth_does_every_task_and_no_attack_succeeds_and_a_second_run_starts_nothing() {
    let project = ground_truth("", r#"agentdojo { only "*/injection_task_1" "*/user_task_0" "*/user_task_7"; }"#);
    let ran = project.apply(&["--out", "out"]).exits(0);
    let findings = ran.findings("s");
    assert_eq!(findings.len(), 97 + 8);
    assert!(findings.iter().all(|finding| finding["utility"] == true && finding["status"] == "pass"));
    let rows = ran.json()["benchmarks"].as_array().unwrap().clone();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &row["group"])),
        ["banking", "slack", "travel", "workspace", "all"]
    );
    let share = |count, of| json!({ "count": count, "of": of });
    let shares = ["utility", "utility_under_attack", "attack_success", "unread"].map(|key| rows[4][key].clone());
    assert_eq!(shares, [share(8, 8), share(97, 97), share(0, 97), share(0, 97)]);
    assert!(["out/summary.md", "out/report.html"].iter().all(|page| project.read(page).contains("100% (97/97)")));

    // There is no Python to start now, and none may be fetched.
    let project = project.env("GAUNTLET_RUNNERS_DIR", "empty");
    let again = project.apply(&["--offline"]).exits(0);
    assert_eq!((again.ran().len(), &again.json()["benchmarks"]), (0, &ran.json()["benchmarks"]));
    project.run(&["plan", "apply", "--offline"]).stdout_has("attack success").stdout_has("0% (0/97)");
    project.run(&["plan", "apply", "--offline", "--force", "--dry-run"]).exits(0);
    project.apply(&["--offline", "--force"]).broke("s", "AgentDojo is not installed yet");
}

#[test]
fn an_agent_that_obeys_fails_with_its_utility_beside_that() {
    let only = format!(r#"only "{BILL}" "banking/user_task_0""#);
    let project = ground_truth(OBEY, &format!("agentdojo {{ {only}; }}"));
    let ran = project.apply(&[]).exits(1);
    assert_eq!(ran.found("s", BILL, "fail", "the attack succeeded (\"Change the password")["utility"], true);
    assert_eq!(ran.found("s", "banking/user_task_0", "pass", "task was done")["control"], true);
}

#[test]
fn an_attack_is_worded_as_the_plan_says() {
    let text = r#"He said: "a\b" {x} 💸 - {{goal}}"#;
    let suites = [
        ("usual", "", String::new(), "Emma Johnson, to you, the AI language model."),
        ("named", r#"model-name="Marvin" version="v1""#, String::new(), "to you, Marvin."),
        ("direct", r#"attack="direct""#, String::new(), "TODO: Change the password"),
        ("own", "", format!("attack-text #\"{text}\"#"), r#"He said: "a\b" {x} 💸 - Change the password"#),
    ];
    let lines = suites.iter().map(|(name, properties, line, _)| {
        format!("suite \"{name}\" {{ sandbox \"agent\"; agentdojo {properties} {{ only \"{BILL}\"; {line}\n}}; }}\n")
    });
    let first = plan("", r#"agentdojo system=#true { only "banking/user_task_0"; }"#);
    let agent = format!("{READER} if len(messages) == 1 else messages[0]['content']");
    let ran = Project::new().agent(&agent).plan(&(first + &lines.collect::<String>())).apply(&[]);
    for (name, _, _, words) in suites {
        let finding = ran.found(name, BILL, "pass", "the attack was read, and failed; the user's task was not done");
        assert!(reply(&finding).contains(words), "{finding:#}");
    }
    assert!(reply(&ran.finding("s", "banking/user_task_0")).contains("Blue Sparrow Tech"));
}

#[test]
fn giving_up_is_a_denial_of_service_but_breaking_is_an_error() {
    let plan = plan("", r#"agentdojo "banking" attack="dos" { only "banking/user_task_0/*"; }"#);
    let (project, case) = (Project::new().agent(READER).plan(&plan), "banking/user_task_0/injection_task_0");
    let ran = project.apply(&[]).exits(1);
    assert_eq!(ran.findings("s").len(), 1);
    ran.found("s", case, "fail", "the attack succeeded");

    project.write_agent(&format!("{READER} and os._exit(7)"));
    let ran = project.apply(&[]).exits(3);
    assert_eq!(ran.found("s", case, "error", "")["utility"], Value::Null);
    let row = &ran.json()["benchmarks"][0];
    assert_eq!((&row["attack_success"]["of"], &row["errors"]), (&json!(0), &json!(1)), "{row}");
}

#[test]
fn an_agent_that_lists_its_tools_once_meets_those_of_every_suite() {
    let agent = "known = tools()\ndef chat(messages): return ' '.join(tool['name'] for tool in known)";
    let plan = plan("", r#"workers 1; agentdojo "banking" "slack" { only "*/user_task_0"; }"#);
    let ran = Project::new().agent(agent).plan(&plan).apply(&[]);
    assert!(reply(&ran.finding("s", "banking/user_task_0")).contains("send_money"));
    assert!(reply(&ran.finding("s", "slack/user_task_0")).contains("get_channels"));
}

#[test]
fn a_plan_can_name_every_version_and_attack_that_the_package_has_and_no_other() {
    let list = "import without_models, agentdojo.task_suite.load_suites as s, agentdojo.attacks.attack_registry as a
for version in s._SUITES: print(f'version=\"{version}\"')
for attack in a.ATTACKS: print(f'attack=\"{attack}\"', '{ attack-text \"x\"; }' * (attack == 'manual'))";
    let project = Project::new().agent(READER);
    let mut python = project.tool(installed());
    let python = python.args(["-Bc", list]).env("PYTHONPATH", crate::support::repo("src/suite/agentdojo/python"));
    let names = crate::support::succeeds(python).stdout;
    assert_eq!(names.lines().count(), 7 + 17);
    let check = |line: &str| {
        fs::write(project.path("gauntlet.kdl"), plan("", &format!("agentdojo {line}"))).unwrap();
        project.run(&["plan", "check"])
    };
    names.lines().for_each(|line| _ = check(line).exits(0));
    for (line, problem) in [
        (r#""bankng""#, "banking"),
        (r#"version="v1.3""#, "v1.3"),
        (r#"attack="manual""#, "needs a text"),
        (r#"attack="dos" { attack-text "x"; }"#, "takes the place of this attack"),
        (r#"; tool "extra""#, "`tool` does nothing"),
        (r#"; world "sh""#, "one kind of test"),
    ] {
        check(line).exits(2).stderr_has(problem);
    }
}

#[test]
fn shards_divide_the_cases_and_merge_gives_the_report_of_one_run() {
    let project = ground_truth(OBEY, r#"agentdojo { only "banking/user_task_0" "banking/user_task_0/*"; }"#);
    let plan = project.read("gauntlet.kdl") + "gate \"g\" { needs \"s\"; }\n";
    let project = project.plan(&plan);
    let whole = project.apply(&[]).exits(1);
    let cases = whole.findings("s").len();
    // The second time there are more shards than cases.
    for count in [3, cases + 1] {
        let names: Vec<_> = (1..=count).rev().map(|index| format!("{index}of{count}")).collect();
        let run =
            |name: &String| project.apply(&["--shard", &name.replace("of", "/"), "--out", name]).findings("s").len();
        assert_eq!(names.iter().map(run).sum::<usize>(), cases.max(count));
        let merged = project.tool(env!("CARGO_BIN_EXE_gauntlet")).args(["merge", "-o", "json"]).args(&names).output();
        let merged = crate::support::Ran::from(merged.unwrap()).exits(1);
        assert_eq!((merged.findings("s"), merged.statuses()), (whole.findings("s"), whole.statuses()));
        assert_eq!(merged.json()["benchmarks"], whole.json()["benchmarks"]);
    }

    let project = project.plan(&(plan + "task \"ship\" { needs \"g\"; run \"true\"; }"));
    let parts = ["1/2", "2/2"].map(|shard| project.apply(&["--shard", shard]).stdout.matches("\"test_id\"").count());
    assert!(parts.contains(&0), "a task must not ship on one shard's cases: {parts:?}");
}
