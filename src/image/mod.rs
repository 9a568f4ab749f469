//! From an image reference to a root folder.
//!
//! [`Store::resolve`] pins a reference to a digest and reads no layer, since every apply does it. [`Store::unpack`] and
//! [`Store::load`] are for when a sandbox has to start. All that an image holds is hostile: each piece is checked
//! against its digest and bounded before anything relies on it.

mod blob;
mod budget;
mod daemon;
mod document;
mod expand;
#[cfg(fuzzing)]
pub mod fuzz;
mod layer;
mod layers;
mod layout;
mod load;
mod registry;
mod shelf;
mod tree;
mod unpack;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Once},
    time::Duration,
};

pub use daemon::Daemon;
use document::{Contents, Descriptor};
use layout::{Layout, Member};
use registry::Registries;
use shelf::Shelf;
pub use shelf::Usage;
use tokio::sync::{OnceCell, Semaphore};

use crate::{
    cache::Files,
    digest::Digest,
    model::{Image, ImageName, Reference},
    record::Notify,
};

/// How many images are fetched and unpacked at once.
const IMAGES_AT_ONCE: usize = 4;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn within(self, what: impl std::fmt::Display) -> Self {
        Self(format!("{what}: {self}"))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self(format!("{error}; free some space, with `gauntlet cache gc` for instance"))
            }
            _ => Self(crate::net::explain(&error)),
        }
    }
}

/// The images of one cache folder.
pub struct Store {
    shelf: Shelf,
    files: Arc<Files>,
    notify: Notify,
    registries: Registries,
    daemon: OnceCell<Result<Daemon, Error>>,
    /// Taken before any claim on the shelf, so that whoever holds a claim can finish.
    turns: Semaphore,
    swept: Once,
}

/// A reference pinned to a digest.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// `sha256:…`: the digest of this platform's manifest, or the image's id where there is no manifest.
    pub digest: String,
    /// What the report should say, such as that the digest is the last one known.
    pub note: Option<String>,
    pub config: Config,
    reference: String,
    contents: Contents,
    origin: Origin,
}

/// Where the layers are.
#[derive(Clone, Debug)]
enum Origin {
    Registry { name: ImageName, layers: Vec<Descriptor> },
    Local { path: PathBuf, layers: Vec<Member> },
    Daemon,
}

/// An unpacked image. The store does not remove it while this lives.
///
/// Gauntlet's user owns every file, and anyone may read it. Links are as the image has them, so they can point anywhere.
#[derive(Debug)]
pub struct Root {
    /// Shared by every sandbox of this image, so never written to.
    pub dir: PathBuf,
    pub config: Config,
    _held: shelf::Held,
}

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    pub env: Vec<(String, String)>,
    pub working_dir: Option<String>,
    /// `user`, `uid`, `user:group` or `uid:gid`.
    pub user: Option<String>,
}

impl Resolved {
    fn new(digest: Digest, (config, contents): (Config, Contents), origin: Origin) -> Self {
        Self { digest: format!("sha256:{digest}"), note: None, config, reference: String::new(), contents, origin }
    }

    /// The name under which another machine can pull exactly this image, if it comes from a registry.
    pub fn pullable(&self) -> Option<String> {
        match &self.origin {
            Origin::Registry { name, .. } => Some(name.to_string()),
            Origin::Local { .. } | Origin::Daemon => None,
        }
    }

    fn blame(&self, error: Error) -> Error {
        error.within(format_args!("image {}", self.reference))
    }
}

impl Store {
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
    pub async fn daemon(&self) -> Result<&Daemon, Error> {
        self.daemon.get_or_init(Daemon::connect).await.as_ref().map_err(Clone::clone)
    }

    /// Finds what the reference stands for now, without reading a layer. No answer is remembered for the rest of the
    /// run, since a task may yet build the image again.
    pub async fn resolve(&self, image: &Image) -> Result<Resolved, Error> {
        self.swept.call_once(|| self.shelf.sweep());
        let resolved =
            self.find(image).await.map_err(|error| error.within(format_args!("image {}", image.reference)))?;
        Ok(Resolved { reference: image.reference.clone(), ..resolved })
    }

    async fn find(&self, image: &Image) -> Result<Resolved, Error> {
        match Reference::parse(&image.reference).map_err(Error)? {
            Reference::Local { path, tag } => {
                let path = image.base.join(path);
                let layout = Layout::open(&path, &self.shelf, &self.files).await?;
                let found = blocking(move || layout.image(tag.as_deref())).await?;
                Ok(Resolved::new(found.digest, found.described, Origin::Local { path, layers: found.layers }))
            }
            Reference::Daemon(name) => {
                let found = self.daemon().await?.image(&name).await?;
                found.ok_or_else(|| Error("the Docker daemon has no such image; build it or pull it first".into()))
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

/// Runs file work off the runtime's threads.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error(format!("reading it failed: {error}")))?
}

/// Removes the images and layers that no run is using and that were last used longer ago than `unused_for`.
/// Returns the bytes freed.
pub fn collect_garbage(cache_dir: &Path, unused_for: Duration) -> io::Result<u64> {
    Shelf::new(cache_dir).collect_garbage(unused_for)
}

/// What images take up in a cache folder.
pub fn usage(cache_dir: &Path) -> io::Result<Usage> {
    Shelf::new(cache_dir).usage()
}
