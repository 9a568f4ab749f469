//! Dividing one cell's trials among several machines.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// Trials that must run in one place: the position of a test, and the numbers of some of its trials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hand {
    pub test: usize,
    pub trials: Vec<usize>,
}

/// Hands out the trials of a round, each to whoever asks first. One machine leads the cell, and others may come to help.
#[async_trait]
pub trait Dealer: Send + Sync {
    /// Whether this machine only takes what another has offered.
    fn is_helping(&self) -> bool;

    fn offer(&self, round: Digest, hands: Vec<Hand>);

    /// The next hand, and how many trials are left after it.
    async fn draw(&self, round: Digest) -> Option<(Hand, usize)>;
}
