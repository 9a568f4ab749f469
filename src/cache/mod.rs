//! Results by content hash: what goes into a key, why a key changed, and where results are kept.

mod entry;
mod files;
mod globs;
mod key;
mod last_runs;
mod listing;
mod memos;
mod remote;
mod store;

pub use entry::CacheEntry;
pub use files::Files;
pub use globs::Unhashable;
pub use key::Ingredients;
pub use last_runs::LastRun;
pub use listing::{Hashed, Listing};
pub use memos::PlanMemos;
pub use remote::{Keys, Remote};
pub use store::{BUILD, Item, Shelf, Store};
