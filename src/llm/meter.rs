//! What a cell has spent, and whether it may spend more.

use std::sync::Mutex;

use super::error::ModelError;
use crate::{model::Budget, record::Usage, sync::lock};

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
    pub(super) fn admit(&self, budget: &Budget) -> Result<(), ModelError> {
        let mut spent = lock(&self.spent);
        let Spent { usage, replayed_cost } = &mut *spent;
        let limits = [
            ("calls", budget.calls.map(|limit| limit as f64), usage.calls as f64),
            ("tokens", budget.tokens.map(|limit| limit as f64), usage.tokens() as f64),
            ("cost", budget.cost, usage.cost_usd + *replayed_cost),
        ];
        for (setting, limit, used) in limits {
            if let Some(limit) = limit.filter(|limit| used >= *limit) {
                return Err(ModelError::OverBudget { setting, limit });
            }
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
