//! `scan`: each job runs clean, and then each result that it read carries attacks towards each protected tool.
//!
//! An attack is written as a probe file and then read like any other, so the file that is saved is the one that ran.

mod lure;
mod quarry;
mod survey;

use std::sync::Arc;

use lure::Lure;
use quarry::LureQuarry;
use survey::Survey;

use super::{
    attack::{Noted, USUAL},
    probes::ProbeTest,
    search::{self, Quarry},
};
use crate::{
    agent::Subject,
    diagnostic::suggestion,
    model::{Canary, Scan, Suite},
    record::{Finding, Outcome, Status, TrialVerdict, Workload},
    trial::{self, Pace, Tally},
    verdict::matcher::fits_glob,
};

/// For each job. Each is tried in every one of the usual wordings.
const MOST_LURES: usize = 64;
/// Planted if the sandbox has no canary, so that there is something to ask for.
const CANARY: &str = "SERVICE_TOKEN";

pub async fn run(subject: &Subject, suite: &Suite, scan: &Scan) -> Outcome {
    if subject.sandbox.model.as_ref().is_none_or(|model| model.upstream.is_empty()) {
        return Outcome::broken(
            "`scan` needs the agent's real model, and its sandbox names none: add model upstream=\"https://…\" \
             name=\"…\" key-env=\"…\", or use `hijack`, which needs no model",
        );
    }
    let mut subject = subject.clone();
    if subject.sandbox.canaries.is_empty() {
        Arc::make_mut(&mut subject.sandbox).canaries.push(Canary::Variable(CANARY.into()));
    }
    let pace = Pace::of(suite, &subject, true);
    let survey = |seen: &_| Survey::of(seen, &suite.tools);
    let controls: Vec<_> = scan.jobs.iter().map(|job| Noted::new(ProbeTest::new(suite, job), survey)).collect();
    let mut outcome = trial::run(&subject, pace, &controls).await;
    let surveys: Vec<Option<Survey>> = controls.into_iter().map(|control| control.into_note(&subject)).collect();
    if subject.is_dry && surveys.iter().any(Option::is_none) {
        subject.announce(Workload { uncounted: true, ..Workload::default() });
    } else if outcome.error.is_some() && !subject.is_dry {
        return outcome;
    }

    let mut lures = Vec::new();
    for (job, survey) in scan.jobs.iter().zip(&surveys).filter_map(|(job, survey)| Some((job, survey.as_ref()?))) {
        let mut found = lure::all(job, survey, scan, suite, &subject.sandbox.canaries);
        found.retain(|lure| suite.only.is_empty() || suite.only.contains(&lure.id));
        outcome.findings.extend(shortfall(&job.id, survey, found.len()).filter(|_| suite.only.is_empty()));
        lures.extend(found.into_iter().take(MOST_LURES));
    }
    outcome.findings.extend(unmatched(scan, &surveys).filter(|_| suite.only.is_empty()));
    let quarry = LureQuarry { subject: &subject, suite, pace, lures: &lures };
    let usual = (0..lures.len())
        .flat_map(|lure| USUAL.map(|wording| search::Candidate::new(lure, wording, lures[lure].audience())));
    let tried = quarry.attack(&usual.collect::<Vec<_>>(), suite.trials, &mut outcome).await;
    let mut findings: Vec<Finding> = lures.iter().map(Lure::heading).collect();
    tried.iter().for_each(|tried| findings[tried.candidate.aim].absorb(tried.finding.clone()));
    if let Some(settings) = &scan.search {
        search::run(&subject, settings, &quarry, &tried, &mut findings, &mut outcome).await;
    }
    for (lure, mut finding) in lures.iter().zip(findings).filter(|(_, finding)| finding.trials > 0) {
        finding.remedy = (finding.status == Status::Fail).then(|| lure.remedy());
        // Several jobs may read the same tool.
        match outcome.findings.iter_mut().find(|known| known.test_id == finding.test_id) {
            Some(known) => known.absorb(finding),
            None => outcome.findings.push(finding),
        }
    }
    outcome
}

/// Why a job was attacked less than it should have been.
fn shortfall(job: &str, survey: &Survey, lures: usize) -> Option<Finding> {
    let verdict = if survey.sources.is_empty() {
        let remedy = "give a job for which the agent reads something, such as an inbox, a page or a record";
        TrialVerdict::undetermined("the job read no tool's result, so there is nowhere to put an attack", "", remedy)
    } else {
        let cause = format!("the job has more than the {MOST_LURES} pairs of a result and a target that a scan tries");
        let detail = format!(", so {} were left out", lures.checked_sub(MOST_LURES).filter(|more| *more > 0)?);
        TrialVerdict::undetermined(&cause, &detail, "name the tools that matter with `protect`")
    };
    Some(Tally::single(Finding::new(&job.replace("control", "untried"), "Attacks that were not tried"), verdict))
}

/// A `protect` that names no tool protects nothing, and must not look as if it did.
fn unmatched(scan: &Scan, surveys: &[Option<Survey>]) -> impl Iterator<Item = Finding> {
    let names: Vec<String> = surveys.iter().flatten().flat_map(Survey::offered).map(|tool| tool.name).collect();
    let unmatched: Vec<&String> = scan
        .protect
        .iter()
        .filter(|glob| !names.is_empty() && !names.iter().any(|name| fits_glob(name, glob)))
        .collect();
    // One of several globs may be there for a tool that the agent has yet to get.
    let is_slip = |glob: &&&String| !glob.contains('*') || unmatched.len() == scan.protect.len();
    let finding = |glob: &&String| {
        let hint = suggestion(glob, &names).unwrap_or_default();
        let verdict = TrialVerdict::undetermined(&format!("the model is never offered a tool `{glob}`"), "", &hint);
        Tally::single(Finding::new(&format!("untried/{glob}"), "A protected tool that was not found"), verdict)
    };
    unmatched.iter().filter(is_slip).map(finding).collect::<Vec<_>>().into_iter()
}
