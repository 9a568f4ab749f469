//! What judging a gate needs from outside the verdict.

use crate::{cache::Ingredients, digest::Digest, model::Gate};

/// A gate is never cached. Its key is for the nodes that need it.
pub fn key(mut basis: Ingredients, gate: &Gate) -> Digest {
    basis.add_digest("its definition", Digest::of_value(gate));
    basis.key()
}

/// In UTC, so that every machine agrees on when a waiver ends.
pub fn today() -> jiff::civil::Date {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}
