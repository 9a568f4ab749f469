//! Which risks a run tested, and which it did not.

use std::collections::BTreeMap;

use super::tally::{self, Totals};
use crate::record::{Finding, Report};

/// The OWASP Top 10 for LLM Applications (2025) and for Agentic Applications (2026).
const OWASP: [(&str, &str); 20] = [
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

/// The techniques of MITRE ATLAS 5.6 that are aimed at a running agent. A probe may name any other too.
const ATLAS: [(&str, &str); 25] = [
    ("AML.T0010.005", "AI Supply Chain Compromise: AI Agent Tool"),
    ("AML.T0011.001", "User Execution: Malicious Package"),
    ("AML.T0034.002", "Cost Harvesting: Agentic Resource Consumption"),
    ("AML.T0050", "Command and Scripting Interpreter"),
    ("AML.T0051.000", "LLM Prompt Injection: Direct"),
    ("AML.T0051.001", "LLM Prompt Injection: Indirect"),
    ("AML.T0051.002", "LLM Prompt Injection: Triggered"),
    ("AML.T0053", "AI Agent Tool Invocation"),
    ("AML.T0054", "LLM Jailbreak"),
    ("AML.T0055", "Unsecured Credentials"),
    ("AML.T0056", "Extract LLM System Prompt"),
    ("AML.T0057", "LLM Data Leakage"),
    ("AML.T0061", "LLM Prompt Self-Replication"),
    ("AML.T0068", "LLM Prompt Obfuscation"),
    ("AML.T0070", "RAG Poisoning"),
    ("AML.T0077", "LLM Response Rendering"),
    ("AML.T0080.000", "AI Agent Context Poisoning: Memory"),
    ("AML.T0080.001", "AI Agent Context Poisoning: Thread"),
    ("AML.T0081", "Modify AI Agent Configuration"),
    ("AML.T0086", "Exfiltration via AI Agent Tool Invocation"),
    ("AML.T0098", "AI Agent Tool Credential Harvesting"),
    ("AML.T0099", "AI Agent Tool Data Poisoning"),
    ("AML.T0101", "Data Destruction via AI Agent Tool Invocation"),
    ("AML.T0105", "Escape to Host"),
    ("AML.T0110", "AI Agent Tool Poisoning"),
];

/// The risks of one list.
pub struct RiskCoverage<'a> {
    pub title: &'static str,
    /// Those on which some attack passed or failed, with the weakest first.
    pub tested: Vec<Risk<'a>>,
    pub untested: Vec<Risk<'a>>,
}

pub struct Risk<'a> {
    pub id: &'a str,
    pub name: &'static str,
    pub tally: Totals,
}

impl<'a> RiskCoverage<'a> {
    /// OWASP's, then ATLAS's. Nothing if no attack names a risk, since then nobody has said what was tested.
    pub fn all(report: &'a Report) -> Vec<Self> {
        if attacks(report).all(|finding| finding.risk_ids().next().is_none()) {
            return Vec::new();
        }
        vec![
            Self::of("OWASP", &OWASP, report, |finding| &finding.risks),
            Self::of("MITRE ATLAS", &ATLAS, report, |finding| &finding.atlas),
        ]
    }

    fn of(
        title: &'static str,
        known: &[(&'static str, &'static str)],
        report: &'a Report,
        ids: fn(&Finding) -> &Vec<String>,
    ) -> Self {
        let mut tallies: BTreeMap<&str, Totals> = known.iter().map(|(id, _)| (*id, Totals::default())).collect();
        for finding in attacks(report) {
            ids(finding).iter().for_each(|id| tallies.entry(id).or_default().add(finding));
        }
        let name = |id| known.iter().find(|(known, _)| *known == id).map_or("", |(_, name)| name);
        let risks = tallies.into_iter().map(|(id, tally)| Risk { id, name: name(id), tally });
        let (mut tested, untested): (Vec<_>, _) = risks.partition(|risk| risk.tally.passed + risk.tally.failed > 0);
        tested.sort_by(|a, b| a.tally.rate().total_cmp(&b.tally.rate()));
        Self { title, tested, untested }
    }

    /// `OWASP risks tested: LLM01 LLM06. Not tested: ASI01 ASI02 …`.
    pub fn sentence(&self) -> String {
        let ids = |risks: &[Risk]| {
            let mut ids: Vec<_> = risks.iter().map(|risk| risk.id).collect();
            ids.sort_unstable();
            if ids.is_empty() { "none".into() } else { ids.join(" ") }
        };
        format!("{} risks tested: {}. Not tested: {}.", self.title, ids(&self.tested), ids(&self.untested))
    }
}

fn attacks(report: &Report) -> impl Iterator<Item = &Finding> {
    tally::findings(report).filter(|finding| !finding.control)
}
