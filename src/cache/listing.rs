use serde::{Deserialize, Serialize};

use crate::digest::{Digest, Hasher};

/// Names with their digests, in a fixed order. A file has the name that the plan would give it.
pub type Hashed = Vec<(String, Digest)>;

/// Many files under one digest. Every key that depends on them holds only that, and the store keeps the list once.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub files: Hashed,
    pub digest: Digest,
}

impl Listing {
    pub fn new(files: Hashed) -> Self {
        Self { digest: digest_of(files.iter().map(|(name, digest)| (name.as_str(), digest))), files }
    }
}

pub(super) fn digest_of<'a>(named: impl Iterator<Item = (&'a str, &'a Digest)>) -> Digest {
    let mut hasher = Hasher::default();
    for (name, digest) in named {
        hasher.update((name.len() as u64).to_le_bytes());
        hasher.update(name.as_bytes());
        hasher.update(digest.0);
    }
    hasher.finish()
}
