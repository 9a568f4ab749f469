//! Judgements: pure functions from records to verdicts.

pub mod expectation;
pub mod gate;
pub mod leak;
pub mod opinion;
pub mod score;
