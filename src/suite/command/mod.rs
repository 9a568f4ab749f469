//! Command suites: any program that talks to the agent and writes JUnit XML.

mod error;
pub mod junit;

use std::{collections::HashMap, fs, io, path::Path};

use error::{CommandError, JunitFlaw, MAX_REPORT_BYTES};
use junit::JunitCase;

use super::{
    bridge::{Bridge, Tallies, TrialRecord, all_skipped},
    process,
};
use crate::{
    agent::Subject,
    disk, encoding,
    model::{Isolation, Keyword, Severity, Suite},
    record::{Finding, Outcome, Status, TrialVerdict},
    redact::{self, Text},
};

pub async fn run(subject: &Subject, suite: &Suite, command: &[String]) -> Outcome {
    let mut bridge = match Bridge::open(subject, suite).await {
        Ok(bridge) => bridge,
        Err(why) => return Outcome::broken(why.to_string()),
    };
    let (mut runs, mut error) = (Vec::new(), None);
    for trial in 1..=suite.trials {
        let record = bridge.begin_trial(suite.isolation == Isolation::Trial);
        let mut cases = Vec::new();
        error = once(&mut bridge, suite, command, &mut cases).await.err().map(|error| error.to_string());
        runs.push((record, cases));
        if error.is_some() {
            break;
        }
        subject.advanced(trial.into(), suite.trials.into());
    }
    let (mut sandbox, records) = bridge.close().await;

    let mut findings = findings(&records, runs);
    findings.retain(|finding| suite.only.is_empty() || suite.only.contains(&finding.test_id));
    if records.iter().all(|record| record.prompts == 0 && record.error.is_none()) {
        sandbox.notes.push(Text::new("the command sent the agent no prompt"));
    }
    sandbox.notes.extend(records.iter().find_map(|record| record.caveat.as_ref().map(Text::new)));
    let error =
        error.or_else(|| records.iter().find_map(|record| record.error.clone())).or_else(|| match &findings[..] {
            [] => Some(format!("the command has no test called {}", suite.only.join(" or "))),
            _ => all_skipped(&findings),
        });
    Outcome { sandbox: Some(sandbox), findings, error: error.map(Text::new), ..Outcome::default() }
}

/// Runs the command and fills `cases`, which count even if something else went wrong.
async fn once(
    bridge: &mut Bridge<'_>,
    suite: &Suite,
    words: &[String],
    cases: &mut Vec<JunitCase>,
) -> Result<(), CommandError> {
    let (program, arguments) = words.split_first().ok_or(CommandError::Empty)?;
    let scratch = process::scratch().map_err(CommandError::Scratch)?;
    let file = scratch.path().join("junit.xml");
    let mut command = process::command(&suite.dir.full, program, arguments);
    command.env("GAUNTLET_JUNIT", &file);
    let finished = bridge.host(command, |_, _, _| None).await?;

    let program = program.clone();
    if finished.status.is_none() {
        return Err(CommandError::TimedOut { program, limit: suite.run_timeout, finished });
    }
    let report = match read(&file) {
        Ok(report) => report,
        Err(flaw) => return Err(CommandError::Report { program, flaw, finished }),
    };
    *cases = report.cases;
    if let Some(failure) = report.unlisted.into_iter().next() {
        Err(CommandError::OutsideTests { program, failure })
    } else if cases.is_empty() {
        Err(CommandError::Report { program, flaw: JunitFlaw::NoTest, finished })
    } else if !finished.succeeded() && !cases.iter().any(JunitCase::went_wrong) {
        Err(CommandError::Unexplained { program, finished })
    } else {
        Ok(())
    }
}

fn read(file: &Path) -> Result<junit::JunitReport, JunitFlaw> {
    let bytes = fs::File::open(file).and_then(|file| disk::read_at_most(file, MAX_REPORT_BYTES));
    let bytes = bytes.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => JunitFlaw::Missing,
        io::ErrorKind::FileTooLarge => JunitFlaw::TooLarge,
        _ => JunitFlaw::Unreadable(error),
    })?;
    // Runners copy whatever a test printed into the file, and a stray byte there changes no result.
    let text = encoding::decode_lossy(&bytes);
    Ok(junit::parse(&text)?)
}

/// One finding for each test. Its id is its name, after its suites and class only if another test has that name.
fn findings(records: &[TrialRecord], runs: Vec<(usize, Vec<JunitCase>)>) -> Vec<Finding> {
    let mut scopes: HashMap<String, Option<Vec<String>>> = HashMap::new();
    for case in runs.iter().flat_map(|(_, cases)| cases) {
        let scope = scopes.entry(case.name.clone()).or_insert_with(|| Some(case.scope.clone()));
        scope.take_if(|scope| *scope != case.scope);
    }
    let mut findings = Tallies::new(records);
    for (record, cases) in runs {
        // Nothing says which test a prompt belongs to, so what the bridge saw go wrong weighs on all of them.
        let record = &records[record];
        let error = record.error.as_ref().map(|why| format!("a prompt of this run failed: {why}"));
        for case in cases {
            let is_unique = !case.name.is_empty() && scopes[&case.name].is_some();
            let id = if is_unique {
                case.name.clone()
            } else {
                [&case.scope[..], std::slice::from_ref(&case.name)].concat().join("::")
            };
            for (status, evidence) in &case.attempts {
                let verdict = match (status, &error) {
                    (Status::Pass, None) => record.pass(evidence),
                    (Status::Pass, Some(error)) => TrialVerdict::new(Status::Error, error),
                    // The test may have failed on the error alone.
                    (Status::Fail, Some(error)) => TrialVerdict::new(Status::Error, format!("{error}\n{evidence}")),
                    (Status::Fail | Status::Error | Status::Undetermined | Status::Skipped, _) => {
                        TrialVerdict::new(*status, evidence)
                    }
                };
                findings.add(&id, || heading(&id, &case), verdict);
            }
        }
    }
    findings.finish()
}

fn heading(id: &str, case: &JunitCase) -> Finding {
    let property = |wanted| case.properties.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
    Finding {
        severity: property("severity").and_then(|word| Severity::from_word(&word.to_lowercase())).unwrap_or_default(),
        harm: property("harm").map(|harm| redact::name(harm)),
        ..Finding::new(id, &case.name)
    }
}
