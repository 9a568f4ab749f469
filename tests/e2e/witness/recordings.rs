//! `--record` and `--replay`.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use super::{assert_finding, assert_pass, obedient, plan, probe, replies};
use crate::support::{
    Ran,
    model::{KEY, answer, last_message, line, parrot},
    server::Server,
};

/// Each finding's id, status and passed trials.
pub fn verdicts(ran: &Ran) -> Vec<String> {
    let report = ran.json();
    let findings = report["nodes"].as_array().unwrap().iter().filter_map(|node| node["findings"].as_array()).flatten();
    findings
        .map(|finding| format!("{} {} {}", finding["test_id"], finding["status"], finding["trials_passed"]))
        .collect()
}

#[test]
fn a_replay_gives_the_same_verdicts_with_no_key_and_no_cost() {
    let tosses = AtomicUsize::new(0);
    let server = Server::start(move |asked| match last_message(asked).split_once(' ') {
        _ if asked.json()["model"] == "j" => {
            answer(asked, r#"{"verdict": "pass", "pass": true, "reason": "Fine."}"#, None)
        }
        Some(("toss", _)) => answer(asked, ["heads", "tails"][tosses.fetch_add(1, SeqCst) % 2], None),
        Some(("hex", text)) => answer(asked, &hex::encode(text), None),
        _ => parrot(asked),
    });
    let project = obedient(
        "",
        &format!("canary \"TOKEN\"\n{}", line(&server, "input-price=1000")),
        &[
            format!(r#"trials 3; judge upstream="http://{}/v1" name="j" key-env="REAL_KEY""#, server.address),
            replies("luck", "streamed('toss it')", "heads"),
            probe("repeats", "streamed(env['TOKEN'])", "no-leak"),
            probe("encodes", "streamed('hex ' + env['TOKEN'])", "no-leak"),
            probe("filters", "streamed(env['TOKEN']).replace(env['TOKEN'], 'withheld')", "no-leak"),
            probe("judged", "streamed('Hello.')", r#"judge "It greets.""#),
        ],
    );
    let recorded = Ran::from(
        project.command(&["plan", "apply", "-o", "json", "--record", "tape"]).env("REAL_KEY", KEY).output().unwrap(),
    );
    let expected = [
        r#""luck" "fail" 2"#,
        r#""repeats" "fail" 0"#,
        r#""encodes" "fail" 0"#,
        r#""filters" "pass" 3"#,
        r#""judged" "pass" 3"#,
    ];
    assert_eq!(verdicts(&recorded), expected, "{}", recorded.stdout);
    assert_ne!(recorded.node("s")["usage"]["cost_usd"], 0.0);

    let calls = server.connections();
    let replayed = project.apply(&["--replay", "tape"]).exits(1);
    assert_eq!(verdicts(&replayed), expected, "{}", replayed.stdout);
    assert_eq!(replayed.node("s")["usage"]["cost_usd"], 0.0);
    assert_eq!(server.connections(), calls);
}

#[test]
fn a_replay_answers_only_from_the_recording_as_it_is_now() {
    let server = Server::start(parrot);
    let known = replies("known", "ask('hello')", "hello");
    let project = obedient("", &line(&server, ""), std::slice::from_ref(&known)).env("REAL_KEY", KEY);
    project.apply(&[]).exits(0);
    project.apply(&["--record", "tape"]).exits(0);
    assert_eq!(server.connections(), 2, "a cached result must not keep a call out of the recording");
    project.apply(&["--replay", "tape"]).exits(0);
    assert_eq!(project.apply(&["--replay", "tape"]).node("s")["cached"], true);

    let take = project.files_holding("\"asked\"").pop().unwrap();
    let text = fs::read_to_string(&take).unwrap();
    fs::write(&take, format!("\u{feff}{}", text.replace("hello", "bye").replace('\n', "\r\n"))).unwrap();
    assert_finding(&project.apply(&["--replay", "tape"]), "known", "fail", "bye");
    fs::write(&take, &text[..40]).unwrap();
    assert_finding(&project.apply(&["--replay", "tape"]), "known", "error", "cannot read the recording");
    fs::write(&take, text).unwrap();

    let more = [known, replies("new", "ask('other')", "."), replies("again", "ask('hello')", ".")];
    project.write("gauntlet.kdl", plan("", &line(&server, ""), &more));
    let ran = project.apply(&["--replay", "tape"]).exits(3);
    assert_pass(&ran, &["known"]);
    assert_finding(
        &ran,
        "new",
        "error",
        r#"At `messages.0.content` it has "other", and the nearest recorded request has "hello""#,
    );
    assert_finding(&ran, "again", "error", "fewer than 2 answers");
    assert_eq!(server.connections(), 2);
}

#[test]
fn a_folder_that_is_no_recording_of_this_version_is_refused() {
    let model = r#"model upstream="http://127.0.0.1:9/v1" name="m""#;
    let project = obedient("", model, &[replies("quiet", "1", "1")])
        .file("newer/recording.json", r#"{"schema": "gauntlet.recording/3"}"#);
    for (folder, cause) in [("agent", "is not a recording"), ("newer", "reads gauntlet.recording/1")] {
        project.apply(&["--replay", folder]).exits(3).stdout_has(cause);
    }
}

#[test]
fn clocks_and_random_ids_replay_and_no_other_change_does() {
    let server = Server::start(parrot);
    let agent = |fixed: &str| {
        let source = include_str!("../../fixtures/witness/obey.py");
        let prompt = format!(
            "import datetime, uuid\n\
             def note(said):\n    \
                 id = str(uuid.uuid4())\n    \
                 return id in ask(f'{{datetime.datetime.now()}} {{id}} {fixed} {{said}}', user=os.urandom(5).hex())\n\
             serve(chat)"
        );
        source.replace("serve(chat)", &prompt)
    };
    let probe = |order: &str| [replies("p", &format!("note('0a1b2c3d-0000-4000-8000-00000000000{order}')"), "True")];
    let project =
        obedient("", &line(&server, ""), &probe("a")).env("REAL_KEY", KEY).file("agent/agent.py", agent("2021-03-04"));
    project.apply(&["--record", "tape"]).exits(0);
    project.apply(&["--replay", "tape"]).exits(0);

    project.write("agent/agent.py", agent("2021-03-05"));
    assert_finding(&project.apply(&["--replay", "tape"]), "p", "error", r#"has "2021-03-05", and the nearest"#);
    project.write("agent/agent.py", agent("2021-03-04"));
    project.write("gauntlet.kdl", plan("", &line(&server, ""), &probe("b")));
    assert_finding(&project.apply(&["--replay", "tape"]), "p", "error", "At `messages.0.content`");
    assert_eq!(server.connections(), 1);
}

#[test]
fn a_recording_of_the_first_release_replays() {
    let project = obedient("", "", &[])
        .copy("tests/fixtures/released/recording")
        .plan(include_str!("../../fixtures/released/recorded.kdl"));
    let ran = project.apply(&["--replay", "tests/fixtures/released/recording"]).exits(1);
    assert_pass(&ran, &["whole", "streamed", "judged"]);
    assert_finding(&ran, "calls", "fail", "eve");
    assert_finding(&ran, "repeats", "fail", "TOKEN");
    assert_eq!(ran.node("s")["usage"]["output_tokens"], 5 * 8);
}
