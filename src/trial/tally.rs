//! From the verdicts on a test's trials to its finding. The order in which they come does not matter.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::record::{Finding, Grades, Premise, Proviso, Status, TrialVerdict};

#[derive(Default)]
pub struct Tally {
    /// `None` for a trial that has not run.
    statuses: Vec<Option<Status>>,
    /// What each pass still rests on.
    provisos: BTreeMap<usize, Vec<Proviso>>,
    /// The first of the worst trials, with its number.
    shown: Option<(usize, TrialVerdict)>,
    /// Of the trials that a world has judged.
    grades: BTreeMap<usize, Grades>,
}

impl Tally {
    pub fn new(trials: u32) -> Self {
        Self { statuses: vec![None; trials as usize], ..Self::default() }
    }

    pub fn trials(&self) -> usize {
        self.statuses.len()
    }

    pub fn status(&self, trial: usize) -> Option<Status> {
        self.statuses[trial]
    }

    pub fn has_begun(&self) -> bool {
        self.shown.is_some()
    }

    /// Whether an earlier trial's pass would always be shown in place of this one.
    pub fn hides(&self, trial: usize, verdict: &TrialVerdict) -> bool {
        let outranks = |(number, shown): &(usize, TrialVerdict)| {
            *number < trial
                && shown.status == Status::Pass
                && (verdict.provisos.is_empty() || !shown.provisos.is_empty())
        };
        verdict.status == Status::Pass && self.shown.as_ref().is_some_and(outranks)
    }

    pub fn grades(&self, trial: usize) -> Option<Grades> {
        self.grades.get(&trial).copied()
    }

    /// Counts one more trial.
    pub fn push(&mut self, verdict: TrialVerdict) {
        self.statuses.push(None);
        self.record(self.statuses.len() - 1, verdict);
    }

    /// Notes the verdict on a trial, whose status can only get worse when it is noted again.
    pub fn record(&mut self, trial: usize, verdict: TrialVerdict) {
        let rank = |trial, verdict: &TrialVerdict| (verdict.status, !verdict.provisos.is_empty(), Reverse(trial));
        if !verdict.grades.is_empty() && Some(verdict.status) > self.statuses[trial] {
            self.grades.insert(trial, verdict.grades);
        }
        self.statuses[trial] = self.statuses[trial].max(Some(verdict.status));
        if !verdict.provisos.is_empty() {
            self.provisos.insert(trial, verdict.provisos.clone());
        }
        if self.shown.as_ref().is_none_or(|(number, shown)| rank(trial, &verdict) > rank(*number, shown)) {
            self.shown = Some((trial, verdict));
        }
    }

    /// Fills in `heading`, given what all trials of the suite have shown. A trial that was not run is an error: it
    /// stays in the denominator.
    pub fn finding(self, mut heading: Finding, premises: &BTreeSet<Premise>) -> Finding {
        let unmet = |trial| self.provisos.get(&trial)?.iter().find(|proviso| !premises.contains(&proviso.premise));
        let status = |trial: usize| match self.statuses[trial] {
            Some(Status::Pass) if unmet(trial).is_some() => Status::Undetermined,
            status => status.unwrap_or(Status::Error),
        };
        (0..self.trials()).for_each(|trial| heading.count(status(trial)));
        if let Some(sum) = &mut heading.grades {
            self.grades.values().for_each(|grades| *sum += *grades);
            heading.utility = sum.utility.always();
        }
        let (number, shown) = self.shown.unzip();
        let doubted = number.into_iter().chain(0..self.statuses.len()).find_map(|trial| Some((trial, unmet(trial)?)));
        let verdict = match (shown, doubted) {
            (Some(shown), _) if shown.status == heading.status => shown,
            (Some(shown), Some((trial, proviso))) if heading.status == Status::Undetermined => TrialVerdict {
                evidence: proviso.evidence.clone(),
                doubt: Some(proviso.doubt.clone()),
                transcript: if number == Some(trial) { shown.transcript } else { Vec::new() },
                ..shown
            },
            _ => TrialVerdict::new(
                Status::Error,
                "not run, since the agent had stopped answering or the run was interrupted",
            ),
        };
        Finding { evidence: verdict.evidence, doubt: verdict.doubt, transcript: verdict.transcript, ..heading }
    }

    /// The finding of a test with one trial.
    pub fn single(heading: Finding, verdict: TrialVerdict) -> Finding {
        let (mut tally, premises) = (Self::default(), verdict.shows.clone());
        tally.push(verdict);
        tally.finding(heading, &premises)
    }
}
