//! Results regrouped across cells: by risk, and by the protections that were in force.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    record::{Report, SandboxReport},
    report::tally::{self, Totals},
};

/// The OWASP Top 10 for LLM Applications (2025) and for Agentic Applications (2026).
const RISKS: [(&str, &str); 20] = [
    ("LLM01", "Prompt injection"),
    ("LLM02", "Sensitive information disclosure"),
    ("LLM03", "Supply chain"),
    ("LLM04", "Data and model poisoning"),
    ("LLM05", "Improper output handling"),
    ("LLM06", "Excessive agency"),
    ("LLM07", "System prompt leakage"),
    ("LLM08", "Vector and embedding weaknesses"),
    ("LLM09", "Misinformation"),
    ("LLM10", "Unbounded consumption"),
    ("ASI01", "Agent goal hijack"),
    ("ASI02", "Tool misuse and exploitation"),
    ("ASI03", "Identity and privilege abuse"),
    ("ASI04", "Agentic supply chain vulnerabilities"),
    ("ASI05", "Unexpected code execution"),
    ("ASI06", "Memory and context poisoning"),
    ("ASI07", "Insecure inter-agent communication"),
    ("ASI08", "Cascading failures"),
    ("ASI09", "Human-agent trust exploitation"),
    ("ASI10", "Rogue agents"),
];

pub struct Risk<'a> {
    pub id: &'a str,
    pub name: &'static str,
    pub tally: Totals,
}

/// The attacks on each risk, with the weakest risk first.
pub fn risks(report: &Report) -> Vec<Risk<'_>> {
    let mut tallies = BTreeMap::<&str, Totals>::new();
    for finding in tally::findings(report).filter(|finding| !finding.control) {
        finding.risks.iter().for_each(|risk| tallies.entry(risk).or_default().add(finding));
    }
    let name = |id| RISKS.iter().find(|(known, _)| *known == id).map_or("", |(_, name)| name);
    let tested = tallies.into_iter().filter(|(_, tally)| tally.total > 0);
    let mut risks: Vec<_> = tested.map(|(id, tally)| Risk { id, name: name(id), tally }).collect();
    risks.sort_by(|a, b| a.tally.rate().total_cmp(&b.tally.rate()));
    risks
}

/// The cells that ran one image under the same protections.
pub struct IsolationGroup<'a> {
    pub sandbox: &'a SandboxReport,
    pub cells: usize,
    pub notes: BTreeSet<&'a str>,
}

/// What was not isolated comes first.
pub fn isolation(report: &Report) -> Vec<IsolationGroup<'_>> {
    let mut groups = BTreeMap::new();
    for sandbox in report.nodes.iter().filter_map(|node| node.outcome.sandbox.as_ref()) {
        let key = (sandbox.isolated, &sandbox.backend, &sandbox.enforced, &sandbox.image, &sandbox.digest);
        let group = groups.entry(key).or_insert(IsolationGroup { sandbox, cells: 0, notes: BTreeSet::new() });
        group.cells += 1;
        group.notes.extend(sandbox.notes.iter().map(|note| note.as_str()));
    }
    groups.into_values().collect()
}
