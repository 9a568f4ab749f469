//! Images in registries. What is fetched is kept by its digest, so an image that has not moved costs one request.

mod auth;
mod client;
mod download;
mod stored;
mod transfer;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use client::RegistryClient;
use download::Download;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use stored::DOCKER_HUB;
use transfer::retry;

use super::{
    blob::{Blob, blocking, verify},
    document::{self, Descriptor, ImageDocument, Sha256},
    error::{INSECURE_VARIABLE, ImageError},
    resolved::{ImageSource, Resolved},
    shelf::{Found, Shelf, ShelfEntry},
};
use crate::{
    digest::Digest,
    environment::variable,
    model::ImageName,
    record::{Notice, Notify},
    sync::lock,
};

pub struct Registries {
    shelf: Shelf,
    offline: bool,
    notify: Notify,
    clients: Mutex<HashMap<String, Arc<RegistryClient>>>,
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

/// The variables with which another machine can pull these images as this one would.
pub fn variables_to_pull(names: &[ImageName]) -> Vec<(String, String)> {
    let hosts: BTreeSet<_> = names.iter().map(|name| locate(name).0).collect();
    let insecure = variable(INSECURE_VARIABLE).map(|hosts| (INSECURE_VARIABLE.into(), hosts));
    insecure.into_iter().chain(stored::as_variable(hosts)).collect()
}

impl Registries {
    pub fn new(shelf: Shelf, offline: bool, notify: Notify) -> Self {
        Self { shelf, offline, notify, clients: Mutex::default() }
    }

    pub async fn resolve(&self, name: &ImageName) -> Result<Resolved, ImageError> {
        let tag = name.tag.as_deref().unwrap_or("latest");
        let memo = ShelfEntry::Tag(Digest::of_value(&(locate(name), tag)));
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
            Some(_) => ImageError::KnownOffline(error.into()),
            None => error,
        })?;
        let resolved = self.pinned(name, digest).await?;
        let known = serde_json::to_vec(&LastKnown { digest, at: jiff::Timestamp::now() }).expect("plain data");
        self.shelf.write(memo, &known);
        Ok(resolved)
    }

    /// Asks with HEAD, which Docker Hub does not count as a pull.
    async fn current(&self, name: &ImageName, tag: &str) -> Result<Digest, ImageError> {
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
        self.shelf.write(ShelfEntry::Blob(digest), &bytes);
        Ok(digest)
    }

    async fn pinned(&self, name: &ImageName, mut digest: Digest) -> Result<Resolved, ImageError> {
        for _ in 0..=document::NESTING {
            match ImageDocument::parse(&self.document(name, "manifests", digest).await?)? {
                ImageDocument::Index(entries) => digest = document::choose(&entries)?,
                ImageDocument::Manifest(manifest) => {
                    let described = document::describe(self.document(name, "blobs", manifest.config.digest.0).await?)?;
                    let name = ImageName { digest: Some(digest), ..name.clone() };
                    return Ok(Resolved::new(
                        digest,
                        described,
                        ImageSource::Registry { name, layers: manifest.layers },
                    ));
                }
            }
        }
        Err(document::too_nested())
    }

    async fn document(&self, name: &ImageName, area: &str, digest: Digest) -> Result<Vec<u8>, ImageError> {
        if let Some(bytes) = self.shelf.read(ShelfEntry::Blob(digest)).filter(|bytes| Digest::of(bytes) == digest) {
            return Ok(bytes);
        }
        let (client, repository) = self.client(name)?;
        let bytes = client.document(&repository, &format!("{area}/sha256:{digest}")).await?;
        verify(Digest::of(&bytes), digest)?;
        self.shelf.write(ShelfEntry::Blob(digest), &bytes);
        Ok(bytes)
    }

    /// A layer with the right digest. One that is being fetched already, by any run, is waited for.
    pub async fn layer(&self, name: &ImageName, layer: &Descriptor) -> Result<Blob, ImageError> {
        let digest = layer.digest.0;
        loop {
            match self.shelf.find(ShelfEntry::Blob(digest)).await? {
                Found::Ready(held) => {
                    let blob = Blob::open(&held.path)?;
                    match blocking(move || blob.verify(digest).map(|()| blob)).await {
                        Ok(blob) => return Ok(blob),
                        Err(_) => self.shelf.evict(ShelfEntry::Blob(digest))?,
                    }
                }
                Found::Missing(claim) => {
                    let (client, repository) = self.client(name)?;
                    let what = format!("{} layer {}", name.repository, digest.short());
                    let download =
                        Download::new(tokio::fs::File::create_new(&claim.path).await?, what, layer.size, &self.notify);
                    let (download, path) = (tokio::sync::Mutex::new(download), format!("blobs/sha256:{digest}"));
                    retry(|| async { download.lock().await.resume(&client, &repository, &path).await }).await?;
                    verify(download.into_inner().digest(), digest)?;
                    return Ok(Blob::open(&claim.publish()?.path)?);
                }
            }
        }
    }

    fn client(&self, name: &ImageName) -> Result<(Arc<RegistryClient>, String), ImageError> {
        if self.offline {
            return Err(ImageError::Offline);
        }
        let (host, repository) = locate(name);
        let mut clients = lock(&self.clients);
        if !clients.contains_key(host) {
            clients.insert(host.to_owned(), Arc::new(RegistryClient::new(host)?));
        }
        Ok((clients[host].clone(), repository))
    }
}
