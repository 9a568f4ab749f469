//! Results by content hash: what goes into a key, why a key changed, and where results are kept.

mod entry;
mod files;
mod globs;
mod history;
mod key;
mod last_runs;
mod listing;
mod memos;
mod precedent;
mod remote;
mod segments;
mod store;

pub use entry::CacheEntry;
pub use files::Files;
pub use globs::Unhashable;
pub use history::{History, HistoryCopy, ReusePolicy};
pub use key::Ingredients;
pub use last_runs::LastRun;
pub use listing::{Hashed, Listing};
pub use memos::PlanMemos;
pub use precedent::Precedent;
pub use remote::{Keys, SharedCache};
pub use segments::{Segment, SegmentFile};
pub use store::{BUILD, CacheShelf, Item, Store};
