//! Locks that outlive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A job that panics spoils only its own node. Every change under a lock is a single step, so none is left half done.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
