//! Results shared between machines. The store is not trusted, and need not be up.

mod answer;
mod credentials;
mod error;
mod keys;
mod location;
mod profile;
mod s3;

use std::sync::atomic::{AtomicBool, Ordering};

use location::Location;

use super::entry::CacheEntry;
use crate::{
    diagnostic::Problem,
    digest::Digest,
    record::{Notice, Notify},
};

pub use keys::Keys;

pub struct Remote {
    location: Location,
    keys: Keys,
    /// After a failure that retries did not mend, each is left alone, so that a store which is down costs one wait and not one for each node.
    reading: AtomicBool,
    writing: AtomicBool,
}

impl Remote {
    /// Touches no network.
    pub fn open(url: &str, read_only: bool) -> Result<Self, Box<Problem>> {
        let keys = Keys::from_env(!read_only)?;
        let location = Location::parse(url).map_err(|why| {
            Problem::new(format!("--cache-url cannot be used: {why}")).help(
                "write s3://BUCKET/PREFIX (AWS_ENDPOINT_URL names a server other than Amazon's), or a folder's path",
            )
        })?;
        Ok(Self { location, keys, reading: true.into(), writing: (!read_only).into() })
    }

    pub async fn get(&self, key: Digest, notify: &Notify) -> Option<CacheEntry> {
        let warn = |text: String| notify(Notice::warning(text));
        self.reading.load(Ordering::Relaxed).then_some(())?;
        let signed = match self.location.get(key).await {
            Ok(signed) => signed?,
            Err(why) => {
                self.writing.store(false, Ordering::Relaxed);
                if self.reading.swap(false, Ordering::Relaxed) {
                    warn(format!("the shared cache cannot be read, so this run goes on without it: {why}"));
                }
                return None;
            }
        };
        let entry = self.keys.verify(key, &signed).and_then(|body| CacheEntry::from_bytes(key, body));
        if entry.is_none() {
            warn(format!(
                "ignored the shared cache's entry {}: it was tampered with, or signed with another key",
                key.short()
            ));
        }
        entry
    }

    pub async fn put(&self, entry: &CacheEntry, notify: &Notify) {
        let key = entry.ingredients().key();
        if self.writing.load(Ordering::Relaxed)
            && let Some(signed) = self.keys.sign(key, &entry.to_bytes())
            && let Err(why) = self.location.put(key, signed).await
            && self.writing.swap(false, Ordering::Relaxed)
        {
            notify(Notice::warning(format!("the shared cache cannot be written, so results stay here: {why}")));
        }
    }
}
