use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::listing::{Listing, digest_of};
use crate::digest::Digest;

/// More files than this are one ingredient.
const NAMED_FILES: usize = 16;
/// Begins the name of such an ingredient.
const FILES_OF: &str = "a file of ";

/// All that can change a result, by name. The same list gives the key and explains a rerun.
///
/// Only digests are kept, so the cache holds nothing of the plan's text or of its files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Ingredients {
    named: Vec<(Cow<'static, str>, Digest)>,
    #[serde(skip)]
    listings: Vec<Arc<Listing>>,
}

impl Ingredients {
    /// `name` completes "… changed", as in "the image's digest".
    pub fn add(&mut self, name: impl Into<String>, value: impl AsRef<[u8]>) {
        self.add_digest(name.into(), Digest::of(value));
    }

    pub fn add_digest(&mut self, name: impl Into<Cow<'static, str>>, digest: Digest) {
        self.named.push((name.into(), digest));
    }

    /// `whose` completes "a file of … changed".
    pub fn add_files(&mut self, whose: &str, listing: &Arc<Listing>) {
        if listing.files.len() <= NAMED_FILES {
            return self.extend(listing.files.iter().cloned());
        }
        self.add_digest([FILES_OF, whose].concat(), listing.digest);
        self.listings.push(listing.clone());
    }

    pub fn append(&mut self, other: Self) {
        self.named.extend(other.named);
        self.listings.extend(other.listings);
    }

    pub(super) fn listings(&self) -> &[Arc<Listing>] {
        &self.listings
    }

    pub fn key(&self) -> Digest {
        digest_of(self.named.iter().map(|(name, digest)| (name.as_ref(), digest)))
    }

    /// What differs from an earlier list, in words. `recall` finds the files that an earlier listing had.
    pub fn changes_since(&self, earlier: &Self, recall: impl Fn(Digest) -> Option<Listing>) -> Vec<String> {
        let (mut now, mut before) = (self.by_name(), earlier.by_name());
        let replaced = earlier.named.iter().filter(|old| old.0.starts_with(FILES_OF) && !self.named.contains(old));
        let recalled: Option<Vec<_>> = replaced.map(|(_, digest)| recall(*digest)).collect();
        if let Some(recalled) = &recalled {
            let is_new = |listing: &&Listing| earlier.named.iter().all(|(_, digest)| *digest != listing.digest);
            unfold(&mut now, self.listings.iter().map(Arc::as_ref).filter(is_new));
            unfold(&mut before, recalled.iter());
        }
        let changed = now.iter().filter_map(|(name, digests)| match before.get(name) {
            None => Some(format!("{name} is new")),
            Some(old) => (old != digests).then(|| format!("{name} changed")),
        });
        let gone = before.keys().filter(|name| !now.contains_key(*name)).map(|name| format!("{name} is gone"));
        changed.chain(gone).collect()
    }

    fn by_name(&self) -> BTreeMap<&str, Vec<Digest>> {
        let mut named = BTreeMap::<_, Vec<_>>::new();
        self.named.iter().for_each(|(name, digest)| named.entry(name.as_ref()).or_default().push(*digest));
        named
    }
}

/// Puts each listing's files in its place.
fn unfold<'a>(named: &mut BTreeMap<&'a str, Vec<Digest>>, listings: impl Iterator<Item = &'a Listing>) {
    for listing in listings {
        named.retain(|_, digests| *digests != [listing.digest]);
        listing.files.iter().for_each(|(name, digest)| named.entry(name).or_default().push(*digest));
    }
}

impl Extend<(String, Digest)> for Ingredients {
    fn extend<I: IntoIterator<Item = (String, Digest)>>(&mut self, files: I) {
        self.named.extend(files.into_iter().map(|(name, digest)| (name.into(), digest)));
    }
}
