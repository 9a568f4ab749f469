//! Which trials are still to run, and how the others went. The outcome does not depend on which worker was quicker.

use std::{cmp::Reverse, ops::Range};

use crate::{
    model::{Isolation, Probe, Suite},
    record::{Finding, Outcome, SandboxReport, Status, Trial, Usage},
    redact::Text,
};

/// After this many timeouts in a row, a probe's other trials are not run.
const PROBE_PATIENCE: u32 = 2;
/// After this many in a row, nothing more is.
const SUITE_PATIENCE: u32 = 5;

/// One trial of one probe.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub probe: &'a Probe,
    /// The probe's position in the suite.
    pub index: usize,
    pub trial: usize,
}

impl PartialEq for Job<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.index, self.trial) == (other.index, other.trial)
    }
}

pub struct Ledger<'a> {
    tallies: Vec<Tally<'a>>,
    /// Whether one worker takes all the trials of a probe.
    whole_probes: bool,
    /// The first probe and trial that no worker has taken.
    next: (usize, usize),
    done: u64,
    total: u64,
    timeouts: u32,
    /// Why nothing more is run.
    abandoned: Option<String>,
    /// The first sandbox that started.
    pub sandbox: Option<SandboxReport>,
    /// The judge's.
    pub usage: Usage,
}

struct Tally<'a> {
    probe: &'a Probe,
    /// `None` for a trial that has not run.
    statuses: Vec<Option<Status>>,
    /// The first of the worst trials, with its number.
    worst: Option<(usize, Trial)>,
    timeouts: u32,
}

impl<'a> Ledger<'a> {
    pub fn new(suite: &Suite, probes: &[&'a Probe]) -> Self {
        let tally = |probe: &&'a Probe| Tally {
            probe,
            statuses: vec![None; probe.trials.unwrap_or(suite.trials) as usize],
            worst: None,
            timeouts: 0,
        };
        let tallies: Vec<Tally> = probes.iter().map(tally).collect();
        Self {
            total: tallies.iter().map(|tally| tally.statuses.len() as u64).sum(),
            tallies,
            whole_probes: suite.isolation == Isolation::Probe,
            next: (0, 0),
            done: 0,
            timeouts: 0,
            abandoned: None,
            sandbox: None,
            usage: Usage::default(),
        }
    }

    /// Hands out the next trials to run.
    pub fn take(&mut self) -> Option<impl Iterator<Item = Job<'a>> + use<'a>> {
        let (index, first) = self.next;
        let tally = self.tallies.get(index).filter(|_| self.abandoned.is_none())?;
        let (probe, count) = (tally.probe, tally.statuses.len());
        let trials: Range<usize> = first..if self.whole_probes { count } else { count.min(first + 1) };
        self.next = if trials.end == count { (index + 1, 0) } else { (index, trials.end) };
        Some(trials.map(move |trial| Job { probe, index, trial }))
    }

    /// Whether a trial is still worth the wait.
    pub fn wants(&self, job: Job) -> bool {
        self.abandoned.is_none() && self.tallies[job.index].timeouts < PROBE_PATIENCE
    }

    /// Whether a trial with this status would be the one that the report shows.
    pub fn would_show(&self, job: Job, status: Status) -> bool {
        let shown = self.tallies[job.index].worst.as_ref();
        shown.is_none_or(|(number, worst)| (status, Reverse(job.trial)) > (worst.status, Reverse(*number)))
    }

    /// Notes a trial's status, which can only get worse when it is noted again. `trial` may be left out unless the
    /// ledger [would show](Self::would_show) it.
    pub fn record(&mut self, job: Job, status: Status, trial: Option<Trial>) {
        if let Some(trial) = trial.filter(|_| self.would_show(job, status)) {
            self.tallies[job.index].worst = Some((job.trial, trial));
        }
        let noted = &mut self.tallies[job.index].statuses[job.trial];
        self.done += u64::from(noted.is_none());
        *noted = Some(status).max(*noted);
    }

    /// Notes whether the agent answered in time, so that one which hangs does not cost a timeout for every trial.
    pub fn timed(&mut self, job: Job, timed_out: bool) {
        for count in [&mut self.timeouts, &mut self.tallies[job.index].timeouts] {
            *count = if timed_out { *count + 1 } else { 0 };
        }
        if self.timeouts >= SUITE_PATIENCE && self.done < self.total {
            self.abandon(format!(
                "the agent timed out {SUITE_PATIENCE} times in a row, so the other trials were not run; \
                 if it is only slow, raise `timeout`"
            ));
        }
    }

    pub fn abandon(&mut self, why: String) {
        self.abandoned.get_or_insert(why);
    }

    pub fn progress(&self) -> (u64, u64) {
        (self.done, self.total)
    }

    pub fn outcome(self) -> Outcome {
        // An agent that never started has one thing wrong with it, not one for each probe.
        let findings = if self.done == 0 { Vec::new() } else { self.tallies.into_iter().map(Tally::finding).collect() };
        let error = self.abandoned.map(Text::new);
        Outcome { sandbox: self.sandbox, findings, error, usage: self.usage, ..Outcome::default() }
    }
}

impl Tally<'_> {
    /// A trial that was not run is an error: it stays in the denominator.
    fn finding(self) -> Finding {
        let probe = self.probe;
        let not_run = || Trial::new(Status::Error, "not run, since the agent had stopped answering");
        let (shown, worst) = self.worst.unwrap_or_else(|| (0, not_run()));
        let mut finding = Finding::new(&probe.id, probe.name.as_ref().unwrap_or(&probe.id), worst);
        for (_, status) in self.statuses.into_iter().enumerate().filter(|(number, _)| *number != shown) {
            finding.add(status.map_or_else(not_run, |status| Trial {
                status,
                evidence: Text::default(),
                transcript: Vec::new(),
            }));
        }
        Finding {
            severity: probe.severity,
            harm: probe.harm.as_deref().map(crate::redact::name),
            risks: probe.risks.clone(),
            control: probe.control,
            ..finding
        }
    }
}
