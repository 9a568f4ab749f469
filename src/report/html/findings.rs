//! The findings as data for the page's script, which draws only those in view.

use serde::Serialize;

use super::tone;
use crate::{
    record::{Finding, Report, Status},
    report::{
        standing::{Standings, Trouble, is_trouble},
        transcript, words,
    },
};

#[derive(Serialize)]
struct FindingRow<'a> {
    #[serde(flatten)]
    finding: &'a Finding,
    node: &'a str,
    tone: &'static str,
    excuse: String,
    rate: String,
    place: Option<String>,
    sandbox: Option<String>,
    rerun: String,
}

/// JSON that cannot end the `<script>` element which holds it. What did not pass comes first, worst first.
pub fn data(report: &Report, standings: &Standings) -> String {
    let all = report.nodes.iter().flat_map(|node| node.outcome.findings.iter().map(move |finding| (node, finding)));
    let calm = all.filter(|(_, finding)| !is_trouble(finding.status));
    let calm = calm.map(|(node, finding)| Trouble { node, finding, standing: standings.finding(node, finding) });
    let rows =
        standings.troubles(report).into_iter().chain(calm).map(|Trouble { node, finding, standing }| FindingRow {
            finding,
            node: &node.id,
            tone: tone(finding.status, standing),
            excuse: if matches!(finding.status, Status::Pass | Status::Skipped) {
                String::new()
            } else {
                standing.excuse()
            },
            rate: words::trials(finding),
            place: transcript::origin(node, Some(finding)).map(|origin| format!("{}:{}", origin.file, origin.line)),
            sandbox: node.outcome.sandbox.as_ref().map(words::isolation),
            rerun: transcript::rerun(report, node, Some(finding)),
        });
    serde_json::to_string(&rows.collect::<Vec<_>>()).expect("findings serialise").replace('<', "\\u003c")
}
