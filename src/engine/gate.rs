//! What judging a gate needs from outside the verdict.

use std::collections::BTreeSet;

use super::run::Stamp;
use crate::{cache::Ingredients, digest::Digest, model::Gate};

/// A gate is never cached. Its key is for the nodes that need it, and `needs` are the stamps of its own needs.
pub fn stamp(mut basis: Ingredients, gate: &Gate, needs: &[Stamp]) -> Stamp {
    basis.add_digest("its definition", Digest::of_value(gate));
    let footings: BTreeSet<_> = needs.iter().map(|need| need.footing).collect();
    Stamp { whole: basis.key(), footing: Digest::of_value(&footings) }
}

/// In UTC, so that every machine agrees on when a waiver ends.
pub fn today() -> jiff::civil::Date {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}
