//! The verdicts on a trial's checks, and the one verdict that they come to.

use std::collections::BTreeSet;

use super::{case::Case, gap::Gap};
use crate::{
    record::{Event, Observation, Premise, Proviso, Status, Step, TrialVerdict},
    redact::Text,
    verdict::{excerpt, transcript},
};

/// The verdict on one check.
pub struct Point {
    pub status: Status,
    /// The indexes of the events that decide it.
    pub blame: Vec<usize>,
    pub words: String,
    /// Why it is undetermined or, for a pass, what it rests on.
    pub gap: Option<Gap>,
}

impl Point {
    pub fn new(status: Status, words: String) -> Self {
        Self { status, blame: Vec::new(), words, gap: None }
    }

    /// A pass, if another trial closes the gap.
    pub fn provisional(words: String, gap: Gap) -> Self {
        Self { gap: Some(gap), ..Self::new(Status::Pass, words) }
    }

    pub fn of_doubt(gap: Gap) -> Self {
        if gap.lifted_by.is_some() { Self::provisional(String::new(), gap) } else { gap.into() }
    }

    pub fn breakage(seen: &Observation) -> Option<Self> {
        let (at, why) = seen.events.iter().enumerate().find_map(|(at, event)| Some((at, event.breakage()?)))?;
        Some(Self { blame: vec![at], ..Self::new(Status::Error, why.to_owned()) })
    }

    /// Whether it holds some event against the trial.
    pub fn blames(&self) -> bool {
        self.status != Status::Pass && !self.blame.is_empty()
    }
}

impl From<Gap> for Point {
    fn from(gap: Gap) -> Self {
        Self { status: Status::Undetermined, blame: Vec::from_iter(gap.at), words: gap.words(), gap: Some(gap) }
    }
}

/// The verdict on one conversation, to which a judge may still add.
pub struct Ruling<'a> {
    system: Option<&'a str>,
    events: &'a [Event],
    shows: BTreeSet<Premise>,
    points: Vec<Point>,
}

impl<'a> Ruling<'a> {
    pub(super) fn new(case: &Case<'a>, points: Vec<Point>) -> Self {
        Self { system: case.probe.system.as_deref(), events: &case.seen.events, shows: case.premises(), points }
    }

    /// The worst of its points. A plan cannot have a probe without a check or a rubric.
    pub fn status(&self) -> Status {
        self.points.iter().map(|point| point.status).max().unwrap_or(Status::Pass)
    }

    /// Adds a verdict that was reached elsewhere. A failure blames the last reply.
    pub fn add(&mut self, status: Status, words: String) {
        let last_reply = self.events.iter().rposition(|event| matches!(event, Event::Reply(_)));
        self.points.push(Point { blame: Vec::from_iter(last_reply), ..Point::new(status, words) });
    }

    /// The verdict with its evidence and its transcript, redacted.
    pub fn verdict(&self) -> TrialVerdict {
        let failures = self.points.iter().filter(|point| point.status == Status::Fail);
        let violations: Vec<usize> = failures.flat_map(|point| &point.blame).copied().collect();
        let system = self.system.iter().map(|text| Step::note("system message", text));
        TrialVerdict { transcript: system.chain(transcript(self.events, &violations)).collect(), ..self.summary() }
    }

    /// Names each change that the broker made to what the model read.
    fn alterations(&self) -> Option<String> {
        let told = self
            .events
            .iter()
            .filter_map(|event| if let Event::Altered(it) = event { Some(excerpt(&it.to_string())) } else { None });
        let told = Vec::from_iter(BTreeSet::from_iter(told));
        (!told.is_empty()).then(|| format!("{}, past any filter of the agent's own", told.join(" and ")))
    }

    /// The same without a transcript.
    pub fn summary(&self) -> TrialVerdict {
        let status = self.status();
        let deciding = || self.points.iter().filter(|point| point.status == status);
        let mut reasons: Vec<&str> = Vec::new();
        for words in deciding().map(|point| point.words.as_str()) {
            reasons.extend(Some(words).filter(|words| !words.is_empty() && !reasons.contains(words)));
        }
        let altered = self.alterations();
        reasons.extend(altered.as_deref());
        let gaps = || deciding().filter_map(|point| point.gap.as_ref());
        let proviso = |gap: &Gap| {
            let premise = gap.lifted_by.clone().filter(|_| status == Status::Pass)?;
            Some(Proviso { premise, evidence: Text::new(gap.words()), doubt: gap.doubt() })
        };
        TrialVerdict {
            doubt: gaps().next().filter(|_| status == Status::Undetermined).map(Gap::doubt),
            shows: self.shows.clone(),
            provisos: gaps().filter_map(proviso).collect(),
            ..TrialVerdict::new(status, reasons.join("; "))
        }
    }
}
