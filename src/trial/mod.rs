//! Running trials: start the agent, converse, collect what was seen, judge it, and count the verdicts.
//!
//! A suite whose tests Gauntlet knows gives them to [`run`]. One whose tests are a program of their own, and so decide
//! for themselves when to speak, holds a [`Driver`] and a [`Tally`] for each test.

mod board;
mod driver;
mod late;
mod memory;
mod tally;
mod test;
mod worker;

use std::sync::{Mutex, PoisonError};

use board::Board;
pub use driver::{Driver, Observed};
pub use tally::Tally;
pub use test::{Pace, Test};
use worker::Worker;

use crate::{agent::Subject, record::Outcome};

/// Runs every trial of `tests`, and gives a finding for each test.
pub async fn run(subject: &Subject, pace: Pace, tests: &[impl Test]) -> Outcome {
    let board = Mutex::new(Board::new(pace, tests.iter().map(Test::trials)));
    let workers = (0..pace.workers.max(1)).map(|_| Worker::new(subject, pace, tests, &board).run());
    futures::future::join_all(workers).await;
    board.into_inner().unwrap_or_else(PoisonError::into_inner).outcome(tests.iter().map(Test::heading))
}
