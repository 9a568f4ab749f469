//! Running trials: start the agent, converse, collect what was seen, judge it, store the verdict, and count it.
//!
//! A suite whose tests Gauntlet knows gives them to [`run`], in as many rounds as it likes. One whose tests are a program
//! of their own, and so decide for themselves when to speak, holds a [`Driver`] and a [`Tally`] for each test, and is
//! stored through [`run_program`].

mod archive;
mod board;
mod crew;
mod cutoff;
mod deal;
mod driver;
mod late;
mod memory;
mod tally;
mod test;
mod whole;
mod width;
mod worker;

use archive::Archive;
use board::Board;
use crew::Crew;
use deal::Deal;
pub use driver::{Driver, Observed};
use futures::{StreamExt, stream::FuturesUnordered};
pub use late::after_reply;
pub use tally::Tally;
pub use test::{Pace, Test};
pub use whole::{EarlyFailures, run_once, run_program};
use worker::Worker;

use crate::{agent::Subject, record::Outcome};

/// Runs each trial of `tests` that has no stored verdict, and gives a finding for each test.
///
/// In a dry run, and once the run has been interrupted, it starts nothing and gives an outcome with an error.
pub async fn run(subject: &Subject, pace: Pace, tests: &[impl Test]) -> Outcome {
    let mut board = Board::new(pace, tests, Archive::new(subject, pace, tests));
    subject.announce(board.workload());
    let deal = Deal::open(subject, pace, tests, &mut board).await;
    let crew = Crew::new(subject, pace, board, deal.as_ref());
    if crew.board().waiting() > 0
        && (subject.is_dry || subject.stopping.run_until_cancelled(work(&crew, tests)).await.is_none())
    {
        crew.board().interrupt();
    }
    if deal.as_ref().is_some_and(|deal| !deal.was_all_here()) {
        crew.board().abandon("some of its trials ran elsewhere");
    }
    crew.into_board().outcome(tests.iter().map(Test::heading))
}

async fn work(crew: &Crew<'_>, tests: &[impl Test]) {
    let worker = async || {
        // With a meter of its own, a worker knows what each of its trials cost.
        let subject = Subject { meter: crew.subject.meter.branch(), ..crew.subject.clone() };
        Worker::new(&subject, tests, crew).run().await;
    };
    let mut workers: FuturesUnordered<_> = (0..crew.first_workers()).map(|_| worker()).collect();
    let mut hiring = std::pin::pin!(futures::stream::repeat(()).then(|()| crew.vacancy()));
    while !workers.is_empty() {
        tokio::select! {
            _ = workers.next() => {}
            _ = hiring.next() => workers.push(worker()),
        }
    }
}
