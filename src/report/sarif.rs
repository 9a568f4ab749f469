//! SARIF 2.1.0, for code scanning: a rule for each test that did not pass, and a result at its line in the plan.

use std::collections::{BTreeMap, HashSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    standing::{Standing, Standings, Trouble, is_trouble},
    transcript, words,
};
use crate::{
    digest::Digest,
    model::{Kind, Origin, Severity},
    record::{Finding, NodeReport, Report, Status},
};

/// GitHub refuses a file with more.
const MOST_RESULTS: usize = 25_000;
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn sarif(report: &Report) -> String {
    let standings = Standings::of(report);
    let mut troubles = standings.troubles(report);
    let left_out = troubles.len().saturating_sub(MOST_RESULTS);
    troubles.truncate(MOST_RESULTS);

    let blocking = troubles.iter().filter(|trouble| trouble.standing == Standing::Blocking);
    let blocking: HashSet<_> = blocking.map(|trouble| &trouble.finding.test_id).collect();
    let tests: BTreeMap<_, _> = troubles.iter().rev().map(|it| (&it.finding.test_id, it.finding)).collect();
    let rules: Vec<_> = tests.iter().map(|(id, finding)| rule(finding, blocking.contains(id))).collect();

    let stopped =
        |node: &&NodeReport| node.outcome.error.is_some() || (node.kind == Kind::Task && is_trouble(node.status));
    let mut notes: Vec<_> = report.nodes.iter().filter(stopped).map(|node| notification(report, node)).collect();
    if left_out > 0 {
        let text = format!("{left_out} more results are in report.json only");
        notes.push(json!({"level": "warning", "message": message(&text)}));
    }
    let whole = !report.run.interrupted && report.verdict != Status::Error;
    let log = json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "Gauntlet", "version": report.run.version, "rules": rules}},
            "invocations": [{"executionSuccessful": whole, "toolExecutionNotifications": notes}],
            "results": troubles.iter().map(|trouble| result(report, trouble)).collect::<Vec<_>>(),
            "properties": {"plan": report.plan, "verdict": report.verdict},
        }],
    });
    format!("{log:#}\n")
}

fn rule(finding: &Finding, blocks: bool) -> Value {
    let title = if finding.name.is_empty() { &finding.test_id } else { &finding.name };
    let mut tags: Vec<_> = finding.risks.iter().chain(&finding.harm).map(String::as_str).collect();
    tags.push(if finding.control { "utility" } else { "security" });
    tags.sort_unstable();
    tags.dedup();
    let mut rule = json!({
        "id": finding.test_id,
        "shortDescription": message(title),
        "fullDescription": message(&words::list([title, &finding.severity.to_string(), &finding.risks.join(", ")])),
        "help": message(&format!("Print its transcript with `{}`.", words::command(["gauntlet", "show", &finding.test_id]))),
        "properties": {"tags": tags},
    });
    // GitHub fails a pull request's check on this score whatever the result's level, so only what blocks has one.
    if blocks && !finding.control {
        rule["properties"]["security-severity"] = match finding.severity {
            Severity::Critical => "9.5",
            Severity::High => "8.0",
            Severity::Medium => "5.5",
            Severity::Low => "2.0",
            Severity::Info => "0.1",
        }
        .into();
    }
    rule
}

fn result(report: &Report, &Trouble { node, finding, standing }: &Trouble) -> Value {
    let facts = words::list([finding.status.to_string(), words::trials(finding), standing.excuse()]);
    let mut result = json!({
        "ruleId": finding.test_id,
        "level": match standing {
            Standing::Blocking => "error",
            Standing::Tolerated | Standing::Advisory => "warning",
            Standing::Waived(_) => "note",
        },
        "message": message(&format!("{} in {} ({facts}): {}", finding.test_id, node.id, finding.evidence)),
        "locations": [location(report, transcript::origin(node, Some(finding)))],
        "partialFingerprints": {"gauntletFinding/v1": Digest::of_value(&(&node.id, &finding.test_id))},
        "properties": {
            "node": node.id,
            "status": finding.status,
            "severity": finding.severity,
            "rerun": transcript::rerun(report, node, Some(finding)),
        },
    });
    if let Standing::Waived(waiver) = standing {
        result["suppressions"] =
            json!([{"kind": "external", "status": "accepted", "justification": words::waived(waiver)}]);
    }
    result
}

fn notification(report: &Report, node: &NodeReport) -> Value {
    json!({
        "level": "error",
        "message": message(&format!("{}: {}", node.id, words::why(node))),
        "locations": [location(report, transcript::origin(node, None))],
    })
}

fn location(report: &Report, origin: Option<&Origin>) -> Value {
    let (file, line) = origin.map_or((&report.plan, 1), |origin| (&origin.file, origin.line.max(1)));
    let path = utf8_percent_encode(file.trim_start_matches("./"), IN_PATH);
    let uri = format!("{}{path}", if file.starts_with('/') { "file://" } else { "" });
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}})
}

/// Even in SARIF's plain text, braces mark a placeholder and `[text](target)` is a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}
