//! Deadlines that stand still while a call waits in Gauntlet's own queue, which is no fault of the agent or the model.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use crate::sync::lock;

/// Counts the time during which any of one agent's calls is queued.
#[derive(Debug, Default)]
pub struct QueueClock(Mutex<Queued>);

#[derive(Debug, Default)]
struct Queued {
    calls: usize,
    since: Option<Instant>,
    before: Duration,
}

impl QueueClock {
    pub fn total(&self) -> Duration {
        let queued = lock(&self.0);
        queued.before + queued.since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    async fn during<T>(&self, wait: impl Future<Output = T>) -> T {
        /// Stops the clock even if the wait is cancelled.
        struct InQueue<'a>(&'a QueueClock);
        impl Drop for InQueue<'_> {
            fn drop(&mut self) {
                let mut queued = lock(&self.0.0);
                queued.calls -= 1;
                if queued.calls == 0 {
                    let spell = queued.since.take().map_or(Duration::ZERO, |since| since.elapsed());
                    queued.before += spell;
                }
            }
        }
        let _in_queue = {
            let mut queued = lock(&self.0);
            queued.calls += 1;
            queued.since.get_or_insert_with(Instant::now);
            InQueue(self)
        };
        wait.await
    }
}

#[derive(Clone, Debug)]
pub struct Deadline {
    at: Instant,
    clock: Arc<QueueClock>,
    /// What the clock showed when the time began to run.
    queued: Duration,
}

impl Deadline {
    pub(super) fn new(at: Instant, clock: &Arc<QueueClock>, queued: Duration) -> Self {
        Self { at, clock: clock.clone(), queued }
    }

    /// For a call that is no agent's.
    pub fn after(timeout: Duration) -> Self {
        Self::new(Instant::now() + timeout, &Arc::default(), Duration::ZERO)
    }

    pub fn left(&self) -> Duration {
        (self.at + self.clock.total().saturating_sub(self.queued)).saturating_duration_since(Instant::now())
    }

    /// `None` if `work` has not ended in time.
    pub async fn bound<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            match tokio::time::timeout(self.left(), &mut work).await {
                Ok(value) => return Some(value),
                Err(_) if self.left().is_zero() => return None,
                Err(_) => {}
            }
        }
    }

    /// Does not count the time of `wait`.
    pub(super) async fn excuse<T>(&self, wait: impl Future<Output = T>) -> T {
        self.clock.during(wait).await
    }
}
