//! One walk of a folder serves every cell that names it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use super::inputs::{FileSet, InputError};
use crate::{cache::Listing, sync::lock};

type Walked = Result<Arc<Listing>, InputError>;
/// The latest walk of one set of files, with the moment that it began.
type LatestWalk = Arc<tokio::sync::Mutex<Option<(Instant, Walked)>>>;

#[derive(Default)]
pub struct Walks(Mutex<HashMap<FileSet, LatestWalk>>);

impl Walks {
    /// The files as they were at some time after `moment`. Those who ask during a walk share the next one.
    pub async fn after(&self, moment: Instant, set: &FileSet, walk: impl Future<Output = Walked>) -> Walked {
        let latest = lock(&self.0).entry(set.clone()).or_default().clone();
        let mut latest = latest.lock().await;
        match &*latest {
            Some((began, walked)) if *began >= moment => walked.clone(),
            _ => latest.insert((Instant::now(), walk.await)).1.clone(),
        }
    }
}
