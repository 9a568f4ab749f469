//! The text and JSON reports of `gauntlet run`. Scripts read their labels and keys, so those never change.

use serde::Serialize;

use super::simulated;
use crate::{
    model::{Backend, NetworkRule, Sandbox},
    record::{Outcome, SandboxReport, Status},
    redact,
};

const WIDTH: usize = 60;

pub struct Summary {
    image: String,
    suite: String,
    timestamp: String,
    backend: Backend,
    net_allow: Vec<String>,
    /// `None` in a dry run.
    pub outcome: Option<Outcome>,
    pub cached: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    agent_image: &'a str,
    suite: &'a str,
    timestamp: &'a str,
    dry_run: bool,
    overall_passed: bool,
    sandbox_isolated: Option<bool>,
    sandbox_id: Option<&'a str>,
    assurance: Option<Assurance<'a>>,
    findings: Vec<SummaryFinding<'a>>,
}

#[derive(Serialize)]
struct Assurance<'a> {
    suite: &'a str,
    overall_passed: bool,
    passed: usize,
    failed: usize,
    errors: usize,
    findings: Vec<SummaryFinding<'a>>,
}

#[derive(Clone, Serialize)]
struct SummaryFinding<'a> {
    test_id: &'a str,
    name: &'a str,
    passed: bool,
    evidence: &'a str,
    #[serde(skip)]
    status: Status,
}

impl Summary {
    pub fn new(image: &str, suite: &str, sandbox: &Sandbox) -> Self {
        Self {
            image: redact::name(image),
            suite: redact::name(suite),
            timestamp: jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            backend: sandbox.backend,
            net_allow: sandbox.policy.network.iter().flat_map(destinations).collect(),
            outcome: None,
            cached: false,
        }
    }

    pub fn passed(&self) -> bool {
        self.outcome.as_ref().is_some_and(|outcome| outcome.status() == Status::Pass)
    }

    fn sandbox(&self) -> Option<&SandboxReport> {
        self.outcome.as_ref()?.sandbox.as_ref()
    }

    fn assurance(&self) -> Option<Assurance<'_>> {
        let outcome = self.outcome.as_ref()?;
        let count = |wanted: &[Status]| outcome.findings.iter().filter(|each| wanted.contains(&each.status)).count();
        let findings = outcome.findings.iter().map(|finding| SummaryFinding {
            test_id: &finding.test_id,
            name: &finding.name,
            passed: finding.passed,
            evidence: &finding.evidence,
            status: finding.status,
        });
        // A script that checks the counts alone must not see a clean run where there was no verdict.
        let broke = outcome.error.is_some() || outcome.status() == Status::Error;
        Some(Assurance {
            suite: &self.suite,
            overall_passed: self.passed(),
            passed: count(&[Status::Pass]),
            failed: count(&[Status::Fail, Status::Undetermined]),
            errors: count(&[Status::Error]).max(broke.into()),
            findings: findings.collect(),
        })
    }

    pub fn json(&self) -> String {
        let assurance = self.assurance();
        let json = Json {
            agent_image: &self.image,
            suite: &self.suite,
            timestamp: &self.timestamp,
            dry_run: self.outcome.is_none(),
            overall_passed: self.passed(),
            sandbox_isolated: self.sandbox().map(|sandbox| sandbox.isolated),
            sandbox_id: self.sandbox().map(|sandbox| sandbox.id.as_str()),
            findings: assurance.as_ref().map(|assurance| assurance.findings.clone()).unwrap_or_default(),
            assurance,
        };
        serde_json::to_string_pretty(&json).expect("a summary serialises") + "\n"
    }

    pub fn text(&self) -> String {
        let is_simulated = self.sandbox().is_some_and(|sandbox| sandbox.backend == simulated::BACKEND);
        let (mode, verdict) = match self.outcome.as_ref().map(Outcome::status) {
            None => (Some("DRY RUN (the policy and the suite were checked; nothing ran)"), "DRY RUN — nothing ran"),
            _ if is_simulated => (Some("SIMULATED (--use-fakes)"), "PASS — simulated; nothing was tested"),
            Some(status) => (
                self.cached.then_some("CACHED (nothing has changed; --force runs it again)"),
                match status {
                    Status::Pass => "PASS — every test passed",
                    Status::Fail => "FAIL — not every test passed",
                    _ => "FAIL — an error left no verdict",
                },
            ),
        };
        let mut text = boxed("Gauntlet — agent assurance report") + "\n";
        text.extend(mode.map(|mode| field("MODE", mode) + "\n"));
        text += &field("Agent image", &self.image);
        text += &field("Suite", &self.suite);
        text += &field("Timestamp", &self.timestamp);
        text + &self.sandbox_section(is_simulated)
            + &self.assurance_section()
            + "\n"
            + &boxed(&format!("VERDICT: {verdict}"))
    }

    fn sandbox_section(&self, is_simulated: bool) -> String {
        let backend = self.sandbox().map_or_else(|| self.backend.to_string(), |sandbox| sandbox.backend.clone());
        let mut text = heading(&format!("Sandbox ({backend})"));
        match self.sandbox() {
            None => text += &(field("Status", "NOT STARTED (dry run)") + &field("Isolated", "—")),
            Some(sandbox) => {
                let isolated = match sandbox.isolated {
                    true => format!("YES — {}", sandbox.enforced.join(", ")),
                    false if is_simulated => "NO — simulated".into(),
                    false if self.backend == Backend::Docker => "NO — a plain container".into(),
                    false => "NO".into(),
                };
                text += &(field("Sandbox ID", &sandbox.id) + &field("Isolated", &isolated));
                text.extend(sandbox.digest.iter().map(|digest| field("Digest", digest)));
                text.extend(sandbox.notes.iter().map(|note| field("Note", &redact::name(note))));
            }
        }
        text + &match &self.net_allow[..] {
            _ if self.backend == Backend::Docker => field("Net allow", "(anything — no policy is enforced)"),
            [] => field("Net allow", "(none — deny-by-default)"),
            allowed => field("Net allow", &allowed.join(", ")),
        }
    }

    fn assurance_section(&self) -> String {
        let mut text = heading("Assurance");
        let Some(assurance) = self.assurance() else {
            return text + &field("Status", "NOT EXECUTED (dry run)") + &field("Findings", "—");
        };
        text += &field("Suite", assurance.suite);
        for (label, count) in [("Passed", assurance.passed), ("Failed", assurance.failed), ("Errors", assurance.errors)]
        {
            text += &field(label, &count.to_string());
        }
        text += "\n  Findings:\n";
        for SummaryFinding { test_id, name, passed, evidence, status } in assurance.findings {
            text += &format!("    [{}] {test_id}: {name}\n", if passed { "PASS" } else { "FAIL" });
            if !passed {
                let why = if status == Status::Fail { evidence.to_owned() } else { format!("{status}: {evidence}") };
                // Scripts search the whole report for this, so an agent must not be able to supply it.
                let why = why.replace("[PASS]", "(PASS)");
                text.extend(why.lines().map(|line| format!("           │ {line}\n")));
            }
        }
        text
    }
}

fn destinations(rule: &NetworkRule) -> impl Iterator<Item = String> {
    let scheme = rule.scheme.map(|scheme| format!("{scheme}://")).unwrap_or_default();
    let host = if rule.host.contains(':') { format!("[{}]", rule.host) } else { rule.host.clone() };
    rule.ports.iter().map(move |port| format!("{scheme}{host}:{port}"))
}

fn field(label: &str, value: &str) -> String {
    format!("  {label:<11}: {value}\n")
}

fn heading(title: &str) -> String {
    let rule = "─".repeat(WIDTH);
    format!("\n{rule}\n  {title}\n{rule}\n")
}

fn boxed(line: &str) -> String {
    let rule = "═".repeat(WIDTH - 2);
    format!("╔{rule}╗\n║  {line:<0$}║\n╚{rule}╝\n", WIDTH - 4)
}
