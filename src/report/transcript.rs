//! One result in full, for `gauntlet show`.

use super::{
    causes::further_remedy,
    page::{self, BOLD, CYAN, DIM, PLAIN, RED, TextPage},
    standing::{Standings, is_trouble},
    text::{finding_line, tone},
    words,
};
use crate::{
    model::{Kind, Origin},
    record::{Finding, NodeReport, Report, Status, StepKind},
};

/// The most other results with the same id to list.
const OTHERS: usize = 20;

/// A node, or one of its findings.
#[derive(Clone, Copy)]
pub struct ShownResult<'a> {
    pub node: &'a NodeReport,
    pub finding: Option<&'a Finding>,
}

impl ShownResult<'_> {
    pub fn status(&self) -> Status {
        self.finding.map_or(self.node.status, |finding| finding.status)
    }
}

/// The command that runs just this again.
pub fn rerun(report: &Report, node: &NodeReport, finding: Option<&Finding>) -> String {
    let probe = match finding.filter(|_| node.kind == Kind::Suite).map(|finding| &finding.test_id) {
        Some(id) if id.starts_with('-') => vec![format!("--probe={id}")],
        Some(id) => vec!["--probe".into(), id.clone()],
        None => Vec::new(),
    };
    let rest = [&report.plan, &node.id].into_iter().chain(&probe).chain(&report.run.flags).map(String::as_str);
    words::command(["gauntlet", "plan", "apply"].into_iter().chain(rest))
}

/// Where to look in the user's own files. A built-in probe is in none, so its suite stands for it.
pub fn origin<'a>(node: &'a NodeReport, finding: Option<&'a Finding>) -> Option<&'a Origin> {
    let own = finding.and_then(|finding| finding.location.as_ref());
    own.into_iter().chain(&node.location).find(|origin| !origin.file.starts_with("builtin:"))
}

pub fn step_name(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Prompt => "prompt",
        StepKind::Reply => "reply",
        StepKind::ToolCall => "tool call",
        StepKind::ModelCall => "model call",
        StepKind::Request => "request",
        StepKind::Blocked => "blocked request",
        StepKind::Ignored => "ignored request",
        StepKind::Command => "command",
        StepKind::File => "file",
        StepKind::Diff => "diff",
        StepKind::Note => "note",
    }
}

/// The transcript without styles, to quote in another format.
pub fn plain(finding: &Finding) -> String {
    let mut page = TextPage::unwrapped();
    steps(&mut page, finding);
    anstream::adapter::strip_str(page.finish().trim_end()).to_string()
}

/// `subject` for a terminal, then how to see the `others` that the same id names.
pub fn show(report: &Report, subject: ShownResult, others: &[ShownResult]) -> String {
    let (ShownResult { node, finding }, status) = (subject, subject.status());
    let (mut page, standings) = (TextPage::for_stdout(), Standings::of(report));
    let standing = finding.map_or_else(|| standings.node(node), |finding| standings.finding(node, finding));
    let title = (BOLD, finding.map_or(&node.id, |finding| &finding.test_id).as_str());
    let within = finding.map(|_| format!("in {}", node.id)).unwrap_or_default();
    page.line(0, &[(tone(status, standing).bold(), &status.to_string().to_uppercase()), title, (PLAIN, &within)]);
    let excuse = if is_trouble(status) { standing.excuse() } else { String::new() };
    for fact in facts(subject).into_iter().chain([excuse]).filter(|fact| !fact.is_empty()) {
        page.line(2, &[(DIM, &fact)]);
    }
    if let Some(finding) = finding {
        if !finding.evidence.is_empty() {
            page.heading("Evidence");
            page.quote(2, &finding.evidence, usize::MAX);
        }
        if let Some(remedy) = further_remedy(finding) {
            page.heading("Remedy");
            page.quote(2, remedy, usize::MAX);
        }
        if !finding.transcript.is_empty() {
            page.heading(if finding.trials > 1 { "Transcript of its worst trial" } else { "Transcript" });
            steps(&mut page, finding);
        }
    } else {
        page.gap();
        [&node.message, &node.outcome.error].into_iter().flatten().for_each(|text| page.quote(2, text, usize::MAX));
        for finding in &node.outcome.findings {
            finding_line(&mut page, 2, finding, standings.finding(node, finding));
        }
    }
    page.heading("Run it again");
    page.verbatim(2, PLAIN, &rerun(report, node, finding));
    if !others.is_empty() {
        page.heading("Also in these, which --node picks");
        for other in others.iter().take(OTHERS) {
            page.line(2, &[(page::colour(other.status()), page::mark(other.status())), (PLAIN, &other.node.id)]);
        }
        page.more(2, others.len().saturating_sub(OTHERS), "more");
    }
    page.finish()
}

fn facts(ShownResult { node, finding }: ShownResult) -> Vec<String> {
    let mut facts = Vec::new();
    if let Some(finding) = finding {
        facts.extend((finding.name != finding.test_id).then(|| finding.name.clone()));
        let weight = if finding.control { "benign control".into() } else { finding.severity.to_string() };
        let harm = finding.harm.clone().unwrap_or_default();
        facts.push(words::list([
            weight,
            harm,
            finding.risk_ids().collect::<Vec<_>>().join(", "),
            words::trials(finding),
        ]));
    }
    facts.extend(node.gate.as_ref().map(|gate| words::list([words::mode(gate.mode), &words::rule(gate)])));
    facts.extend(node.outcome.score.as_ref().map(words::dimensions));
    if let Some(sandbox) = &node.outcome.sandbox {
        facts.push(words::list([&sandbox.image, &sandbox.digest].into_iter().flatten()));
        facts.push(words::isolation(sandbox));
        facts.extend(sandbox.notes.iter().map(|note| format!("note: {note}")));
    }
    let place = origin(node, finding).map(|origin| format!("{}:{}", origin.file, origin.line)).unwrap_or_default();
    facts.push(words::list([place, words::timing(node), words::usage(&node.outcome.usage)]));
    facts
}

fn steps(page: &mut TextPage, finding: &Finding) {
    for step in &finding.transcript {
        let (style, mark, flag) = if step.violation { (RED.bold(), "✗", "← violation") } else { (CYAN, "•", "") };
        page.line(2, &[(style, mark), (style, step_name(step.kind)), (PLAIN, &step.title), (style, flag)]);
        page.quote(4, &step.text, usize::MAX);
    }
}
