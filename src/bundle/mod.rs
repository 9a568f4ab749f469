//! Mission result bundles: their format, their hash chain and signature, and how one is checked and kept.

mod finding;
mod folder;
pub mod format;
mod json;
mod ledger;
mod logs;
mod part;
mod remark;
mod scores;
pub mod server;
mod sign;
mod validate;
mod write;

pub use finding::{BundleFinding, Level};
pub use folder::MOST_BYTES;
pub use ledger::Ledger;
pub use scores::MissionTally;
pub use sign::{Signer, Verifier};
#[cfg(fuzzing)]
pub use validate::validate_bytes;
pub use validate::{Trust, Validation, validate_path};
pub use write::{sweep, write};
