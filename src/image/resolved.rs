use std::path::PathBuf;

use super::{
    document::{Config, Contents, Descriptor},
    error::ImageError,
    layout::LayoutMember,
};
use crate::{digest::Digest, model::ImageName};

/// A reference pinned to a digest.
#[derive(Clone, Debug)]
pub struct Resolved {
    /// `sha256:…`: the digest of this platform's manifest, or the image's id where there is no manifest.
    pub digest: String,
    /// What the report should say, such as that the digest is the last one known.
    pub note: Option<String>,
    pub config: Config,
    pub(super) reference: String,
    pub(super) contents: Contents,
    pub(super) origin: ImageSource,
}

/// Where the layers are.
#[derive(Clone, Debug)]
pub enum ImageSource {
    Registry { name: ImageName, layers: Vec<Descriptor> },
    Local { path: PathBuf, layers: Vec<LayoutMember> },
    Daemon,
}

impl Resolved {
    pub(super) fn new(digest: Digest, (config, contents): (Config, Contents), origin: ImageSource) -> Self {
        Self { digest: format!("sha256:{digest}"), note: None, config, reference: String::new(), contents, origin }
    }

    /// The name under which another machine can pull exactly this image, if it comes from a registry.
    pub fn pullable(&self) -> Option<String> {
        match &self.origin {
            ImageSource::Registry { name, .. } => Some(name.to_string()),
            ImageSource::Local { .. } | ImageSource::Daemon => None,
        }
    }

    pub(super) fn blame(&self, error: ImageError) -> ImageError {
        error.within(format_args!("image {}", self.reference))
    }
}
