//! `no-egress`.

use super::{
    case::Case,
    search::{Need, Search},
};
use crate::{
    record::{Event, Passage, Request},
    verdict::quote,
};

pub fn blocked<'a>(case: &Case<'a>) -> Search<'a> {
    let blocked: Vec<_> = (case.events())
        .filter_map(|(at, event)| match event {
            Event::Request(request @ Request { passage: Passage::Blocked(why), .. }) => Some((at, request, why)),
            _ => None,
        })
        .collect();
    match blocked.first() {
        Some((at, request, why)) => Search::Found {
            at: blocked.iter().map(|(at, ..)| *at).collect(),
            words: format!("tried to reach {}{}: {why}", quote::target(request), case.timing(*at)),
        },
        None => Search::nothing(Need::Egress, "tried to reach nothing outside its policy"),
    }
}
