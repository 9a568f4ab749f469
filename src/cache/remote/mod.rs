//! Results shared between machines. The store is not trusted, and need not be up.

mod answer;
mod credentials;
mod error;
mod keys;
mod location;
mod profile;
mod s3;

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering},
};

use error::RemoteError;
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use location::Location;

use super::{entry::CacheEntry, segments::Segment};
use crate::{
    diagnostic::Problem,
    digest::Digest,
    record::{Notice, Notify},
};

pub use keys::Keys;

const REQUESTS_AT_ONCE: usize = 32;

pub struct SharedCache {
    location: Location,
    keys: Keys,
    /// After a failure that retries did not mend, each is left alone, so that a store which is down costs one wait and not one for each node.
    reading: AtomicBool,
    writing: AtomicBool,
    met_forgery: AtomicBool,
    turns: Semaphore,
}

impl SharedCache {
    /// Touches no network.
    pub fn open(url: &str, read_only: bool) -> Result<Self, Box<Problem>> {
        let keys = Keys::from_env(!read_only)?;
        let location = Location::parse(url).map_err(|why| {
            Problem::new(format!("--cache-url cannot be used: {why}")).help(
                "write s3://BUCKET/PREFIX (AWS_ENDPOINT_URL names a server other than Amazon's), or a folder's path",
            )
        })?;
        Ok(Self {
            location,
            keys,
            reading: true.into(),
            writing: (!read_only).into(),
            met_forgery: false.into(),
            turns: Semaphore::new(REQUESTS_AT_ONCE),
        })
    }

    /// A task's result.
    pub async fn get(&self, key: Digest, notify: &Notify) -> Option<CacheEntry> {
        CacheEntry::from_bytes(key, &self.fetch(&key.to_string(), key, notify).await?)
    }

    pub async fn put(&self, entry: &CacheEntry, notify: &Notify) {
        let key = entry.ingredients().key();
        self.send(&key.to_string(), key, &entry.to_bytes(), notify).await;
    }

    /// Compares a history with the `known` segments. Gives those that only this cache has, and those that it lacks.
    pub async fn compare(&self, history: Digest, known: &[Segment], notify: &Notify) -> (Vec<Segment>, Vec<Segment>) {
        let Some(names) = self.read(self.location.list(&folder(history)), notify).await else {
            return Default::default();
        };
        let mut theirs: HashSet<Digest> = names.iter().filter_map(|name| name.parse().ok()).collect();
        let lacks = |segment: &&Segment| !theirs.remove(&segment.id) && !segment.body.is_empty() && !segment.doubtful;
        let lacking = known.iter().filter(lacks).cloned().collect();
        let fetch = |id: Digest| async move {
            let body = self.fetch(&format!("{}/{id}", folder(history)), history, notify).await?;
            Some(Segment::new(history, body.into()))
        };
        let fetched: Vec<_> = stream::iter(theirs).map(fetch).buffer_unordered(REQUESTS_AT_ONCE).collect().await;
        // Half of a history could have a pass without the failure that outranks it.
        let whole = self.reading.load(Ordering::Relaxed);
        (fetched.into_iter().flatten().filter(|_| whole).collect(), lacking)
    }

    pub async fn add(&self, history: Digest, segment: &Segment, notify: &Notify) {
        self.send(&format!("{}/{}", folder(history), segment.id), history, &segment.body, notify).await;
    }

    /// The body of the object `name`, if it was signed for `key`.
    async fn fetch(&self, name: &str, key: Digest, notify: &Notify) -> Option<Vec<u8>> {
        let signed = self.read(self.location.get(name), notify).await??;
        let body = self.keys.verify(key, &signed);
        if body.is_none() && !self.met_forgery.swap(true, Ordering::Relaxed) {
            let why = "it was tampered with, or signed with another key";
            notify(Notice::warning(format!(
                "ignored the shared cache's entry {}, and any others like it: {why}",
                key.short()
            )));
        }
        body.map(Vec::from)
    }

    async fn read<T>(&self, request: impl Future<Output = Result<T, RemoteError>>, notify: &Notify) -> Option<T> {
        let _turn = self.turns.acquire().await;
        self.reading.load(Ordering::Relaxed).then_some(())?;
        let give_up = |why: RemoteError| {
            self.writing.store(false, Ordering::Relaxed);
            if self.reading.swap(false, Ordering::Relaxed) {
                notify(Notice::warning(format!(
                    "the shared cache cannot be read, so this run goes on without it: {why}"
                )));
            }
        };
        request.await.map_err(give_up).ok()
    }

    async fn send(&self, name: &str, key: Digest, body: &[u8], notify: &Notify) {
        let _turn = self.turns.acquire().await;
        if self.writing.load(Ordering::Relaxed)
            && let Some(signed) = self.keys.sign(key, body)
            && let Err(why) = self.location.put(name, signed).await
            && self.writing.swap(false, Ordering::Relaxed)
        {
            notify(Notice::warning(format!("the shared cache cannot be written, so results stay here: {why}")));
        }
    }
}

fn folder(history: Digest) -> String {
    format!("history-1/{history}")
}
