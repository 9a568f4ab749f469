//! One cell's pytest session.

use std::{fs, path::PathBuf};

use serde::Deserialize;
use serde_json::{Value, from_slice, json};

use super::{
    error::RampartError,
    interpreter::Interpreter,
    layout::SuiteLayout,
    shared::RampartInstall,
    trials::{self, BegunTrial, RampartTest, TestEnding},
};
use crate::{
    agent::Subject,
    diagnostic::source::display,
    model::{Isolation, Origin, Rampart, Suite},
    record::{Finding, Outcome, Status, TrialVerdict},
    redact::Text,
    suite::{
        bridge::{Bridge, all_skipped},
        pinned,
        process::{self, Finished},
    },
    trial::{EarlyFailures, Tally},
};

pub async fn run(
    subject: &Subject,
    install: &RampartInstall,
    suite: &Suite,
    rampart: &Rampart,
    early: &EarlyFailures<'_>,
) -> Result<Outcome, RampartError> {
    let runner = install.runner().await?;
    let own = match &rampart.python {
        Some(python) => Some(Interpreter::ask(python, runner).await?),
        None => None,
    };
    let python = match &own {
        Some(interpreter) => interpreter.executable.clone(),
        None => install.builtin_python(&subject.host).await?,
    };
    let path = rampart.path.as_ref().map_or_else(|| runner.builtin_suite(), |path| path.full.clone());
    let layout = SuiteLayout::of(&path).map_err(|error| RampartError::Unreadable { path: display(&path), error })?;

    let settings = json!({
        "path": layout.path.to_string_lossy(),
        "root": layout.root.to_string_lossy(),
        "config": layout.config().unwrap_or_else(|| runner.default_config()).to_string_lossy(),
        "autoload": own.is_some(),
        "only": suite.only,
        "trials": suite.trials,
        "agent": subject.id,
        "tools": suite.tools,
    });
    let scratch = process::scratch().map_err(RampartError::Scratch)?;
    let settings_file = scratch.path().join("settings.json");
    fs::write(&settings_file, settings.to_string()).map_err(RampartError::Scratch)?;
    let mut command = pinned::python(&python);
    // PyRIT writes a log and a database there as it is imported.
    command.arg(runner.main()).arg(settings_file).env("XDG_DATA_HOME", scratch.path().join("data"));

    let mut bridge = Bridge::open(subject, suite).await?;
    let mut log = Log::default();
    let origin = |test: &RampartTest| Origin {
        file: test.file.strip_prefix(&layout.root).unwrap_or(&test.file).display().to_string(),
        line: test.line,
    };
    let hear = |bridge: &mut Bridge, path: &str, body: &[u8]| {
        let answer = log.hear(subject, suite, bridge, path, body);
        let ended = log.attempts.last().filter(|_| path == "rampart/end");
        ended
            .and_then(|attempt| trials::failure(attempt, bridge.record(attempt.record), origin))
            .into_iter()
            .for_each(|failed| early.add(failed));
        answer
    };
    let finished = bridge.host(command, hear).await;
    let (sandbox, mut records) = bridge.close().await;

    let mut findings = trials::findings(&log.planned, &log.attempts, &mut records, origin);
    let skipped = log.last.iter().flat_map(|last| &last.skipped).filter(|_| suite.only.is_empty());
    findings.extend(
        skipped.map(|(file, why)| Tally::single(Finding::new(file, file), TrialVerdict::new(Status::Skipped, why))),
    );
    let covered = || {
        let inputs =
            suite.inputs.iter().filter_map(|glob| subject.host.files.glob(&suite.dir.full, glob, &|_| false).ok());
        inputs
            .flatten()
            .map(|(name, _)| suite.dir.full.join(name))
            .chain(own.iter().flat_map(Interpreter::source_files))
            .collect()
    };
    let stranger = || {
        let file = display(&layout.stranger(&log.last.as_ref()?.files, covered)?);
        Some(format!(
            "the tests import `{file}`, and a change to it would go unnoticed: list it in the suite's `inputs`"
        ))
    };
    let error = finished.map_or_else(|error| Some(error.to_string()), |finished| log.fault(&finished, suite));
    let error = error.or_else(|| records.swap_remove(0).error).or_else(stranger).or_else(|| all_skipped(&findings));
    Ok(Outcome { sandbox: Some(sandbox), findings, error: error.map(Text::new), ..Outcome::default() })
}

/// What the plugin has said so far.
#[derive(Default)]
struct Log {
    planned: Vec<RampartTest>,
    attempts: Vec<BegunTrial>,
    last: Option<LastWord>,
}

/// Without this, the session did not end in good order.
#[derive(Deserialize)]
struct LastWord {
    problems: Vec<String>,
    /// The files that skipped themselves as a whole, and why.
    skipped: Vec<(String, String)>,
    /// The modules that were loaded from outside the Python environment.
    files: Vec<PathBuf>,
    #[serde(flatten)]
    leftover: TestEnding,
}

#[derive(Deserialize)]
struct Question {
    tool: Option<String>,
}

impl Log {
    fn hear(
        &mut self,
        subject: &Subject,
        suite: &Suite,
        bridge: &mut Bridge,
        path: &str,
        body: &[u8],
    ) -> Option<serde_json::Result<Value>> {
        let heard = match path.strip_prefix("rampart/")? {
            "sight" => return Some(from_slice(body).map(|asked: Question| bridge.sight(asked.tool.as_deref()))),
            "collected" => from_slice(body).map(|tests| self.planned = tests),
            "begin" => from_slice(body).map(|test: RampartTest| {
                let afresh = match suite.isolation {
                    Isolation::Suite => false,
                    Isolation::Probe => self.attempts.last().is_none_or(|last| last.test.id != test.id),
                    Isolation::Trial => true,
                };
                self.attempts.push(BegunTrial { test, record: bridge.begin_trial(afresh), ending: None });
            }),
            "end" => from_slice(body).map(|ending| {
                if let Some(attempt) = self.attempts.last_mut() {
                    attempt.ending = Some(ending);
                }
                subject.advanced(self.attempts.len() as u64, self.planned.len() as u64);
            }),
            "finish" => from_slice(body).map(|last| self.last = Some(last)),
            _ => return None,
        };
        Some(heard.map(|()| Value::Null))
    }

    /// What went wrong with the session as a whole.
    fn fault(&self, finished: &Finished, suite: &Suite) -> Option<String> {
        let Some(status) = finished.status else {
            let limit = humantime::format_duration(suite.run_timeout);
            return Some(format!(
                "pytest did not finish within {limit}: raise the suite's `run-timeout` if it needs more"
            ));
        };
        let stopped = || Some(format!("pytest stopped early: it {}", finished.explain()));
        let Some(last) = &self.last else { return stopped() };
        if let Some(problem) = last.problems.first() {
            return Some(problem.clone());
        }
        if let Some((_, summary)) = last.leftover.bad_result() {
            return Some(format!("a result that is not safe was made outside any test: {summary}"));
        }
        let ended = self.attempts.iter().filter(|attempt| attempt.ending.is_some()).count();
        // pytest's codes: all passed, some failed, none was collected.
        match (status.code(), self.planned.len()) {
            (Some(0 | 5), 0) if suite.only.is_empty() => {
                Some("the suite has no test: pytest looks for `test_…` functions in `test_….py` files".into())
            }
            (Some(0 | 5), 0) => Some(format!("the suite has no test called {}", suite.only.join(" or "))),
            (Some(0 | 1), planned) if ended >= planned => None,
            _ => stopped(),
        }
    }
}
