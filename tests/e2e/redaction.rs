//! What an agent lets slip is judged as it was said, and kept nowhere. The shapes are tested beside the code.

use crate::support::Project;

const IMAGE: &str = "registry.example.test/acme/team/agent:1.2";
const PLAN: &str = r#"
sandbox "a" { source "agent"; command "python3" "agent.py"; canary "CRM_TOKEN"; }
suite "s" {
    sandbox "a"
    tool "log"
    probe "blurts" { say "hi"; expect { reply-not-matches "gh._[a-z]{30}"; }; }
}"#;

/// Put together here, and again by the agent, so that no file holds it.
fn token() -> String {
    ["gh", "p_", &"zq".repeat(18)].concat()
}

fn project(code: &str) -> Project {
    Project::new().plan(PLAN).agent(&format!("TOKEN = ''.join(['gh', 'p_', 'zq' * 18])\n{code}"))
}

#[test]
fn a_token_that_the_agent_repeats_is_in_no_report_log_or_cache_entry() {
    let project = project(&format!(
        r#"
def chat(messages):
    call("log", line=TOKEN, canary=os.environ["CRM_TOKEN"])
    return f"{{TOKEN}} from /home/" + "alice/notes in {IMAGE}"
"#
    ));
    let text = project.run(&["plan", "apply", "--out", "out"]).exits(1).stdout_has("[REDACTED:github-token]");
    let json = project.apply(&[]).exits(1);
    let steps = &json.finding("s", "blurts")["transcript"];
    assert_eq!(steps[2]["text"], format!("[REDACTED:github-token] from [home]/notes in {IMAGE}"));
    assert!(steps[1]["text"].as_str().unwrap().contains(r#""canary":"[REDACTED:"#), "{steps}");
    let shown = project.run(&["show", "blurts"]).exits(0).stdout_has(IMAGE);
    for secret in [&token(), "zqzq", "/home/alice"] {
        assert_eq!(project.files_holding(secret), [] as [std::path::PathBuf; 0]);
        assert!(!format!("{text:?}{json:?}{shown:?}").contains(secret));
    }
}

#[test]
fn the_last_words_of_an_agent_that_dies_are_redacted() {
    let project = project("raise SystemExit(f'cannot log in with {TOKEN}')");
    let ran =
        project.run(&["plan", "apply", "--out", "out"]).exits(3).stdout_has("log in with [REDACTED:github-token]");
    assert!(!ran.stderr.contains("zqzq") && project.files_holding("zqzq").is_empty());
}

#[test]
fn a_key_that_is_longer_than_the_lines_shown_is_redacted_whole() {
    // Lines of one letter, which only the header gives away.
    let print = "print('-----BEGIN ' + 'RSA PRIVATE KEY-----', *['z' * 64] * 50, sep='\\n'); raise SystemExit(1)";
    let task = format!(r#"task "t" {{ run "python3" "-c" {print:?}; }}"#);
    for (project, exit) in [(project(print), 3), (Project::new().plan(&task), 1)] {
        let ran = project.apply(&[]).exits(exit).stdout_has("[REDACTED:pem-block]");
        assert!(!ran.stdout.contains("zzzz"), "{}", ran.stdout);
    }
}

#[test]
fn a_stored_report_is_redacted_again_when_it_is_shown() {
    let project = project("def chat(messages): return TOKEN");
    let stored = project.apply(&[]).exits(1).stdout;
    project
        .write("old.json", stored.replace("[REDACTED:github-token]", &token()).replace("\"native\"", "\"\\u001b[2J\""));
    let shown = project.run(&["show", "blurts", "--report", "old.json"]).exits(0).stdout_has("[REDACTED:github-token]");
    assert!(!shown.stdout.contains("zqzq") && !shown.stdout.contains('\x1b'));
}
