//! From an image reference to a root folder.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{cache::Files, model::Image, record::Notify};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The images of one cache folder.
pub struct Store {}

/// A reference pinned to a digest.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// `sha256:…`.
    pub digest: String,
    /// What the report should say, such as that the digest is the last one known.
    pub note: Option<String>,
}

/// An unpacked image. The store does not remove it while this lives.
#[derive(Debug)]
pub struct Root {
    /// Shared by every sandbox of this image, so never written to.
    pub dir: PathBuf,
    pub config: Config,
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

impl Store {
    pub fn new(_cache_dir: &Path, _offline: bool, _files: Arc<Files>, _notify: Notify) -> Self {
        Self {}
    }

    /// Finds what the reference stands for now, without reading a layer.
    pub async fn resolve(&self, _image: &Image) -> Result<Resolved, Error> {
        unimplemented!()
    }

    /// Fetches and unpacks the image, unless that has been done.
    pub async fn unpack(&self, _resolved: &Resolved) -> Result<Arc<Root>, Error> {
        unimplemented!()
    }
}

/// Removes the images and layers that no run is using and that were last used longer ago than `unused_for`.
/// Returns the bytes freed.
pub fn collect_garbage(_cache_dir: &Path, _unused_for: std::time::Duration) -> std::io::Result<u64> {
    Ok(0)
}
