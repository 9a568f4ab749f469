//! A round of trials that other machines may share.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{
    board::Board,
    test::{Pace, Test, TrialId},
};
use crate::{
    agent::{Dealer, Subject},
    digest::Digest,
};

/// A smaller round stays in one place. So do those of a search, each of which waits for the last.
const WORTH_DEALING: usize = 8;

pub struct Deal {
    dealer: Arc<dyn Dealer>,
    round: Digest,
    /// The trials that have to run, and that this machine has not drawn.
    undrawn: AtomicUsize,
}

impl Deal {
    /// Takes the waiting trials off the `board`, to be drawn one hand at a time. `None` if all of them are to run here.
    pub async fn open(subject: &Subject, pace: Pace, tests: &[impl Test], board: &mut Board<'_>) -> Option<Self> {
        let dealer = subject.dealer.clone().filter(|_| board.waiting() > 0)?;
        // What another machine has run comes back through the history, so every test must be one that is stored.
        let definitions: Option<Vec<_>> = tests.iter().map(|test| Some((test.definition()?, test.trials()))).collect();
        let is_divisible = definitions.is_some() && pace.may_spread && !board.archive.is_indivisible;
        let undrawn = board.waiting();
        if !dealer.is_helping() && (!is_divisible || undrawn < WORTH_DEALING) {
            return None;
        }
        let (round, hands) = (Digest::of_value(&definitions), board.give_up());
        if !dealer.is_helping() {
            // A helper comes to the same round only if it has the verdicts of the earlier ones.
            subject.history.saved().await;
            dealer.offer(round, hands);
        }
        Some(Self { dealer, round, undrawn: undrawn.into() })
    }

    /// More trials for this machine, and how many are left for anyone.
    pub async fn draw(&self) -> (Vec<TrialId>, usize) {
        let Some((hand, left)) = self.dealer.draw(self.round).await else { return (Vec::new(), 0) };
        _ = self.undrawn.try_update(Relaxed, Relaxed, |undrawn| Some(undrawn.saturating_sub(hand.trials.len())));
        (hand.trials.into_iter().map(|trial| TrialId { test: hand.test, trial }).collect(), left)
    }

    /// Whether this machine has seen every verdict of the round, and so may go on to what follows from them.
    pub fn was_all_here(&self) -> bool {
        !self.dealer.is_helping() && self.undrawn.load(Relaxed) == 0
    }
}
