//! The limit on calls at once to one upstream, across the whole run.

use std::sync::Mutex;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::overseer::TurnEnding;
use crate::sync::lock;

/// The limit when the plan gives none.
const WIDEST: usize = 1024;

/// First come, first served. When sandboxes disagree about the limit, the lowest holds. A 429 lowers it to the calls that
/// the server has taken, and it then grows by one for each round of answers.
pub struct Turnstile {
    permits: Semaphore,
    size: Mutex<TurnstileSize>,
}

struct TurnstileSize {
    planned: usize,
    wanted: usize,
    /// Permits that exist. One that is in use cannot be taken away, so this comes down to `wanted` as calls end.
    issued: usize,
    in_use: usize,
    /// Since `wanted` last changed.
    answers: usize,
}

/// Room for one call.
pub struct Passing<'a> {
    turnstile: &'a Turnstile,
    _permit: SemaphorePermit<'a>,
}

impl Default for Turnstile {
    fn default() -> Self {
        let size = TurnstileSize { planned: WIDEST, wanted: WIDEST, issued: WIDEST, in_use: 0, answers: 0 };
        Self { permits: Semaphore::new(WIDEST), size: size.into() }
    }
}

impl Turnstile {
    pub fn narrow(&self, limit: usize) {
        let mut size = lock(&self.size);
        size.planned = size.planned.min(limit.max(1));
        size.wanted = size.wanted.min(size.planned);
    }

    pub fn room(&self) -> usize {
        lock(&self.size).wanted
    }

    pub async fn pass(&self) -> Passing<'_> {
        loop {
            let permit = self.permits.acquire().await.expect("nothing closes the semaphore");
            let mut size = lock(&self.size);
            if size.issued <= size.wanted {
                size.in_use += 1;
                return Passing { turnstile: self, _permit: permit };
            }
            permit.forget();
            size.issued -= 1 + self.permits.forget_permits(size.issued - size.wanted - 1);
        }
    }
}

impl Passing<'_> {
    pub fn end(self, how: TurnEnding) {
        match how {
            TurnEnding::Answered => self.answered(),
            TurnEnding::Refused => self.refused(),
        }
    }

    fn refused(self) {
        let mut size = lock(&self.turnstile.size);
        (size.wanted, size.answers) = (size.wanted.min(size.in_use - 1).max(1), 0);
        tracing::debug!(calls = size.wanted, "the model is rate-limited, so it gets fewer calls at once");
    }

    fn answered(self) {
        let mut size = lock(&self.turnstile.size);
        size.answers += 1;
        if size.answers >= size.wanted && size.wanted < size.planned {
            (size.wanted, size.answers) = (size.wanted + 1, 0);
            let more = size.wanted.saturating_sub(size.issued);
            size.issued += more;
            self.turnstile.permits.add_permits(more);
        }
    }
}

impl Drop for Passing<'_> {
    fn drop(&mut self) {
        lock(&self.turnstile.size).in_use -= 1;
    }
}
