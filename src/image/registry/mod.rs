//! Images in registries. What is fetched is kept by its digest, so an image that has not moved costs one request.

mod auth;
mod client;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use client::{Client, Failure, retry};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use super::{
    Error, Origin, Resolved,
    blob::{Blob, verify},
    blocking,
    document::{self, Descriptor, Document, Sha256},
    shelf::{Entry, Found, Shelf},
};
use crate::{
    digest::{Digest, Hasher},
    model::ImageName,
    record::{Notice, Notify},
    sync::lock,
};

const DOCKER_HUB: &str = "registry-1.docker.io";

pub struct Registries {
    shelf: Shelf,
    offline: bool,
    notify: Notify,
    clients: Mutex<HashMap<String, Arc<Client>>>,
}

/// What a tag stood for when it was last asked about.
#[derive(Serialize, Deserialize)]
struct LastKnown {
    digest: Digest,
    at: jiff::Timestamp,
}

/// The host and the repository, with Docker Hub's defaults filled in.
fn locate(name: &ImageName) -> (&str, String) {
    match name.host.as_deref() {
        None | Some("docker.io" | "index.docker.io" | DOCKER_HUB) if !name.repository.contains('/') => {
            (DOCKER_HUB, format!("library/{}", name.repository))
        }
        None | Some("docker.io" | "index.docker.io") => (DOCKER_HUB, name.repository.clone()),
        Some(host) => (host, name.repository.clone()),
    }
}

impl Registries {
    pub fn new(shelf: Shelf, offline: bool, notify: Notify) -> Self {
        Self { shelf, offline, notify, clients: Mutex::default() }
    }

    pub async fn resolve(&self, name: &ImageName) -> Result<Resolved, Error> {
        let tag = name.tag.as_deref().unwrap_or("latest");
        let memo = Entry::Tag(Digest::of_value(&(locate(name), tag)));
        let last_known = self.shelf.read(memo).and_then(|json| serde_json::from_slice::<LastKnown>(&json).ok());
        if let Some(digest) = name.digest {
            return self.pinned(name, digest).await;
        }
        if let Some(LastKnown { digest, at }) = last_known.as_ref().filter(|_| self.offline) {
            let note = format!("offline: the digest is the last one known, from {at:.0}, and the tag may have moved");
            let resolved = self.pinned(name, *digest).await?;
            (self.notify)(Notice::warning(format!("{name}: {note}")));
            return Ok(Resolved { note: Some(note), ..resolved });
        }
        let digest = self.current(name, tag).await.map_err(|error| match last_known {
            Some(_) => Error(format!("{error} (--offline would use the last digest known)")),
            None => error,
        })?;
        let resolved = self.pinned(name, digest).await?;
        let known = serde_json::to_vec(&LastKnown { digest, at: jiff::Timestamp::now() }).expect("plain data");
        self.shelf.write(memo, &known);
        Ok(resolved)
    }

    /// Asks with HEAD, which Docker Hub does not count as a pull.
    async fn current(&self, name: &ImageName, tag: &str) -> Result<Digest, Error> {
        let (client, repository) = self.client(name)?;
        let path = format!("manifests/{tag}");
        let answer = retry(|| client.send(Method::HEAD, &repository, &path, 0)).await?;
        let claimed =
            answer.headers().get("docker-content-digest").and_then(|value| Sha256::parse(value.to_str().ok()?));
        if let Some(Sha256(digest)) = claimed {
            return Ok(digest);
        }
        let bytes = client.document(&repository, &path).await?;
        let digest = Digest::of(&bytes);
        self.shelf.write(Entry::Blob(digest), &bytes);
        Ok(digest)
    }

    async fn pinned(&self, name: &ImageName, mut digest: Digest) -> Result<Resolved, Error> {
        for _ in 0..=document::NESTING {
            match Document::parse(&self.document(name, "manifests", digest).await?)? {
                Document::Index(entries) => digest = document::choose(&entries)?,
                Document::Manifest(manifest) => {
                    let described = document::describe(self.document(name, "blobs", manifest.config.digest.0).await?)?;
                    let name = ImageName { digest: Some(digest), ..name.clone() };
                    return Ok(Resolved::new(digest, described, Origin::Registry { name, layers: manifest.layers }));
                }
            }
        }
        Err(document::too_nested())
    }

    async fn document(&self, name: &ImageName, area: &str, digest: Digest) -> Result<Vec<u8>, Error> {
        if let Some(bytes) = self.shelf.read(Entry::Blob(digest)).filter(|bytes| Digest::of(bytes) == digest) {
            return Ok(bytes);
        }
        let (client, repository) = self.client(name)?;
        let bytes = client.document(&repository, &format!("{area}/sha256:{digest}")).await?;
        verify(Digest::of(&bytes), digest)?;
        self.shelf.write(Entry::Blob(digest), &bytes);
        Ok(bytes)
    }

    /// A layer with the right digest. One that is being fetched already, by any run, is waited for.
    pub async fn layer(&self, name: &ImageName, layer: &Descriptor) -> Result<Blob, Error> {
        let digest = layer.digest.0;
        loop {
            match self.shelf.find(Entry::Blob(digest)).await? {
                Found::Ready(held) => {
                    let blob = Blob::open(&held.path)?;
                    match blocking(move || blob.verify(digest).map(|()| blob)).await {
                        Ok(blob) => return Ok(blob),
                        Err(_) => self.shelf.evict(Entry::Blob(digest))?,
                    }
                }
                Found::Missing(claim) => {
                    let (client, repository) = self.client(name)?;
                    let download = Download {
                        file: tokio::fs::File::create_new(&claim.path).await?,
                        hasher: Hasher::default(),
                        progress: Progress {
                            what: format!("{} layer {}", name.repository, digest.short()),
                            done: 0,
                            total: layer.size,
                            notify: &self.notify,
                        },
                    };
                    let (download, path) = (tokio::sync::Mutex::new(download), format!("blobs/sha256:{digest}"));
                    retry(|| async { download.lock().await.resume(&client, &repository, &path).await }).await?;
                    verify(download.into_inner().hasher.finish(), digest)?;
                    return Ok(Blob::open(&claim.publish()?.path)?);
                }
            }
        }
    }

    fn client(&self, name: &ImageName) -> Result<(Arc<Client>, String), Error> {
        if self.offline {
            return Err(Error("it is not in the cache, and --offline forbids fetching it; run once without".into()));
        }
        let (host, repository) = locate(name);
        let mut clients = lock(&self.clients);
        if !clients.contains_key(host) {
            clients.insert(host.to_owned(), Arc::new(Client::new(host)?));
        }
        Ok((clients[host].clone(), repository))
    }
}

struct Download<'a> {
    file: tokio::fs::File,
    hasher: Hasher,
    progress: Progress<'a>,
}

impl Download<'_> {
    /// Fetches what is still missing.
    async fn resume(&mut self, client: &Client, repository: &str, path: &str) -> Result<(), Failure> {
        let mut answer = client.send(Method::GET, repository, path, self.progress.done).await?;
        if answer.status() != StatusCode::PARTIAL_CONTENT {
            self.file.rewind().await?;
            (self.hasher, self.progress.done) = (Hasher::default(), 0);
        }
        while let Some(chunk) = answer.chunk().await? {
            if chunk.len() as u64 > self.progress.total - self.progress.done {
                return Err(Error("the registry sent more of it than the manifest says there is".into()).into());
            }
            self.file.write_all(&chunk).await?;
            self.hasher.update(&chunk);
            self.progress.advance(chunk.len() as u64);
        }
        self.file.flush().await?;
        if self.progress.done < self.progress.total {
            return Err(Failure::passing("the registry sent less of it than the manifest says there is".into()));
        }
        Ok(())
    }
}

struct Progress<'a> {
    what: String,
    done: u64,
    total: u64,
    notify: &'a Notify,
}

impl Progress<'_> {
    fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        (self.notify)(Notice::Transfer { what: &self.what, done: self.done, total: self.total });
    }
}

impl Drop for Progress<'_> {
    /// Takes away the bar of a download that failed.
    fn drop(&mut self) {
        if (1..self.total).contains(&self.done) {
            self.advance(self.total - self.done);
        }
    }
}
