//! What a cell has spent, and whether it may spend more.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::{
    deadline::{Deadline, QueueClock},
    error::BudgetSpent,
};
use crate::{model::Budget, record::Usage, sync::lock};

/// What one cell has spent on its model, over all of its sandboxes.
#[derive(Debug, Default)]
pub struct Meter {
    cell: String,
    spent: Mutex<Spent>,
    /// The cell's own, if this one is a [branch](Meter::branch).
    whole: Option<Arc<Meter>>,
    /// The calls of the current conversation, and whether one was refused as too many.
    conversation: watch::Sender<(u64, bool)>,
    queue: Arc<QueueClock>,
    /// What that clock showed when the current turn began.
    queued_before: Mutex<Duration>,
    starved: AtomicBool,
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
        Self { cell: cell.to_owned(), ..Self::default() }
    }

    /// A meter for one sandbox at a time, which counts towards this one.
    pub fn branch(self: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self { whole: Some(self.clone()), ..Self::new(&self.cell) })
    }

    pub fn begin_trial(&self) {
        self.conversation.send_replace((0, false));
        self.starved.store(false, Relaxed);
    }

    /// Starts the time for one reply, which ends `at` that moment unless calls are queued.
    pub fn begin_turn(&self, at: Instant) -> Deadline {
        *lock(&self.queued_before) = self.queued();
        self.deadline(at)
    }

    /// The same, for a call within that turn.
    pub fn deadline(&self, at: Instant) -> Deadline {
        Deadline::new(at, &self.queue, *lock(&self.queued_before))
    }

    /// For how long calls have waited in Gauntlet's own queue.
    pub fn queued(&self) -> Duration {
        self.queue.total()
    }

    /// Resolves once the conversation has asked for more calls than it may have.
    pub async fn overrun(&self) {
        _ = self.conversation.subscribe().wait_for(|(_, refused)| *refused).await;
    }

    /// Whether a call of this conversation ran out of time, waiting for the model or for its rate limit.
    pub fn is_starved(&self) -> bool {
        self.starved.load(Relaxed)
    }

    pub(super) fn starve(&self) {
        self.starved.store(true, Relaxed);
    }

    pub fn total(&self) -> Usage {
        lock(&self.spent).usage
    }

    pub(super) fn cell(&self) -> &str {
        &self.cell
    }

    /// Counts a call, unless the budget is used up. Its size is not known yet, so the last one may go over.
    pub(super) fn admit(&self, budget: &Budget) -> Result<(), BudgetSpent> {
        let most = budget.calls_per_trial();
        self.conversation.send_modify(|(calls, refused)| (*calls, *refused) = (*calls + 1, *calls >= most));
        if self.conversation.borrow().1 {
            return Err(BudgetSpent { setting: "calls-per-trial".into(), limit: most as f64 });
        }
        let Some(whole) = &self.whole else { return self.count(budget) };
        whole.count(budget).inspect(|()| lock(&self.spent).usage.calls += 1)
    }

    /// The same, whichever conversation the call belongs to.
    pub fn count(&self, budget: &Budget) -> Result<(), BudgetSpent> {
        let mut spent = lock(&self.spent);
        let Spent { usage, replayed_cost } = &mut *spent;
        let limits = [
            ("calls", budget.calls.map(|limit| limit as f64), usage.calls as f64),
            ("tokens", budget.tokens.map(|limit| limit as f64), usage.tokens() as f64),
            ("cost", budget.cost, usage.cost_usd + *replayed_cost),
        ];
        for (setting, limit, used) in limits {
            if let Some(limit) = limit.filter(|limit| used >= *limit) {
                return Err(BudgetSpent { setting: setting.into(), limit });
            }
        }
        usage.calls += 1;
        Ok(())
    }

    /// Adds what an admitted call used.
    pub fn charge(&self, mut usage: Usage, replayed: bool) {
        self.whole.iter().for_each(|whole| whole.charge(usage, replayed));
        let mut spent = lock(&self.spent);
        if replayed {
            spent.replayed_cost += std::mem::take(&mut usage.cost_usd);
        }
        spent.usage += Usage { calls: 0, ..usage };
    }
}
