//! From an image reference to a root folder.
//!
//! [`ImageStore::resolve`] pins a reference to a digest and reads no layer, since every apply does it. [`ImageStore::unpack`] and
//! [`ImageStore::load`] are for when a sandbox has to start. All that an image holds is hostile: each piece is checked
//! against its digest and bounded before anything relies on it.

mod allowance;
mod blob;
mod daemon;
mod document;
mod error;
mod expand;
#[cfg(fuzzing)]
pub mod fuzz;
mod layer;
mod layers;
mod layout;
mod load;
mod registry;
mod resolved;
mod shelf;
mod store;
mod tree;
mod unpack;

use std::{io, path::Path, time::Duration};

pub use daemon::Daemon;
pub use document::Config;
pub use error::ImageError;
pub use registry::variables_to_pull;
pub use resolved::Resolved;
pub use shelf::Footprint;
use shelf::Shelf;
pub use store::ImageStore;
pub use unpack::Root;

/// Removes the images and layers that no run is using and that were last used longer ago than `unused_for`.
/// Returns the bytes freed.
pub fn collect_garbage(cache_dir: &Path, unused_for: Duration) -> io::Result<u64> {
    Shelf::new(cache_dir).collect_garbage(unused_for)
}

/// What images take up in a cache folder.
pub fn usage(cache_dir: &Path) -> io::Result<Footprint> {
    Shelf::new(cache_dir).usage()
}
