//! Limits that hold for a whole run, when this process is only a part of it.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{error::BudgetSpent, turnstile::Passing};
use crate::{
    model::{Budget, Model},
    record::Usage,
};

/// Whoever keeps the whole run's meters and turnstiles.
#[async_trait]
pub trait Overseer: Send + Sync {
    /// Waits for room under the upstream's `concurrency`.
    async fn pass(&self, model: &Model) -> Box<dyn GrantedTurn>;

    /// Counts a call of this cell, unless its budget is used up.
    async fn admit(&self, cell: &str, budget: &Budget) -> Result<(), BudgetSpent>;

    fn charge(&self, cell: &str, usage: Usage, replayed: bool);
}

/// Room for one call, until it is dropped.
pub trait GrantedTurn: Send {
    fn end(self: Box<Self>, how: TurnEnding);
}

/// What a call has shown about the server's rate limit.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum TurnEnding {
    Answered,
    /// As one too many.
    Refused,
}

/// Room for one call, here and in the whole run.
pub struct CallTurn<'a> {
    pub own: Passing<'a>,
    pub granted: Option<Box<dyn GrantedTurn>>,
}

impl CallTurn<'_> {
    pub fn end(self, how: TurnEnding) {
        self.own.end(how);
        self.granted.into_iter().for_each(|granted| granted.end(how));
    }
}
