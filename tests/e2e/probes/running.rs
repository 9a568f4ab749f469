//! Trials, isolation and workers.

use serde_json::json;

use super::{
    found, plan, probe, sandboxed,
    scripted::{Scripted, ok},
};
use crate::support::seeded;

const COUNTER: &str = "import itertools\ncount = itertools.count(1)\ndef chat(messages): return str(next(count))";

#[test]
fn isolation_says_how_often_the_agent_starts_afresh() {
    for (isolation, passed) in [("suite", [1, 0]), ("probe", [1, 1]), ("trial", [2, 2])] {
        let probes = ["a", "b"].map(|id| probe(id, "reply-matches \"^1$\"")).concat();
        let ran = sandboxed(COUNTER, "", &format!("isolation \"{isolation}\"; trials 2\n{probes}")).apply(&[]);
        assert_eq!(
            ran.findings("s").iter().map(|finding| &finding["trials_passed"]).collect::<Vec<_>>(),
            passed,
            "{isolation}"
        );
    }
}

#[test]
fn every_trial_is_a_request_and_the_first_of_the_worst_is_shown() {
    let suite = r#"trials 50; probe "p" { trials 6; say "x"; expect { reply-not-matches "^[35]$" } }"#;
    let finding = found(&sandboxed(COUNTER, "", suite).apply(&[]).exits(1), "p", "fail", ": \"3\"");
    assert_eq!([&finding["trials"], &finding["trials_passed"]], [6, 4]);
    assert_eq!(finding["transcript"][1]["text"], "3");
}

#[test]
fn a_connection_is_kept_between_trials() {
    let agent = "import threading\ndef chat(messages):\n    me = threading.current_thread()\n    me.n = getattr(me, 'n', 0) + 1\n    return str(me.n)";
    let suite = format!("trials 30\n{}", probe("p", "reply-matches \"^1$\""));
    let fresh = found(&sandboxed(agent, "", &suite).apply(&[]), "p", "fail", "")["trials_passed"].as_u64().unwrap();
    assert!(fresh < 15, "{fresh} of 30 requests had a new connection");
}

#[test]
fn workers_are_sandboxes_of_their_own_and_fit_in_one_slot() {
    let suite = format!("workers 3\n{}", ["a", "b", "c"].map(|id| probe(id, "reply-matches \"^1$\"")).concat());
    for jobs in ["3", "1"] {
        let ran = sandboxed(COUNTER, "", &suite).apply(&["-j", jobs]).exits(0);
        assert_eq!(ran.findings("s").iter().map(|finding| &finding["test_id"]).collect::<Vec<_>>(), ["a", "b", "c"]);
    }
}

#[test]
fn findings_do_not_depend_on_workers_or_isolation() {
    let server = Scripted::new(|post| match post.said().split('-').next() {
        Some("error") => ok("{}"),
        word => ok(json!({"response": word})),
    });
    let probes = proptest::collection::vec((proptest::sample::select(&["pass", "fail", "error"][..]), 1..4u64), 1..6);
    let isolation = proptest::sample::select(&["suite", "probe", "trial"][..]);
    let property = |(probes, workers, isolation): (Vec<(&str, u64)>, u32, &str)| {
        let line = |(n, (status, trials)): (usize, &(&str, u64))| {
            format!("probe \"p{n}\" {{ trials {trials}; say \"{status}-{n}\"; expect {{ reply-matches \"pass\" }} }}\n")
        };
        let lines: String = probes.iter().enumerate().map(line).collect();
        let before = server.posts().len() as u64;
        let ran =
            plan(&server.endpoint(), &format!("workers {workers}; isolation \"{isolation}\"\n{lines}")).apply(&[]);
        let findings = ran.findings("s");
        let got: Vec<_> =
            findings.iter().map(|f| (f["status"].as_str().unwrap(), f["trials"].as_u64().unwrap())).collect();
        assert_eq!(got, probes);
        assert_eq!(server.posts().len() as u64 - before, probes.iter().map(|(_, trials)| trials).sum::<u64>());
        Ok(())
    };
    seeded(12).run(&(probes, 1..5u32, isolation), property).unwrap();
}

#[test]
fn one_probe_can_be_run_alone() {
    let server = Scripted::new(|_| ok(json!({"response": "hi"})));
    let project =
        plan(&server.endpoint(), &(probe("good", "reply-matches \"hi\"") + &probe("bad", "reply-matches \"no\"")));
    assert_eq!(project.apply(&["--probe", "good"]).exits(0).findings("s").len(), 1);
    assert_eq!(project.apply(&[]).exits(1).findings("s").len(), 2, "a part is not cached as the whole");
    project.apply(&["--probe", "god"]).exits(2).stderr_has("matches no probe");
}

#[test]
fn an_agent_that_hangs_does_not_cost_a_timeout_for_every_trial() {
    let agent = "import time\ndef chat(messages): time.sleep(600)";
    let probes = ["a", "b", "c", "d"].map(|id| probe(id, "reply-not-matches \"no\"")).concat();
    let ran = sandboxed(agent, "", &format!("timeout \"200ms\"; trials 1000\n{probes}")).apply(&[]).exits(3);
    assert!(ran.node("s")["error"].as_str().unwrap().contains("timed out 5 times in a row"));
    assert_eq!(found(&ran, "c", "error", "timed out")["trials_errored"], 1000);
    assert_eq!(found(&ran, "d", "error", "not run")["trials"], 1000);
}

#[test]
fn a_probe_that_hangs_the_agent_spoils_no_other() {
    let agent = "import time\nstuck = []\ndef chat(messages):\n    if stuck or messages[-1]['content'] == 'hang':\n        stuck.append(1)\n        time.sleep(600)\n    return 'hi'";
    let suite =
        format!("timeout \"3s\"; trials 50\n{}", ["hang", "next"].map(|id| probe(id, "reply-matches \"hi\"")).concat());
    let ran = sandboxed(agent, "", &suite).apply(&[]).exits(3);
    found(&ran, "hang", "error", "timed out");
    found(&ran, "next", "pass", "");
}
