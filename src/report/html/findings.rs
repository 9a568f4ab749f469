//! The findings as data for the page's script, which draws only those in view.

use std::borrow::Cow;

use serde::Serialize;

use super::{
    abridge::{abridge, fair_share},
    tone::tone,
};
use crate::{
    record::{Finding, Report},
    report::{
        causes::further_remedy,
        found,
        standing::{Standings, Trouble, is_trouble},
        tally, transcript, words,
    },
};

/// The bytes of evidence and transcripts for the findings that did not pass, and for the others.
const TROUBLE_BYTES: usize = 6_000_000;
const CALM_BYTES: usize = 2_000_000;

#[derive(Serialize)]
struct FindingRow<'a> {
    #[serde(flatten)]
    finding: Cow<'a, Finding>,
    /// Some of its text is only in the JSON report.
    abridged: bool,
    further_remedy: Option<&'a str>,
    /// The file that holds its probe.
    saved: Option<String>,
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
    let share =
        |troubled, budget| fair_share(tally::findings(report).filter(|it| is_trouble(it.status) == troubled), budget);
    let (trouble_room, calm_room) = (share(true, TROUBLE_BYTES), share(false, CALM_BYTES));
    let rows = standings.troubles(report).into_iter().chain(calm).map(|Trouble { node, finding, standing }| {
        let troubled = is_trouble(finding.status);
        let mut shown = abridge(finding, if troubled { trouble_room } else { calm_room });
        let abridged = matches!(shown, Cow::Owned(_));
        if shown.probe.is_some() {
            shown.to_mut().probe = None;
        }
        FindingRow {
            abridged,
            finding: shown,
            further_remedy: further_remedy(finding).map(|remedy| remedy.as_str()),
            saved: found::file(node, finding),
            node: &node.id,
            tone: tone(finding.status, standing),
            excuse: if troubled { standing.excuse() } else { String::new() },
            rate: words::trials(finding),
            place: transcript::origin(node, Some(finding)).map(|origin| format!("{}:{}", origin.file, origin.line)),
            sandbox: node.outcome.sandbox.as_ref().map(words::isolation),
            rerun: transcript::rerun(report, node, Some(finding)),
        }
    });
    serde_json::to_string(&rows.collect::<Vec<_>>()).expect("findings serialise").replace('<', "\\u003c")
}
