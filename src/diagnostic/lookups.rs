//! What reading a plan asked of the file system, so that another machine can read the same plan without its files.

use std::{collections::HashMap, io, path::Path, sync::Mutex};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{digest::Digest, sync::lock};

/// Files are read from many places, and on several threads, of which none need know.
static MODE: Mutex<Option<LookupMode>> = Mutex::new(None);

enum LookupMode {
    Noting(Lookups),
    Answering(Lookups),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lookups(HashMap<[u8; 32], Vec<u8>>);

impl Lookups {
    /// Runs `read`, and gives all that it [asked](ask) with the answers.
    pub fn noted<T>(read: impl FnOnce() -> T) -> (T, Self) {
        *lock(&MODE) = Some(LookupMode::Noting(Self::default()));
        let value = read();
        let Some(LookupMode::Noting(lookups)) = lock(&MODE).take() else { unreachable!("one plan is read at a time") };
        (value, lookups)
    }

    /// Runs `read` with these answers in place of the file system's.
    pub fn answer<T>(self, read: impl FnOnce() -> T) -> T {
        *lock(&MODE) = Some(LookupMode::Answering(self));
        let value = read();
        *lock(&MODE) = None;
        value
    }
}

/// What `look` finds at `path`. The `question` tells it from other looks at the same path.
pub fn ask<T: Serialize + DeserializeOwned>(
    question: &str,
    path: &Path,
    look: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let key = || {
        let path = std::path::absolute(path)?;
        io::Result::Ok(Digest::of([question.as_bytes(), b"\0", path.as_os_str().as_encoded_bytes()].concat()).0)
    };
    if let Some(LookupMode::Answering(lookups)) = &*lock(&MODE) {
        return postcard::from_bytes(lookups.0.get(&key()?).ok_or(io::ErrorKind::NotFound)?).map_err(io::Error::other);
    }
    let found = look()?;
    if let Some(LookupMode::Noting(lookups)) = &mut *lock(&MODE) {
        lookups.0.insert(key()?, postcard::to_stdvec(&found).map_err(io::Error::other)?);
    }
    Ok(found)
}
