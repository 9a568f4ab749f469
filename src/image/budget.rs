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

use super::Error;
use crate::environment::variable;

const VARIABLE: &str = "GAUNTLET_IMAGE_LIMIT";
const FLOOR: u64 = 1 << 30;
const RATIO: u64 = 100;
const CEILING: u64 = 32 << 30;

/// What a file, folder or link costs beside its content, so that a flood of empty ones is a bomb too.
pub const INODE: u64 = 4096;

#[derive(Clone)]
pub struct Budget {
    limit: u64,
    spent: Arc<AtomicU64>,
    abandoned: CancellationToken,
}

impl Budget {
    pub fn of(limit: u64) -> Self {
        Self { limit, spent: Arc::default(), abandoned: CancellationToken::new() }
    }

    /// The budget of an image that is stored in `stored` bytes.
    pub fn for_stored(stored: u64) -> Result<Self, Error> {
        let limit = match variable(VARIABLE) {
            None => stored.saturating_mul(RATIO).saturating_add(FLOOR).min(CEILING),
            Some(text) => match text.parse::<ByteSize>() {
                Ok(size) => size.0,
                Err(_) => return Err(Error(format!("${VARIABLE} is {text:?}; set it to a size such as 64GiB"))),
            },
        };
        let budget = Self::of(limit);
        budget.afford(stored)?;
        Ok(budget)
    }

    /// Makes all spending fail once it is dropped, which stops a thread that nobody is waiting for any more.
    pub fn guard(&self) -> DropGuard {
        self.abandoned.clone().drop_guard()
    }

    /// Fails if `bytes` more would be too many.
    pub fn afford(&self, bytes: u64) -> io::Result<()> {
        if self.abandoned.is_cancelled() {
            return Err(io::Error::other("it is no longer needed"));
        }
        if self.spent.load(Ordering::Relaxed).saturating_add(bytes) > self.limit {
            return Err(io::Error::other(format!(
                "it expands to more than {}, as a decompression bomb would; if it really is that large, raise ${VARIABLE}",
                ByteSize(self.limit)
            )));
        }
        Ok(())
    }

    pub fn spend(&self, bytes: u64) -> io::Result<()> {
        self.afford(bytes)?;
        self.spent.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }
}
