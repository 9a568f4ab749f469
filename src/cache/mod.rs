//! Results by content hash.

mod atomic;
mod files;
mod key;
pub mod remote;

pub use atomic::write_atomically;
pub use files::Files;
pub use key::Ingredients;
