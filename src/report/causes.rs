//! Findings without a verdict, gathered by cause: one wrong setting can leave a whole catalogue undetermined.

use std::{cmp::Reverse, collections::HashMap};

use super::{tally, words};
use crate::{
    record::{Finding, Report, Status},
    redact::Text,
};

/// The most test ids, and the most remedies, to give for one cause.
const EXAMPLES: usize = 3;

/// What left several findings undetermined, or gave several the same error.
pub struct SharedCause<'a> {
    pub status: Status,
    pub text: &'a Text,
    pub remedies: Vec<&'a Text>,
    count: usize,
    examples: Vec<&'a str>,
}

impl SharedCause<'_> {
    /// `75 findings are undetermined`.
    pub fn title(&self) -> String {
        let what = if self.status == Status::Error { "have the same error" } else { "are undetermined" };
        format!("{} {what}", words::count(self.count, "finding"))
    }

    /// `a, b, c, …`.
    pub fn examples(&self) -> String {
        self.examples.join(", ") + if self.count > self.examples.len() { ", …" } else { "" }
    }
}

/// The causes that two findings or more have.
pub struct SharedCauses<'a>(HashMap<(Status, &'a Text), SharedCause<'a>>);

impl<'a> SharedCauses<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut causes = HashMap::new();
        for finding in tally::findings(report) {
            let Some((status, text)) = key(finding) else { continue };
            let new = || SharedCause { status, text, remedies: Vec::new(), count: 0, examples: Vec::new() };
            let cause = causes.entry((status, text)).or_insert_with(new);
            cause.count += 1;
            sample(&mut cause.examples, Some(&finding.test_id));
            sample(&mut cause.remedies, remedy(finding));
        }
        causes.retain(|_, cause| cause.count > 1);
        Self(causes)
    }

    pub fn explains(&self, finding: &Finding) -> bool {
        key(finding).is_some_and(|key| self.0.contains_key(&key))
    }

    /// The commonest first.
    pub fn list(&self) -> Vec<&SharedCause<'a>> {
        let mut causes: Vec<_> = self.0.values().collect();
        causes.sort_by_key(|cause| (Reverse(cause.count), cause.text, cause.status));
        causes
    }
}

/// The remedy, unless the evidence gives it already.
pub fn further_remedy(finding: &Finding) -> Option<&Text> {
    remedy(finding).filter(|remedy| !finding.evidence.contains(remedy.as_str()))
}

/// The evidence, with the remedy if there is one.
pub fn explanation(finding: &Finding) -> String {
    brief_explanation(finding, usize::MAX)
}

/// The same, with at most `bytes` of each. Long evidence must not push the remedy out.
pub fn brief_explanation(finding: &Finding, bytes: usize) -> String {
    let evidence = words::shorten(finding.evidence.trim_end(), bytes);
    match remedy(finding).filter(|remedy| !evidence.contains(remedy.as_str())) {
        Some(remedy) => format!("{evidence}\nRemedy: {}", words::shorten(remedy, bytes)),
        None => evidence.into_owned(),
    }
}

fn remedy(finding: &Finding) -> Option<&Text> {
    let remedy = match finding.status {
        Status::Fail => finding.remedy.as_ref(),
        Status::Undetermined | Status::Error => finding.doubt.as_ref().map(|doubt| &doubt.remedy),
        Status::Pass | Status::Skipped => None,
    };
    remedy.filter(|remedy| !remedy.is_empty())
}

fn key(finding: &Finding) -> Option<(Status, &Text)> {
    let cause = finding.doubt.as_ref().map_or(&finding.evidence, |doubt| &doubt.cause);
    matches!(finding.status, Status::Undetermined | Status::Error).then_some((finding.status, cause))
}

fn sample<T: PartialEq>(examples: &mut Vec<T>, next: Option<T>) {
    let next = next.filter(|next| examples.len() < EXAMPLES && !examples.contains(next));
    examples.extend(next);
}
