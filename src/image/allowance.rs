//! How much an image may expand to.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytesize::ByteSize;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::error::{ImageError, LIMIT_VARIABLE, StreamFault};
use crate::environment::variable;

const FLOOR: u64 = 1 << 30;
const RATIO: u64 = 100;
const CEILING: u64 = 32 << 30;

/// What a file, folder or link costs beside its content, so that a flood of empty ones is a bomb too.
pub const INODE: u64 = 4096;

#[derive(Clone)]
pub struct ImageAllowance {
    limit: u64,
    spent: Arc<AtomicU64>,
    abandoned: CancellationToken,
}

impl ImageAllowance {
    pub fn of(limit: u64) -> Self {
        Self { limit, spent: Arc::default(), abandoned: CancellationToken::new() }
    }

    /// The allowance of an image that is stored in `stored` bytes.
    pub fn for_stored(stored: u64) -> Result<Self, ImageError> {
        let limit = match variable(LIMIT_VARIABLE) {
            None => stored.saturating_mul(RATIO).saturating_add(FLOOR).min(CEILING),
            Some(text) => text.parse::<ByteSize>().map_err(|_| ImageError::BadLimit(text))?.0,
        };
        let allowance = Self::of(limit);
        allowance.afford(stored)?;
        Ok(allowance)
    }

    /// Makes all spending fail once it is dropped, which stops a thread that nobody is waiting for any more.
    pub fn guard(&self) -> DropGuard {
        self.abandoned.clone().drop_guard()
    }

    /// Fails if `bytes` more would be too many.
    pub fn afford(&self, bytes: u64) -> io::Result<()> {
        if self.abandoned.is_cancelled() {
            return Err(StreamFault::Abandoned.into());
        }
        if self.spent.load(Ordering::Relaxed).saturating_add(bytes) > self.limit {
            return Err(StreamFault::OverBudget(ByteSize(self.limit)).into());
        }
        Ok(())
    }

    pub fn spend(&self, bytes: u64) -> io::Result<()> {
        self.afford(bytes)?;
        self.spent.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }
}
