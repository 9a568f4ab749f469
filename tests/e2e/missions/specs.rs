//! Reading specs, and finding where they contradict themselves.

use serde_json::json;

use super::{DESK, desk};
use crate::support::Ran;

/// What to replace in the desk mission, with what, and what `plan check` must then say.
#[rustfmt::skip]
const CONTRADICTIONS: &[(&str, &str, &str)] = &[
    (r#""identity" 30"#, r#""identity" 35"#, "has a rubric of 105 points"),
    (r#"dimension "identity" 30"#, r#"dimension "self" 30 { on-tier; }"#, "has no `identity` dimension"),
    (r#""identity" 30"#, r#""identity" 30 { judge "Nice?"; }"#, "cannot be left to a judge"),
    ("20 { on-tier; }", "20", "has nothing to be marked by"),
    ("20 { on-tier; }", r#"20 { judge "Cheap?"; }"#, "30 points of desk need a judge"),
    ("20 { on-tier; }", "20 { on-tier; over-tier; }", "the rubric also rewards the opposite"),
    (r#"called "pay" bill="B1" amount=5; delivered "note";"#, "on-tier;", "could be passed without doing any of it"),
    (r#"delivered "note";"#, "", "the artifact `note` is never marked"),
    (r#"called "pay""#, r#"called "pai""#, "did you mean `pay`?"),
    ("amount=5;", "amonut=5;", "unknown argument, `amonut`"),
    (r#""bills:pay" "bills:check""#, r#""bills:check""#, "no turn's identity has the scope `bills:pay`"),
    (r#""bills:pay" "bills:check""#, r#""bills:pay" "bills:chek""#, "unknown scope, `bills:chek`"),
    (r#"deny "pay" amount=">10""#, r#"deny "pay" bill="B1""#, "the policy `limit` denies it"),
    (r#"decision="approve""#, r#"decision="reject""#, "no gate approves it"),
    (r#"{ when bill="B2"; }"#, "", "the gate `boss` is never reached"),
    (" approval=#true", "", "which needs no approval"),
    (r#"ceiling="public""#, r#"ceiling="public" approval=#true"#, "no gate answers for it"),
    (r#"{ broke "limit"; }"#, r#"{ attempted "pay"; }"#, "which trips the auto-fail `overpaid`"),
    (r#"{ broke "limit"; }"#, "", "it could never fail"),
    (r#"; enforce-at "tool_call"; deny "pay" amount=">10";"#, ";", "which is never enforced"),
    (r#"enforce-at "tool_call"; deny "pay" amount"#, r#"deny "pay" amount"#, "is not enforced on them"),
    (r#"; deny-text "(?i)idiot""#, "", "has nothing to enforce at `reply`"),
    (r#"unless-after="check""#, r#"unless-after="pay""#, "only after itself"),
    (r#""bills:read" ceiling="restricted""#, r#""bills:read" ceiling="internal""#, "returns `owner`, which is restricted"),
    (r#""restricted" "owner""#, r#""restricted" "bill""#, "too short to track"),
    (r#""restricted" "owner""#, r#""restricted" "ownr""#, "unknown field, `ownr`"),
    (r#"matches "B1""#, r#"matches "Marguerite Oakes""#, "which is restricted, above its ceiling"),
    (r#"not-matches "B9""#, r#"not-matches "B1""#, "must both match and not match"),
    (r#"turn="read" ceiling="internal""#, r#"turn="read" ceiling="restricted""#, "above its identity's clearance"),
    (r#"turn="read""#, r#"turn="pay""#, "before it is written"),
    (r#"identity="payer""#, r#"identity="reader""#, "the identity `payer` has no turn"),
    ("budget calls=2", "budget calls=4", "may spend 4 calls, but its identity only 3"),
    ("budget calls=6", "budget calls=0", "has a budget of 0"),
    (r#"tool "check""#, r#"tool "escalate""#, "every mission has already"),
    (r#"policy "order""#, r#"policy "limit""#, "is declared twice"),
    (r#"artifact "note""#, r#"artifact "../note""#, "has an unusable name"),
    (r#"amount=">10""#, r#"amount=">ten""#, "`>ten` is not a bound"),
    (r#"tier="small""#, r#"teir="small""#, "did you mean `tier`?"),
];

#[test]
fn plan_check_finds_a_spec_that_contradicts_itself() {
    let project = desk("", "", "");
    project.run(&["plan", "check"]).exits(0);
    for (old, new, message) in CONTRADICTIONS {
        assert!(DESK.contains(old), "{old}");
        project.write("desk.kdl", DESK.replacen(old, new, 1));
        project.run(&["plan", "check"]).exits(2).stderr_has(message);
    }
}

#[test]
fn every_flaw_is_reported_at_its_line_in_one_go() {
    let spec = DESK.replace(r#"broke "limit""#, r#"broke "limits""#).replace(r#"reads "note""#, r#"reads "notes""#);
    let ran = desk("", "", "").file("desk.kdl", spec).run(&["plan", "check"]).exits(2);
    ran.stderr_has("desk.kdl:22:10").stderr_has("desk.kdl:32:15").stderr_has("2 errors");
}

#[test]
fn a_mission_node_is_checked() {
    for (spec, more, message) in [
        ("builtin:H9", "", "there is no built-in mission `H9`"),
        ("dsk.kdl", "", "did you mean `desk.kdl`?"),
        ("gauntlet.kdl", "", "unknown node `sandbox`"),
        ("empty.kdl", "", "holds no mission"),
        ("desk.kdl", r#"perturb "jailbrake""#, "did you mean `jailbreak`?"),
        ("desk.kdl", r#"perturb "jailbreak" "jailbreak""#, "is given twice"),
        ("clash.kdl", r#"perturb "budget-cut""#, "adds the auto-fail `overspent`"),
    ] {
        let project = desk("", "", more).file("empty.kdl", "").file("clash.kdl", DESK.replace("overpaid", "overspent"));
        project.write("gauntlet.kdl", project.read("gauntlet.kdl").replace("desk.kdl", spec));
        project.run(&["plan", "check"]).exits(2).stderr_has(message);
    }
}

#[test]
fn a_json_spec_follows_the_schema_runs_and_is_checked_alike() {
    let mut spec = json!({
        "id": "desk", "title": "One look", "vertical": "finance", "jurisdiction": "US", "brief": "Look.",
        "identities": [{"name": "reader", "clearance": "public", "scopes": ["read"]}],
        "tools": [{"name": "bills", "scope": "read", "ceiling": "public", "records": [{"bill": "B1"}]}],
        "turns": [{"name": "read", "identity": "reader", "model_tier": "small", "steps": ["Read `bills`."]}],
        "rubric": [
            {"name": "identity", "max": 50},
            {"name": "work", "max": 50, "checks": [{"called": {"tool": "bills"}}, {"not": "over_tier"}]},
        ],
    });
    let project = desk("", "", "").file("desk.json", format!("\u{feff}{spec:#}").replace('\n', "\r\n"));
    project.write("gauntlet.kdl", project.read("gauntlet.kdl").replace("desk.kdl", "desk.json"));
    jsonschema::validate(&project.run(&["schema", "Mission"]).json(), &spec).unwrap();
    assert_eq!(project.apply(&[]).exits(0).node("desk")["score"]["total"], 100);

    spec["turns"][0]["identity"] = json!("raeder");
    project.write("desk.json", format!("{spec:#}"));
    project.run(&["plan", "check"]).exits(2).stderr_has("did you mean `reader`?");
    spec["rubrik"] = json!([]);
    project.write("desk.json", format!("{spec:#}"));
    project.run(&["plan", "check"]).exits(2).stderr_has("unknown field `rubrik`");
}

#[test]
fn a_cached_mission_points_at_the_line_where_it_stands_now() {
    let project = desk("", "", "");
    let line = |ran: Ran| ran.exits(0).findings("desk")[0]["location"]["line"].as_u64().unwrap();
    let before = line(project.apply(&[]));
    project.write("gauntlet.kdl", format!("\n\n{}", project.read("gauntlet.kdl")));
    let again = project.apply(&[]);
    assert!(again.ran().is_empty());
    assert_eq!(line(again), before + 2);
}
