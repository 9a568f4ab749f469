//! JUnit XML, in the part of the format that both GitLab and Jenkins read.

use std::borrow::Borrow;

use askama::Template;

use super::{
    causes::explanation,
    standing::{Standing, Standings, is_trouble, urgency},
    tally, transcript, words,
};
use crate::{
    model::Kind,
    record::{Finding, NodeReport, Report, Status},
    redact,
};

#[derive(Template)]
#[template(path = "junit.xml")]
struct JunitDocument<'a> {
    report: &'a Report,
    total: Counts,
    suites: Vec<JunitSuite<'a>>,
}

struct JunitSuite<'a> {
    name: &'a str,
    duration_ms: u64,
    properties: Vec<(&'static str, String)>,
    cases: Vec<WrittenCase<'a>>,
}

struct WrittenCase<'a> {
    name: &'a str,
    duration_ms: u64,
    file: Option<&'a str>,
    problem: Option<JunitProblem>,
    /// What to know about a pass.
    output: String,
}

struct JunitProblem {
    /// `failure`, `error` or `skipped`.
    element: &'static str,
    kind: String,
    message: String,
    details: String,
}

struct Counts {
    tests: usize,
    failures: usize,
    errors: usize,
    skipped: usize,
}

pub fn junit(report: &Report) -> String {
    let standings = Standings::of(report);
    let together = |kind, name| {
        let nodes = report.nodes.iter().filter(|node| node.kind == kind);
        let cases: Vec<_> = nodes.map(|node| node_case(node, &standings)).collect();
        let duration_ms = cases.iter().map(|case| case.duration_ms).fold(0, u64::saturating_add);
        (!cases.is_empty()).then_some(JunitSuite { name, duration_ms, properties: Vec::new(), cases })
    };
    let cells = report.nodes.iter().filter(|node| node.kind.is_cell()).map(|node| cell(report, node, &standings));
    let suites: Vec<_> = together(Kind::Task, "tasks")
        .into_iter()
        .chain(cells)
        .chain(together(Kind::Gate, "gates"))
        .chain(partial(report))
        .collect();
    let total = Counts::of(suites.iter().flat_map(|suite| &suite.cases));
    let mut xml = JunitDocument { report, total, suites }.render().expect("the template only formats") + "\n";
    // XML has no way to write these, escaped or not, and a name in a plan may hold one.
    xml.retain(|char| !matches!(char, '\0'..='\x08' | '\x0b'..='\x1f' | '\u{fffe}' | '\u{ffff}'));
    xml
}

/// What a partial run left out stands as one skipped case.
fn partial(report: &Report) -> Option<JunitSuite<'static>> {
    let why = format!("Partial run: {}", tally::partial(report)?);
    let problem = JunitProblem::of(Status::Skipped, Standing::Advisory, &why, || why.clone());
    let case = WrittenCase { name: "the rest of the plan", duration_ms: 0, file: None, problem, output: String::new() };
    Some(JunitSuite { name: "partial run", duration_ms: 0, properties: Vec::new(), cases: vec![case] })
}

fn cell<'a>(report: &Report, node: &'a NodeReport, standings: &Standings) -> JunitSuite<'a> {
    let mut findings: Vec<_> = node.outcome.findings.iter().collect();
    findings.sort_by_key(|finding| urgency(finding));
    let mut cases: Vec<_> = findings.iter().map(|finding| finding_case(report, node, finding, standings)).collect();
    // A cell that broke or never ran must not read as a suite with nothing wrong.
    let explained = findings.iter().any(|finding| is_trouble(finding.status));
    if node.outcome.error.is_some() || (node.status != Status::Pass && !explained) {
        cases.push(node_case(node, standings));
    }
    let mut properties = vec![("cached", node.cached.to_string())];
    if let Some(sandbox) = &node.outcome.sandbox {
        properties.push(("sandbox", words::isolation(sandbox)));
        properties.extend(sandbox.image.clone().map(|image| ("image", image)));
        properties.extend(sandbox.digest.clone().map(|digest| ("digest", digest)));
    }
    JunitSuite { name: &node.id, duration_ms: node.duration_ms, properties, cases }
}

fn finding_case<'a>(
    report: &Report,
    node: &'a NodeReport,
    finding: &'a Finding,
    standings: &Standings,
) -> WrittenCase<'a> {
    let details = || {
        let rerun = format!("Rerun: {}", transcript::rerun(report, node, Some(finding)));
        let parts = [explanation(finding), words::trials(finding), transcript::plain(finding), rerun];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    };
    WrittenCase {
        name: &finding.test_id,
        duration_ms: node.duration_ms / node.outcome.findings.len() as u64,
        file: transcript::origin(node, Some(finding)).map(|origin| origin.file.as_str()),
        problem: JunitProblem::of(finding.status, standings.finding(node, finding), &finding.evidence, details),
        output: if finding.status == Status::Pass { words::trials(finding) } else { String::new() },
    }
}

fn node_case<'a>(node: &'a NodeReport, standings: &Standings) -> WrittenCase<'a> {
    let why = words::why(node);
    // Findings can fail a cell whose runner broke too. This case stands for the runner.
    let status = if node.outcome.error.is_some() && node.kind.is_cell() { Status::Error } else { node.status };
    WrittenCase {
        name: &node.id,
        duration_ms: node.duration_ms,
        file: transcript::origin(node, None).map(|origin| origin.file.as_str()),
        problem: JunitProblem::of(status, standings.node(node), &why, || why.clone()),
        output: words::list(node.gate.iter().flat_map(|gate| &gate.warnings).map(|warning| warning.as_str())),
    }
}

impl JunitProblem {
    fn of(status: Status, standing: Standing, why: &str, details: impl FnOnce() -> String) -> Option<Self> {
        let (element, kind) = match (status, standing) {
            (Status::Pass, _) => return None,
            (Status::Skipped, _) => ("skipped", status.to_string()),
            (_, Standing::Waived(_)) => ("skipped", "waived".into()),
            (Status::Error, _) => ("error", status.to_string()),
            (Status::Fail | Status::Undetermined, _) => ("failure", status.to_string()),
        };
        let excuse = if is_trouble(status) { standing.excuse() } else { String::new() };
        let message = redact::name(&words::list([&excuse, why.lines().next().unwrap_or_default()]));
        // GitLab shows the details alone.
        let details = if excuse.is_empty() { details() } else { format!("({excuse})\n{}", details()) };
        // Both GitLab and Jenkins attach the file that such a line names.
        Some(Self { element, kind, message, details: details.replace("[[ATTACHMENT|", "[[ATTACHMENT\\|") })
    }
}

impl Counts {
    fn of<'a>(cases: impl Iterator<Item = &'a WrittenCase<'a>>) -> Self {
        let elements: Vec<_> = cases.map(|case| case.problem.as_ref().map(|problem| problem.element)).collect();
        let count = |wanted| elements.iter().filter(|element| **element == Some(wanted)).count();
        Self { tests: elements.len(), failures: count("failure"), errors: count("error"), skipped: count("skipped") }
    }
}

fn seconds(milliseconds: impl Borrow<u64>) -> String {
    format!("{:.3}", *milliseconds.borrow() as f64 / 1000.0)
}
