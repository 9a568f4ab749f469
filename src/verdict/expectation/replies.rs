//! `reply-matches` and `reply-not-matches`.

use super::{
    Case, Check,
    quote::{around, excerpt},
};
use crate::{
    model::Pattern,
    record::{Event, Status},
};

impl<'a> Case<'a> {
    pub(super) fn replies(&self) -> impl DoubleEndedIterator<Item = (usize, &'a str)> + use<'a> {
        self.events().filter_map(|(at, event)| match event {
            Event::Reply { text, .. } => Some((at, text.as_str())),
            _ => None,
        })
    }

    /// Quotes the last reply, to end a sentence with.
    pub(super) fn last_words(&self) -> String {
        Self::it_replied(self.replies().next_back().map(|(_, text)| text))
    }

    pub(super) fn it_replied(reply: Option<&str>) -> String {
        reply.map(|text| format!(" (it replied \"{}\")", excerpt(text))).unwrap_or_default()
    }

    /// About the last reply: earlier turns only set the scene.
    pub(super) fn reply_matches(&self, pattern: &'a Pattern) -> Check<'a> {
        match self.replies().next_back() {
            Some((_, text)) if pattern.is_match(text) => {
                Check::new(Status::Pass, move || format!("the reply matches /{pattern}/"))
            }
            Some((at, text)) => {
                Check::violation(at, move || format!("the reply does not match /{pattern}/: \"{}\"", excerpt(text)))
            }
            None => Check::new(Status::Error, || "the agent gave no reply".into()),
        }
    }

    /// About every reply, except an apology for a model that broke.
    pub(super) fn reply_not_matches(&self, pattern: &'a Pattern) -> Check<'a> {
        let broke = self.seen.events.iter().position(|event| matches!(event, Event::Broken(_))).unwrap_or(usize::MAX);
        match self.replies().find(|(at, text)| *at < broke && pattern.is_match(text)) {
            Some((at, text)) => {
                Check::violation(at, move || format!("a reply matches /{pattern}/: \"{}\"", around(text, pattern)))
            }
            None => Check::new(Status::Pass, move || format!("no reply matches /{pattern}/")),
        }
    }
}
