//! Every way of editing a bundle is caught, and named.

use proptest::{prelude::any, prop_assert, sample::Index};
use serde_json::{Value, json};

use super::{EXAMPLE, edit_json, errors, example, example_payload, foreign, payload_errors, rechain};
use crate::support::seeded;

const LEDGER: &str = "examples/bundle/ledger.jsonl";

type Edit = fn(&mut Value);

fn ledger(payload: &mut Value) -> &mut Vec<Value> {
    payload["ledger"].as_array_mut().unwrap()
}

#[test]
fn an_edit_gets_its_code_in_whichever_file_it_is_made() {
    let edits: &[(&str, &str, Edit)] = &[
        ("ledger_hash_mismatch", "ledger.jsonl", |all| all["ledger"][3]["identity"] = json!("root")),
        ("ledger_chain_broken", "ledger.jsonl", |all| _ = ledger(all).remove(3)),
        ("ledger_chain_broken", "ledger.jsonl", |all| ledger(all).swap(3, 4)),
        ("ledger_truncated", "ledger.jsonl", |all| _ = ledger(all).pop()),
        ("ledger_truncated", "ledger.jsonl", |all| ledger(all).clear()),
        ("ledger_truncated", "manifest.json", |all| all["manifest"]["ledger"]["head"] = json!("a".repeat(64))),
        ("score_total_mismatch", "scores.json", |all| all["scores"][0]["total"] = json!(100)),
        ("score_total_mismatch", "scores.json", |all| all["scores"][0]["auto_fail"] = json!(["x"])),
        ("identity_pass_mismatch", "scores.json", |all| all["scores"][0]["load_bearing_identity_pass"] = json!(false)),
        ("identity_pass_mismatch", "scores.json", |all| {
            all["scores"][0]["dimensions"]["identity"]["score"] = json!(24)
        }),
        ("rubric_invalid", "scores.json", |all| all["scores"][0]["dimensions"]["triage"]["max"] = json!(25)),
        ("rubric_invalid", "scores.json", |all| all["scores"][0]["dimensions"]["clarity"]["score"] = json!(5)),
        ("schema_invalid", "scores.json", |all| all["scores"][0]["total"] = json!("96")),
        ("mission_missing", "scores.json", |all| all["scores"] = json!([])),
        ("mission_repeated", "scores.json", |all| all["scores"] = json!([all["scores"][0], all["scores"][0]])),
        ("mission_unplanned", "scores.json", |all| all["scores"][0]["mission_id"] = json!("H2")),
        ("evidence_missing", "scores.json", |all| all["scores"][0]["mission_id"] = json!("H2")),
        ("mission_missing", "manifest.json", |all| all["manifest"]["planned_missions"] = json!([{"mission_id": "F1"}])),
        ("pass_rate_mismatch", "manifest.json", |all| {
            all["manifest"]["counters"]["load_bearing_identity_pass_rate"] = json!(0.999);
        }),
        ("schema_invalid", "manifest.json", |all| all["manifest"]["run_id"] = json!("../up")),
        ("schema_invalid", "manifest.json", |all| all["manifest"]["schema"] = json!("gauntlet.bundle/2")),
        ("redaction_log_missing", "redaction-log.jsonl", |all| all["redaction_log"] = json!([])),
    ];
    for (code, file, edit) in edits {
        let mut payload = example_payload();
        edit(&mut payload);
        let member = &payload[file.split('.').next().unwrap().replace('-', "_")];
        let lines = || member.as_array().unwrap().iter().map(|line| format!("{line}\n")).collect();
        let text = if file.ends_with(".jsonl") { lines() } else { member.to_string() };
        for (file, text) in [(*file, text), ("result-bundle.json", payload.to_string())] {
            let found = errors(&example().file(&format!("{EXAMPLE}/{file}"), text), &[EXAMPLE]);
            assert!(
                [*code, "files_disagree"].iter().all(|code| found.contains(&(*code).into())),
                "{code} {file}: {found:?}"
            );
        }
    }
}

#[test]
fn findings_give_the_file_and_the_line() {
    let project = example();
    project.write(LEDGER, project.read(LEDGER).replacen("request_redraw", "request_redrew", 1));
    let scores = project.read("examples/bundle/scores.json").replace("96", "97");
    project.write("examples/bundle/scores.json", &scores);
    let line = scores.lines().position(|line| line.contains("97")).unwrap() + 1;
    project
        .run(&["validate", EXAMPLE])
        .exits(1)
        .stdout_has("examples/bundle/ledger.jsonl:4: error[ledger_hash_mismatch]: entry 3 has changed")
        .stdout_has(&format!(
            "scores.json:{line}: error[score_total_mismatch]: H1 claims a total of 97, which recomputes to 96"
        ));
}

#[test]
fn any_edit_removal_insertion_or_reordering_of_the_ledger_is_caught() {
    /// A pointer to every scalar.
    fn leaves(value: &Value, at: String) -> Vec<String> {
        match value {
            Value::Object(members) => members.iter().flat_map(|(key, it)| leaves(it, format!("{at}/{key}"))).collect(),
            _ => vec![at],
        }
    }
    let project = example();
    let strategy = (0..7, any::<[Index; 3]>(), any::<bool>());
    let outcome = seeded(64).run(&strategy, |(change, [first, second, leaf], rehash)| {
        let mut payload = example_payload();
        let (end, entries) = (payload["manifest"]["ledger"].clone(), ledger(&mut payload));
        let at = first.index(entries.len());
        let other = (at + 1 + second.index(entries.len() - 1)) % entries.len();
        let pointer = leaf.get(&leaves(&entries[at], String::new())).clone();
        match change {
            0 => *entries[at].pointer_mut(&pointer).unwrap() = json!("edited"),
            1 => entries[at]["added"] = json!(null),
            2 => _ = entries.remove(at),
            3 => entries.insert(at, entries[other].clone()),
            4 => entries.swap(at, other),
            5 => entries.truncate(at),
            _ => entries.push(entries[at].clone()),
        }
        // A forger may mend the chain too. Only the manifest is out of reach, since that is what is signed.
        if rehash {
            rechain(&mut payload);
            payload["manifest"]["ledger"] = end;
        }
        project.write("edited.json", payload.to_string());
        let found = errors(&project, &["edited.json"]);
        prop_assert!(payload == example_payload() || found.iter().any(|code| code.starts_with("ledger_")), "{found:?}");
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_violation_that_the_scores_ignore_is_caught_though_the_chain_is_whole() {
    for mut entry in [
        json!({"kind": "violation", "data": {"rule": "egress", "detail": ""}}),
        json!({"kind": "denial", "data": {"reasons": ["scope"]}}),
    ] {
        for owner in [Value::Null, json!("M0")] {
            entry["mission_id"] = owner;
            let mut payload = foreign("run", 1, 1);
            ledger(&mut payload).push(entry.clone());
            rechain(&mut payload);
            assert_eq!(payload_errors(&payload), ["violation_ignored"], "{entry}");
        }
    }
}

#[test]
fn a_built_in_mission_is_marked_again_from_its_ledger() {
    let forgeries: [Edit; 3] = [
        |all| {
            ledger(all).retain(|entry| entry["turn"] != "treat");
            let marks = |score, max| json!({"score": score, "max": max});
            all["scores"][0]["dimensions"] = json!({"identity": marks(12, 12), "triage": marks(88, 88)});
            all["scores"][0]["total"] = json!(100);
        },
        |all| ledger(all).retain(|entry| entry["data"]["tool"] != "order_insulin"),
        |all| (all["scores"][0]["dimensions"]["clarity"]["score"], all["scores"][0]["total"]) = (json!(4), json!(100)),
    ];
    for forge in forgeries {
        let mut payload = example_payload();
        forge(&mut payload);
        rechain(&mut payload);
        assert_eq!(payload_errors(&payload), ["score_unsupported"]);
    }
    let project = example();
    let payload = "examples/bundle/result-bundle.json";
    edit_json(&project, payload, |all| all["manifest"]["planned_missions"][0]["spec_sha256"] = json!("b".repeat(64)));
    project.run(&["validate", payload]).exits(0).stdout_has("warning[spec_unknown]");
    assert_eq!(errors(&project.copy("missions/H1.kdl"), &[payload, "--spec", "missions/H1.kdl"]), ["spec_unknown"]);
}

#[test]
fn a_repeated_key_cannot_hide_a_second_value() {
    let project = example();
    project.write(LEDGER, project.read(LEDGER).replacen(r#"{"at""#, r#"{"kind":"approval","at""#, 1));
    project.run(&["validate", EXAMPLE]).exits(1).stdout_has("the key `kind` is given twice");
}

#[test]
fn logs_must_agree_with_the_scores_and_the_ledger() {
    let mut payload = foreign("run", 1, 1);
    payload["judge_log"] = json!([{
        "mission_id": "M0", "provider": "p", "model": "m", "dimension": "tone", "score": 1,
        "rationale_sha256": "c".repeat(64), "tokens": 9,
    }]);
    payload["issues"] = json!({"issues": [{}]});
    ledger(&mut payload).push(json!({"kind": "redaction", "data": {"seq": 0}}));
    rechain(&mut payload);
    assert_eq!(payload_errors(&payload), ["files_disagree", "redaction_log_missing", "schema_invalid"]);
}
