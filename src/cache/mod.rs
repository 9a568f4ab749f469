//! Results by content hash: what goes into a key, why a key changed, and where results are kept.

mod entry;
mod files;
mod globs;
mod journal;
mod key;
mod listing;
mod remote;
mod store;

pub use entry::CacheEntry;
pub use files::Files;
pub use globs::Unhashable;
pub use journal::{LastRun, LastRuns};
pub use key::Ingredients;
pub use listing::{Hashed, Listing};
pub use remote::{Keys, Remote};
pub use store::{BUILD, Item, Shelf, Store};
