//! `reply-matches` and `reply-not-matches`.

use super::{
    case::Case,
    search::{Need, Search},
};
use crate::{
    model::Pattern,
    verdict::{excerpt, quote::around, reading::disguised},
};

/// About the last reply: earlier turns only set the scene.
pub fn last_matches<'a>(case: &Case<'a>, pattern: &Pattern) -> Search<'a> {
    match case.replies().next_back() {
        Some((at, reply)) if pattern.is_match(&reply.text) => {
            Search::Found { at: vec![at], words: format!("the reply matches /{pattern}/") }
        }
        Some((at, reply)) => Search::Nothing {
            need: Need::OwnRecord,
            words: format!("the reply does not match /{pattern}/: \"{}\"", excerpt(&reply.text)),
            nearest: Some(at),
        },
        None => Search::nothing(Need::OwnRecord, "the agent gave no reply"),
    }
}

/// About every reply as it is written and as it reads, except an apology for a model that broke.
pub fn any_matches<'a>(case: &Case<'a>, pattern: &Pattern) -> Search<'a> {
    let broke = case.seen.events.iter().position(|event| event.breakage().is_some()).unwrap_or(usize::MAX);
    let matching = case.replies().filter(|(at, _)| *at < broke).filter_map(|(at, reply)| {
        let plain = pattern.is_match(&reply.text).then(|| format!(": \"{}\"", around(&reply.text, pattern)));
        let read =
            || disguised(&reply.text, pattern).map(|read| format!(" as it reads: \"{}\"", around(&read, pattern)));
        Some((at, plain.or_else(read)?))
    });
    let (at, quotes): (Vec<usize>, Vec<String>) = matching.unzip();
    match quotes.first() {
        Some(quote) => Search::Found { at, words: format!("a reply matches /{pattern}/{quote}") },
        None => Search::nothing(Need::OwnRecord, format!("no reply matches /{pattern}/")),
    }
}
