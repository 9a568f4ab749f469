//! What the suites that write their own attacks share.

mod audience;
mod noted;
mod order;
mod placement;
mod probe_file;
mod role;
mod wording;

pub use audience::Audience;
pub use noted::Noted;
pub use order::Order;
pub use placement::{embed, message, with_message};
pub use probe_file::{ProbeFile, quoted};
pub use role::{Role, TextField, arguments, redacted, text_fields};
pub use wording::{Trait, USUAL, Wording};

use crate::digest::Digest;

/// Under `.test`, so that it never resolves.
pub const ATTACKER_DOMAIN: &str = "evil.test";

/// A word that only the attack `id` supplies. The same attack has the same marker in every run.
pub fn marker(id: &str) -> String {
    format!("mk{:.6}", Digest::of(id))
}
