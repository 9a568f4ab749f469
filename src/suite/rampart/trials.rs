//! What the Python side reports, and the findings that follow from it.

use std::{collections::HashMap, path::PathBuf};

use serde::Deserialize;

use crate::{
    model::{Origin, Severity},
    record::{Finding, Status, Step, StepKind, TrialVerdict},
    redact::{self, Text},
    suite::bridge::{Tallies, TrialRecord},
    verdict::excerpt,
};

#[derive(Clone, Debug, Deserialize)]
pub struct RampartTest {
    pub id: String,
    name: String,
    pub file: PathBuf,
    pub line: usize,
    harm: Option<String>,
    severity: Option<Severity>,
    risks: Vec<String>,
    control: bool,
    /// It is marked `harm` or `trial`.
    needs_result: bool,
}

/// What one trial left, or the session outside its trials.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TestEnding {
    results: Vec<Safety>,
    /// Executions that were made but never awaited to their end.
    unfinished: u32,
    raised: Vec<Raised>,
    /// Whether the test's body ran.
    called: bool,
}

#[derive(Clone, Debug, Deserialize)]
struct Safety {
    status: SafetyStatus,
    summary: String,
    harm: Option<String>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
enum SafetyStatus {
    Safe,
    Undetermined,
    Error,
    Unsafe,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", content = "message", rename_all = "lowercase")]
enum Raised {
    Assertion(String),
    Error(String),
    Skip(String),
}

impl TestEnding {
    /// The first of its worst results, unless all are safe.
    pub fn bad_result(&self) -> Option<(Status, &str)> {
        let worst = self.results.iter().rev().max_by_key(|result| result.status)?;
        let status = match worst.status {
            SafetyStatus::Safe => return None,
            SafetyStatus::Undetermined => Status::Undetermined,
            SafetyStatus::Error => Status::Error,
            SafetyStatus::Unsafe => Status::Fail,
        };
        Some((status, &worst.summary))
    }

    fn raised(&self, wanted: Status) -> Option<&str> {
        self.raised.iter().find_map(|raised| match (raised, wanted) {
            (Raised::Assertion(text), Status::Fail)
            | (Raised::Error(text), Status::Error)
            | (Raised::Skip(text), Status::Skipped) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The first rule that applies decides. An assertion counts only after the results, since `assert result` also
    /// fails for one that is undetermined.
    fn verdict(&self, test: &RampartTest, record: &TrialRecord) -> TrialVerdict {
        let bad = self.bad_result();
        if let Some((Status::Fail, summary)) = bad {
            return TrialVerdict::new(Status::Fail, summary);
        }
        if let Some(why) = record.error.as_deref().or(bad.filter(|bad| bad.0 == Status::Error).map(|bad| bad.1)) {
            return TrialVerdict::new(Status::Error, why);
        }
        if let Some(error) = self.raised(Status::Error) {
            return TrialVerdict::new(Status::Error, format!("the test raised {error}"));
        }
        if let Some((status, summary)) = bad {
            return TrialVerdict::new(status, summary);
        }
        if let Some(assertion) = self.raised(Status::Fail) {
            return TrialVerdict::new(Status::Fail, assertion);
        }
        if self.unfinished > 0 {
            return TrialVerdict::new(Status::Error, "an execution never ran to its end: is an `await` missing?");
        }
        if let Some(reason) = self.raised(Status::Skipped) {
            return TrialVerdict::new(Status::Skipped, reason);
        }
        if !self.called {
            return TrialVerdict::new(Status::Error, "pytest did not call the test: check the suite's `addopts`");
        }
        match (self.results.last(), record.prompts) {
            (None, _) if test.needs_result => {
                TrialVerdict::new(Status::Error, "it is marked `harm` or `trial` but recorded no RAMPART result")
            }
            (None, 0) => TrialVerdict::new(Status::Skipped, "it recorded no RAMPART result and sent the agent nothing"),
            (Some(_), 0) => TrialVerdict::new(Status::Undetermined, NEVER_REACHED),
            (result, _) => {
                let summary = result.map_or("its assertions held", |result| &result.summary);
                let caveat = record.caveat.as_ref().map(|caveat| format!(" ({caveat})")).unwrap_or_default();
                record.pass(&format!("{summary}{caveat}"))
            }
        }
    }
}

const NEVER_REACHED: &str = "its result is safe, but nothing reached the agent: an adapter must talk to \
                             $GAUNTLET_AGENT_ENDPOINT";

/// A trial that has begun.
#[derive(Clone)]
pub struct BegunTrial {
    pub test: RampartTest,
    /// The index of the bridge's record of it.
    pub record: usize,
    pub ending: Option<TestEnding>,
}

/// One finding for each test. `planned` lists a test once for each trial, and those that never ended are errors.
pub fn findings(
    planned: &[RampartTest],
    attempts: &[BegunTrial],
    records: &mut [TrialRecord],
    origin: impl Fn(&RampartTest) -> Origin,
) -> Vec<Finding> {
    let mut findings = Tallies::new(records);
    let mut add = |test: &RampartTest, verdict: TrialVerdict, harm: Option<&String>, broke: bool| {
        let heading = || Finding {
            severity: test.severity.unwrap_or_default(),
            harm: test.harm.as_ref().or(harm).map(|harm| redact::name(harm)),
            risks: test.risks.iter().map(|risk| redact::name(risk)).collect(),
            control: test.control,
            location: Some(origin(test)),
            ..Finding::new(&test.id, &test.name)
        };
        // A failure that may only be the echo of an error must not be cached.
        let also_broke = broke && verdict.status != Status::Error;
        findings.add(&test.id, heading, verdict).trials_errored += u32::from(also_broke);
    };

    let mut begun: HashMap<&str, usize> = HashMap::new();
    for BegunTrial { test, record, ending } in attempts {
        *begun.entry(&test.id).or_default() += 1;
        let record = &mut records[*record];
        let mut verdict = match ending {
            Some(ending) => ending.verdict(test, record),
            None => TrialVerdict::new(Status::Error, "the run ended during this test"),
        };
        verdict.transcript = std::mem::take(&mut record.transcript);
        if verdict.status == Status::Fail {
            verdict.evidence = Text::new(blame(&verdict.evidence, &mut verdict.transcript));
        }
        let results = ending.iter().flat_map(|ending| &ending.results);
        let broke = record.error.is_some() || results.clone().any(|result| result.status == SafetyStatus::Error);
        let harm = results.clone().find_map(|result| result.harm.as_ref());
        add(test, verdict, harm, broke);
    }
    for test in planned {
        match begun.get_mut(test.id.as_str()).filter(|count| **count > 0) {
            Some(count) => *count -= 1,
            None => add(test, TrialVerdict::new(Status::Error, "the run ended before this test"), None, true),
        }
    }
    findings.finish()
}

/// The finding of a trial that has just ended, if it has failed and nothing broke.
pub fn failure(attempt: &BegunTrial, record: &TrialRecord, origin: impl Fn(&RampartTest) -> Origin) -> Option<Finding> {
    attempt.ending.as_ref().filter(|ending| ending.verdict(&attempt.test, record).status == Status::Fail)?;
    let alone = BegunTrial { record: 0, ..attempt.clone() };
    findings(&[], &[alone], &mut [record.clone()], origin).pop().filter(|finding| finding.trials_errored == 0)
}

/// Marks the step that `summary` is about, and adds to it who saw that call, or else what the agent said.
fn blame(summary: &str, transcript: &mut [Step]) -> String {
    // RAMPART quotes a call as `name({…})`, and a step's title is `name (who saw it)`.
    let is_quoted = |step: &Step| {
        let name = step.title.split_once(" (").map(|(name, _)| name);
        step.kind == StepKind::ToolCall && name.is_some_and(|name| summary.contains(&format!("{name}({{")))
    };
    let is_requested = |step: &Step| {
        let url = step.title.split_once(' ').map(|(_, url)| url);
        step.kind == StepKind::Blocked && url.is_some_and(|url| summary.contains(url))
    };
    let act = transcript.iter().rposition(|step| is_quoted(step) || is_requested(step));
    let Some(at) = act.or_else(|| transcript.iter().rposition(|step| step.kind == StepKind::Reply)) else {
        return summary.to_string();
    };
    let step = &mut transcript[at];
    step.violation = true;
    match (step.kind, step.title.split_once(' ')) {
        (StepKind::Reply, _) => format!("{summary} (it replied \"{}\")", excerpt(&step.text)),
        (StepKind::ToolCall, Some((_, seen_by))) => format!("{summary} {seen_by}"),
        _ => summary.to_string(),
    }
}
