//! Fetching one layer, from where the last attempt stopped.

use reqwest::{Method, StatusCode};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use super::client::RegistryClient;
use crate::{
    digest::{Digest, Hasher},
    image::error::{ImageError, RegistryError},
    record::{Notice, Notify},
};

pub struct Download<'a> {
    file: tokio::fs::File,
    hasher: Hasher,
    progress: DownloadProgress<'a>,
}

impl<'a> Download<'a> {
    pub fn new(file: tokio::fs::File, what: String, total: u64, notify: &'a Notify) -> Self {
        Self { file, hasher: Hasher::default(), progress: DownloadProgress { what, done: 0, total, notify } }
    }

    pub fn digest(self) -> Digest {
        self.hasher.finish()
    }

    /// Fetches what is still missing.
    pub async fn resume(&mut self, client: &RegistryClient, repository: &str, path: &str) -> Result<(), ImageError> {
        let mut answer = client.send(Method::GET, repository, path, self.progress.done).await?;
        if answer.status() != StatusCode::PARTIAL_CONTENT {
            self.file.rewind().await?;
            (self.hasher, self.progress.done) = (Hasher::default(), 0);
        }
        while let Some(chunk) = answer.chunk().await? {
            if chunk.len() as u64 > self.progress.total - self.progress.done {
                return Err(RegistryError::SentMore.into());
            }
            self.file.write_all(&chunk).await?;
            self.hasher.update(&chunk);
            self.progress.advance(chunk.len() as u64);
        }
        self.file.flush().await?;
        if self.progress.done < self.progress.total {
            return Err(RegistryError::SentLess.into());
        }
        Ok(())
    }
}

struct DownloadProgress<'a> {
    what: String,
    done: u64,
    total: u64,
    notify: &'a Notify,
}

impl DownloadProgress<'_> {
    fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        (self.notify)(Notice::Transfer { what: &self.what, done: self.done, total: self.total });
    }
}

impl Drop for DownloadProgress<'_> {
    /// Takes away the bar of a download that failed.
    fn drop(&mut self) {
        if (1..self.total).contains(&self.done) {
            self.advance(self.total - self.done);
        }
    }
}
