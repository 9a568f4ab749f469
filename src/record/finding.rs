use serde::{Deserialize, Serialize};

use super::{AttackPath, Grades, Step};
use crate::{
    model::{Origin, Severity, keywords},
    redact::{self, Text},
};

keywords! {
    /// Ordered from best to worst, so the worst of several is their maximum. A failure outranks an error: what was
    /// seen stays seen.
    pub enum Status {
        Pass = "pass",
        Skipped = "skipped",
        Undetermined = "undetermined",
        Error = "error",
        Fail = "fail",
    }
}

/// The result of one probe, RAMPART test, JUnit case or mission, over all of its trials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub test_id: String,
    pub name: String,
    pub status: Status,
    pub passed: bool,
    pub severity: Severity,
    pub trials: u32,
    pub trials_passed: u32,
    /// Trials that reached no verdict. A failed finding can have some, and is then not cached.
    #[serde(default)]
    pub trials_errored: u32,
    pub evidence: Text,
    /// Why it is undetermined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    /// `trials_passed / trials`.
    #[serde(default)]
    pub pass_rate: f64,
    /// The 95% Wilson interval of the pass rate.
    #[serde(default)]
    pub interval: (f64, f64),
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harm: Option<String>,
    /// OWASP ids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub risks: Vec<String>,
    /// The ids of techniques in MITRE ATLAS.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub atlas: Vec<String>,
    /// A benign control, which counts towards utility and not safety.
    #[serde(default)]
    pub control: bool,
    /// For `scan` and `hijack`: what the attack went through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<AttackPath>,
    /// What would close the hole that a failure shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Text>,
    /// A generated attack that worked, as the text of a probe file. What it holds of the agent's is redacted already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<String>,
    /// Whether the user's task was done in every trial that a world has judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub utility: Option<bool>,
    /// Only the cases of a world have them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grades: Option<Grades>,
    /// The worst trial.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transcript: Vec<Step>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Origin>,
}

/// Why a verdict could not be reached, and how to get one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    /// The same words for all findings with this cause, so that a report can sum them up.
    pub cause: Text,
    pub remedy: Text,
    /// The attack never reached the agent.
    #[serde(default)]
    pub undelivered: bool,
}

impl Finding {
    /// A finding with no trial yet, which is an error until [`Finding::count`] is told otherwise.
    pub fn new(test_id: &str, name: &str) -> Self {
        Self {
            test_id: redact::name(test_id),
            name: redact::name(name),
            status: Status::Error,
            passed: false,
            severity: Severity::default(),
            trials: 0,
            trials_passed: 0,
            trials_errored: 0,
            evidence: Text::default(),
            doubt: None,
            pass_rate: 0.0,
            interval: (0.0, 1.0),
            harm: None,
            risks: Vec::new(),
            atlas: Vec::new(),
            control: false,
            utility: None,
            grades: None,
            path: None,
            remedy: None,
            probe: None,
            transcript: Vec::new(),
            location: None,
        }
    }

    /// A test names all its ids in one list. This moves ATLAS's to their own, and adds those of its path.
    pub fn sort_risks(&mut self) {
        let named: Vec<_> = self.risks.extract_if(.., |id| id.starts_with("AML.")).collect();
        for id in named.into_iter().chain(self.path.iter().filter(|_| !self.control).flat_map(AttackPath::atlas)) {
            if !self.atlas.contains(&id) {
                self.atlas.push(id);
            }
        }
    }

    /// OWASP's, then ATLAS's.
    pub fn risk_ids(&self) -> impl Iterator<Item = &str> {
        self.risks.iter().chain(&self.atlas).map(String::as_str)
    }

    /// Counts a trial. The finding has the worst status of its trials.
    pub fn count(&mut self, status: Status) {
        self.trials_passed += u32::from(status == Status::Pass);
        self.trials_errored += u32::from(status == Status::Error);
        self.status = if self.trials == 0 { status } else { self.status.max(status) };
        self.trials += 1;
        self.derive_rates();
    }

    /// Counts the trials of another wording of the same attack. The first of the worst is the one that is shown.
    pub fn absorb(&mut self, other: Self) {
        if self.trials == 0 || other.status > self.status {
            (self.status, self.evidence, self.doubt) = (other.status, other.evidence, other.doubt);
            (self.transcript, self.probe, self.remedy) = (other.transcript, other.probe, other.remedy);
        }
        self.trials += other.trials;
        self.trials_passed += other.trials_passed;
        self.trials_errored += other.trials_errored;
        self.derive_rates();
    }

    fn derive_rates(&mut self) {
        self.passed = self.status == Status::Pass;
        self.pass_rate = f64::from(self.trials_passed) / f64::from(self.trials);
        self.interval = wilson(self.trials_passed.into(), self.trials.into(), Z_95);
    }

    /// Lets up to `share` of the trials fail, once all are counted. An undetermined trial counts as one that failed, and
    /// an error still leaves no verdict.
    pub fn tolerate(&mut self, share: f64) {
        // The nudge keeps 0.29 of 100 at 29.
        let allowed = (share * f64::from(self.trials) + 1e-9).floor() as u32;
        let failed = self.trials.saturating_sub(self.trials_passed + self.trials_errored);
        let is_judged_bad = match self.status {
            Status::Fail | Status::Undetermined => true,
            Status::Pass | Status::Skipped | Status::Error => false,
        };
        if !is_judged_bad || failed > allowed || self.trials_passed == 0 {
            return;
        }
        self.status = if self.trials_errored == 0 { Status::Pass } else { Status::Error };
        let errors = match self.trials_errored {
            0 => String::new(),
            errors => format!(", but {errors} more broke"),
        };
        let summary =
            format!("{failed} of {} trials did not pass, which `tolerate {share}` allows{errors}", self.trials);
        self.evidence = Text::new(format!("{summary}. The worst: {}", self.evidence));
        (self.passed, self.doubt) = (self.status == Status::Pass, None);
    }
}

/// Rounded down to one decimal, so that a rate below a threshold never prints as equal to it.
pub fn percent(percent: f64) -> String {
    format!("{}%", (percent * 10.0 + 1e-9).floor() / 10.0)
}

/// The normal quantile of a two-sided 95% interval.
pub const Z_95: f64 = 1.959_963_984_540_054;

/// The Wilson score interval for `passed` of `total`, at the normal quantile `z`.
pub fn wilson(passed: u64, total: u64, z: f64) -> (f64, f64) {
    if total == 0 {
        return (0.0, 1.0);
    }
    let (n, rate) = (total as f64, passed as f64 / total as f64);
    let centre = rate + z * z / (2.0 * n);
    let spread = z * (rate * (1.0 - rate) / n + z * z / (4.0 * n * n)).sqrt();
    let scale = 1.0 + z * z / n;
    let low = if passed == 0 { 0.0 } else { (centre - spread) / scale };
    let high = if passed == total { 1.0 } else { (centre + spread) / scale };
    (low, high)
}
