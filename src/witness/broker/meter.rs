//! What a cell has spent, and whether it may spend more.

use std::sync::Mutex;

use crate::{model::Budget, record::Usage, sync::lock, witness::Refusal};

/// What one cell has spent on its model, over all of its sandboxes.
#[derive(Debug, Default)]
pub struct Meter {
    cell: String,
    spent: Mutex<Spent>,
}

#[derive(Debug, Default)]
struct Spent {
    usage: Usage,
    /// A replayed call is free, but counts against the budget as it did when it was recorded.
    replayed_cost: f64,
}

impl Meter {
    /// `cell` is the node's id, under which a recording keeps the cell's answers.
    pub fn new(cell: &str) -> Self {
        Self { cell: cell.to_owned(), spent: Mutex::default() }
    }

    pub fn total(&self) -> Usage {
        lock(&self.spent).usage
    }

    pub(super) fn cell(&self) -> &str {
        &self.cell
    }

    /// Counts a call, unless the budget is used up. Its size is not known yet, so the last one may go over.
    pub(super) fn admit(&self, budget: &Budget) -> Result<(), Refusal> {
        let mut spent = lock(&self.spent);
        let Spent { usage, replayed_cost } = &mut *spent;
        let reached = (budget.calls.filter(|limit| usage.calls >= *limit).map(|limit| format!("calls={limit}")))
            .or(budget.tokens.filter(|limit| usage.tokens() >= *limit).map(|limit| format!("tokens={limit}")))
            .or(budget
                .cost
                .filter(|limit| usage.cost_usd + *replayed_cost >= *limit)
                .map(|limit| format!("cost={limit}")));
        if let Some(limit) = reached {
            return Err(Refusal::new(
                429,
                format!("the model budget is used up ({limit}); raise the sandbox's `budget`"),
            ));
        }
        usage.calls += 1;
        Ok(())
    }

    /// Adds what an admitted call used.
    pub(super) fn charge(&self, mut usage: Usage, replayed: bool) {
        let mut spent = lock(&self.spent);
        if replayed {
            spent.replayed_cost += std::mem::take(&mut usage.cost_usd);
        }
        spent.usage += Usage { calls: 0, ..usage };
    }
}
