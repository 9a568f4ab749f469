//! The trials of one round that no pod has drawn, and whether one more pod would help. It reads no clock.

use std::{collections::VecDeque, time::Duration};

use crate::{agent::Hand, digest::Digest};

/// What a helper must save, beyond the time that it takes to be ready.
const WORTH_HELP: Duration = Duration::from_secs(1);

pub struct Deck {
    pub round: Digest,
    hands: VecDeque<Hand>,
    /// In trials.
    left: usize,
    drawn: usize,
}

impl Deck {
    pub fn new(round: Digest, hands: Vec<Hand>) -> Self {
        Self { round, left: hands.iter().map(|hand| hand.trials.len()).sum(), hands: hands.into(), drawn: 0 }
    }

    /// The next hand, and how many trials are left after it.
    pub fn draw(&mut self) -> Option<(Hand, usize)> {
        let hand = self.hands.pop_front()?;
        (self.left, self.drawn) = (self.left - hand.trials.len(), self.drawn + hand.trials.len());
        Some((hand, self.left))
    }

    /// Whether a pod that needs `setup` would still find work worth its while, at the pace of the time that has `passed`
    /// since the offer. So many helpers are `coming` already.
    pub fn wants_help(&self, passed: Duration, setup: Duration, coming: usize) -> bool {
        let to_go = passed.mul_f64(self.left as f64 / self.drawn.max(1) as f64);
        self.hands.len() > coming && to_go.div_f64(coming as f64 + 1.0) > setup + WORTH_HELP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn help_is_wanted_by_the_measured_pace_and_not_by_the_count() {
        let mut deck = Deck::new(Digest::default(), (0..110).map(|test| Hand { test, trials: vec![0] }).collect());
        assert_eq!((0..10).filter_map(|_| deck.draw()).last().map(|(hand, left)| (hand.test, left)), Some((9, 100)));
        let wants = |passed, setup, coming| {
            deck.wants_help(Duration::from_millis(passed), Duration::from_millis(setup), coming)
        };
        assert!(!wants(50, 0, 0), "instant trials");
        assert!(wants(1000, 0, 0) && wants(1000, 0, 3) && !wants(1000, 0, 10));
        assert!(!wants(1000, 20_000, 0), "the round would be over before the helper has its image");
    }
}
