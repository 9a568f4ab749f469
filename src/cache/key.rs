use std::{borrow::Cow, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use crate::digest::{Digest, Hasher};

/// All that can change a node's result, by name. The same list gives the key and explains a rerun.
///
/// Only digests are kept, so the cache holds nothing of the plan's text or of its files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ingredients(Vec<(Cow<'static, str>, Digest)>);

impl Ingredients {
    /// `name` completes "… changed", as in "the image's digest".
    pub fn add(&mut self, name: impl Into<String>, value: impl AsRef<[u8]>) {
        self.add_digest(name.into(), Digest::of(value));
    }

    pub fn add_digest(&mut self, name: impl Into<Cow<'static, str>>, digest: Digest) {
        self.0.push((name.into(), digest));
    }

    pub fn key(&self) -> Digest {
        let mut hasher = Hasher::default();
        for (name, digest) in &self.0 {
            hasher.update((name.len() as u64).to_le_bytes());
            hasher.update(name.as_bytes());
            hasher.update(digest.0);
        }
        hasher.finish()
    }

    /// What differs from an earlier list, in words.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let (now, before) = (self.by_name(), earlier.by_name());
        let changed = now.iter().filter_map(|(name, digests)| match before.get(name) {
            None => Some(format!("{name} is new")),
            Some(old) => (old != digests).then(|| format!("{name} changed")),
        });
        let gone = before.keys().filter(|name| !now.contains_key(*name)).map(|name| format!("{name} is gone"));
        changed.chain(gone).collect()
    }

    fn by_name(&self) -> BTreeMap<&str, Vec<Digest>> {
        let mut named = BTreeMap::<_, Vec<_>>::new();
        self.0.iter().for_each(|(name, digest)| named.entry(name.as_ref()).or_default().push(*digest));
        named
    }
}

impl Extend<(String, Digest)> for Ingredients {
    fn extend<I: IntoIterator<Item = (String, Digest)>>(&mut self, files: I) {
        self.0.extend(files.into_iter().map(|(name, digest)| (name.into(), digest)));
    }
}
