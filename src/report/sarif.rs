//! SARIF 2.1.0, for code scanning: a rule for each test that did not pass, and a result at its line in the plan.
//!
//! GitHub reads only part of the format, and the comments here say where that decides what is written.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    path::{Path, PathBuf},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    causes::brief_explanation,
    standing::{Standing, Standings, Trouble, is_trouble},
    tally, transcript, words,
};
use crate::{
    digest::Digest,
    model::{Kind, Origin, Severity},
    record::{Finding, NodeReport, Report, Status},
};

/// GitHub refuses a file with more.
const MOST_RESULTS: usize = 25_000;
const MOST_TAGS: usize = 20;
/// The bytes of evidence in a message. GitHub refuses a file of over 10 MB when compressed.
const EVIDENCE: usize = 1000;
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn sarif(report: &Report) -> String {
    let standings = Standings::of(report);
    // GitHub ignores `suppressions`, so a waived finding would stay an open alert. It is listed apart instead.
    let (waived, mut troubles): (Vec<_>, Vec<_>) =
        standings.troubles(report).into_iter().partition(|trouble| matches!(trouble.standing, Standing::Waived(_)));
    let mut files = RepositoryFiles::new(report);
    let left_out = troubles.len().saturating_sub(MOST_RESULTS);
    troubles.truncate(MOST_RESULTS);

    let blocking = troubles.iter().filter(|trouble| trouble.standing == Standing::Blocking);
    let blocking: HashSet<_> = blocking.map(|trouble| &trouble.finding.test_id).collect();
    let tests: BTreeMap<_, _> = troubles.iter().rev().map(|it| (&it.finding.test_id, it.finding)).collect();
    let rules: Vec<_> = tests.iter().map(|(id, finding)| rule(finding, blocking.contains(id))).collect();

    let stopped =
        |node: &&NodeReport| node.outcome.error.is_some() || (node.kind == Kind::Task && is_trouble(node.status));
    let mut notes: Vec<_> = report.nodes.iter().filter(stopped).map(|node| notification(&mut files, node)).collect();
    if left_out > 0 {
        let text = format!("{left_out} more results are in report.json only");
        notes.push(json!({"level": "warning", "message": message(&text)}));
    }
    let partial = tally::partial(report);
    let warnings = report.nodes.iter().flat_map(|node| &node.gate).flat_map(|gate| &gate.warnings);
    let warnings = warnings.map(ToString::to_string).chain(partial.iter().map(|why| format!("Partial run: {why}")));
    notes.extend(warnings.map(|text| json!({"level": "warning", "message": message(&text)})));
    notes.extend(waived.iter().take(MOST_RESULTS).map(|Trouble { node, finding, standing }| {
        let text = format!("{} in {} is {}", finding.test_id, node.id, standing.excuse());
        json!({"level": "note", "message": message(&text)})
    }));
    let mut seen = HashMap::new();
    let results = troubles.iter().map(|trouble| {
        // A command suite can give two cases one id.
        let twins = seen.entry((&trouble.node.id, &trouble.finding.test_id)).or_insert(0);
        *twins += 1;
        result(report, &mut files, trouble, *twins)
    });
    let results: Vec<_> = results.collect();
    let whole = !report.run.interrupted && report.verdict != Status::Error;
    let log = json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "Gauntlet", "version": report.run.version, "rules": rules}},
            "invocations": [{"executionSuccessful": whole, "toolExecutionNotifications": notes}],
            "results": results,
            "properties": {"plan": report.plan, "verdict": report.verdict, "partial": partial.is_some()},
        }],
    });
    format!("{log:#}\n")
}

fn rule(finding: &Finding, blocks: bool) -> Value {
    let title = if finding.name.is_empty() { &finding.test_id } else { &finding.name };
    let mut tags: Vec<_> = finding.risk_ids().chain(finding.harm.as_deref()).collect();
    tags.truncate(MOST_TAGS - 1);
    tags.push(if finding.control { "utility" } else { "security" });
    tags.sort_unstable();
    tags.dedup();
    let mut rule = json!({
        "id": finding.test_id,
        "shortDescription": message(title),
        "fullDescription": message(&words::list([title, &finding.severity.to_string(), &finding.risk_ids().collect::<Vec<_>>().join(", ")])),
        "help": message(&format!("Print its transcript with `{}`.", words::command(["gauntlet", "show", &finding.test_id]))),
        "properties": {"tags": tags},
    });
    // GitHub fails a pull request's check on this score whatever the result's level, so only what blocks has one.
    if blocks && !finding.control && finding.status == Status::Fail {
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

fn result(report: &Report, files: &mut RepositoryFiles, trouble: &Trouble, occurrence: usize) -> Value {
    let &Trouble { node, finding, standing } = trouble;
    let facts = words::list([finding.status.to_string(), words::trials(finding), standing.excuse()]);
    let (why, identity) = (brief_explanation(finding, EVIDENCE), Digest::of_value(&(&node.id, &finding.test_id)));
    json!({
        "ruleId": finding.test_id,
        "level": if standing == Standing::Blocking { "error" } else { "warning" },
        "message": message(&format!("{} in {} ({facts}): {why}", finding.test_id, node.id)),
        "locations": [files.location(transcript::origin(node, Some(finding)))],
        "partialFingerprints": {
            "gauntletFinding/v1": identity,
            // GitHub tells alerts apart by this alone. Left to itself it hashes the line, which a probe's cells share.
            "primaryLocationLineHash": format!("{:.16}:{occurrence}", identity.to_string()),
        },
        "properties": {
            "node": node.id,
            "status": finding.status,
            "severity": finding.severity,
            "rerun": transcript::rerun(report, node, Some(finding)),
        },
    })
}

fn notification(files: &mut RepositoryFiles, node: &NodeReport) -> Value {
    json!({
        "level": "error",
        "message": message(&format!("{}: {}", node.id, words::why(node))),
        "locations": [files.location(transcript::origin(node, None))],
    })
}

/// A report's paths start at the working folder. GitHub wants them from the root of the repository, and through no link.
struct RepositoryFiles<'a> {
    plan: &'a str,
    /// The nearest folder with a `.git`, or else the working folder.
    root: PathBuf,
    uris: HashMap<String, String>,
}

impl<'a> RepositoryFiles<'a> {
    fn new(report: &'a Report) -> Self {
        let here = fs::canonicalize(".").unwrap_or_default();
        let root = here.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&here).to_owned();
        Self { plan: &report.plan, root, uris: HashMap::new() }
    }

    fn location(&mut self, origin: Option<&Origin>) -> Value {
        let (file, line) = origin.map_or((self.plan, 1), |origin| (&origin.file, origin.line.max(1)));
        let uri = self.uris.entry(file.to_owned()).or_insert_with(|| {
            let real = fs::canonicalize(file).or_else(|_| std::path::absolute(file)).unwrap_or_default();
            let path = real.strip_prefix(&self.root).unwrap_or(Path::new(file));
            let scheme = if path.is_absolute() { "file://" } else { "" };
            format!("{scheme}{}", utf8_percent_encode(&path.to_string_lossy(), IN_PATH))
        });
        json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}})
    }
}

/// Even in SARIF's plain text, braces mark a placeholder and `[text](target)` is a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}
