use std::{
    path::Path,
    sync::{Arc, Once},
};

use tokio::sync::{OnceCell, Semaphore};

use super::{
    blob::blocking,
    daemon::Daemon,
    error::{DaemonError, ImageError},
    layout::ImageLayout,
    registry::Registries,
    resolved::{ImageSource, Resolved},
    shelf::Shelf,
};
use crate::{
    cache::Files,
    model::{Image, Reference},
    record::Notify,
    redact::Text,
};

/// How many images are fetched and unpacked at once.
const IMAGES_AT_ONCE: usize = 4;

/// The images of one cache folder.
pub struct ImageStore {
    pub(super) shelf: Shelf,
    pub(super) files: Arc<Files>,
    pub(super) notify: Notify,
    pub(super) registries: Registries,
    daemon: OnceCell<Result<Daemon, ImageError>>,
    /// Taken before any claim on the shelf, so that whoever holds a claim can finish.
    pub(super) turns: Semaphore,
    swept: Once,
}

impl ImageStore {
    pub fn new(cache_dir: &Path, offline: bool, files: Arc<Files>, notify: Notify) -> Self {
        let shelf = Shelf::new(cache_dir);
        Self {
            registries: Registries::new(shelf.clone(), offline, notify.clone()),
            shelf,
            files,
            notify,
            daemon: OnceCell::new(),
            turns: Semaphore::new(IMAGES_AT_ONCE),
            swept: Once::new(),
        }
    }

    /// The local Docker daemon.
    pub async fn daemon(&self) -> Result<&Daemon, ImageError> {
        self.daemon.get_or_init(Daemon::connect).await.as_ref().map_err(Clone::clone)
    }

    /// Finds what the reference stands for now, without reading a layer. No answer is remembered for the rest of the
    /// run, since a task may yet build the image again.
    pub async fn resolve(&self, image: &Image) -> Result<Resolved, ImageError> {
        self.swept.call_once(|| self.shelf.sweep());
        let resolved =
            self.find(image).await.map_err(|error| error.within(format_args!("image {}", image.reference)))?;
        tracing::debug!("the image {} is {}", image.reference, resolved.digest);
        let digest = image.pin.as_ref().map_or(resolved.digest, |pin| pin.digest.clone());
        Ok(Resolved { reference: image.reference.clone(), digest, ..resolved })
    }

    async fn find(&self, image: &Image) -> Result<Resolved, ImageError> {
        let reference = image.pin.as_ref().map_or(&image.reference, |pin| &pin.copy);
        match Reference::parse(reference).map_err(|why| ImageError::BadReference(Text::new(why.to_string())))? {
            Reference::Local { path, tag } => {
                let path = image.base.join(path);
                let layout = ImageLayout::open(&path, &self.shelf, &self.files).await?;
                let found = blocking(move || layout.image(tag.as_deref())).await?;
                Ok(Resolved::new(found.digest, found.described, ImageSource::Local { path, layers: found.layers }))
            }
            Reference::Daemon(name) => {
                let found = self.daemon().await?.image(&name).await?;
                Ok(found.ok_or(DaemonError::NoSuchImage)?)
            }
            Reference::Named(name) if name.host.is_some() => self.registries.resolve(&name).await,
            Reference::Named(name) => {
                let missed = match self.daemon().await {
                    Ok(daemon) => match daemon.image(&name.to_string()).await? {
                        Some(resolved) => return Ok(resolved),
                        None => "it is not in the Docker daemon",
                    },
                    Err(_) => "no Docker daemon could be reached",
                };
                // Anyone can publish under a name that was meant to be local, so the report says where it came from.
                let turned = format!("{missed}, so it was looked for on Docker Hub");
                let resolved = self.registries.resolve(&name).await.map_err(|error| error.within(&turned))?;
                let note = resolved.note.as_ref().map_or(String::new(), |note| format!("; {note}"));
                Ok(Resolved { note: Some(format!("{name}: {turned}{note}")), ..resolved })
            }
        }
    }
}
