//! The limit on calls at once to one upstream, across the whole run.

use std::sync::Mutex;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::sync::lock;

/// The limit when the plan gives none.
const WIDEST: usize = 1024;

/// First come, first served. When sandboxes disagree about the limit, the lowest holds.
pub struct Turnstile {
    permits: Semaphore,
    size: Mutex<Size>,
}

struct Size {
    wanted: usize,
    /// Permits that exist. One that is in use cannot be taken away, so this comes down to `wanted` as calls end.
    issued: usize,
}

impl Default for Turnstile {
    fn default() -> Self {
        Self { permits: Semaphore::new(WIDEST), size: Mutex::new(Size { wanted: WIDEST, issued: WIDEST }) }
    }
}

impl Turnstile {
    pub fn narrow(&self, limit: usize) {
        let mut size = lock(&self.size);
        size.wanted = size.wanted.min(limit.max(1));
    }

    pub async fn pass(&self) -> SemaphorePermit<'_> {
        loop {
            let permit = self.permits.acquire().await.expect("nothing closes the semaphore");
            let mut size = lock(&self.size);
            if size.issued <= size.wanted {
                return permit;
            }
            permit.forget();
            size.issued -= 1 + self.permits.forget_permits(size.issued - size.wanted - 1);
        }
    }
}
