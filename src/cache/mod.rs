//! Results by content hash: what goes into a key, why a key changed, and where results are kept.

mod entry;
mod files;
mod globs;
mod journal;
mod key;
mod remote;
mod store;

pub use entry::Entry;
pub use files::Files;
pub use globs::{Hashed, Unhashable};
pub use journal::{Journal, LastRun};
pub use key::Ingredients;
pub use remote::{Keys, Remote};
pub use store::{Item, Shelf, Store};

/// What keys call Gauntlet's version.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("GAUNTLET_SOURCE"));
