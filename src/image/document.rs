//! The JSON documents that describe an image, in OCI's form or Docker's.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use super::error::{DocumentError, ImageError};
use crate::digest::Digest;

/// The most that one document may take. It is what registries accept.
pub const SIZE: u64 = 4 << 20;
/// How many indexes may lead to a manifest.
pub const NESTING: usize = 4;
const LAYERS: usize = 256;

/// This machine's architecture, as images name it.
fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        "powerpc64" => "ppc64le",
        "loongarch64" => "loong64",
        same => same,
    }
}

pub fn parse<T: DeserializeOwned>(what: &'static str, bytes: &[u8]) -> Result<T, ImageError> {
    serde_json::from_slice(bytes).map_err(|error| DocumentError::Invalid { what, error: error.into() }.into())
}

/// A digest written as `sha256:…`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sha256(pub Digest);

impl Sha256 {
    pub fn parse(text: &str) -> Option<Self> {
        text.strip_prefix("sha256:")?.parse().ok().map(Self)
    }
}

impl<'de> Deserialize<'de> for Sha256 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wrong = || serde::de::Error::custom("a digest must be `sha256:` and 64 lower-case hex digits");
        Self::parse(&String::deserialize(deserializer)?).ok_or_else(wrong)
    }
}

/// A pointer to a blob. Its `urls` are never read: an image does not get to choose what this machine connects to.
#[derive(Clone, Debug, Deserialize)]
pub struct Descriptor {
    pub digest: Sha256,
    pub size: u64,
    platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
}

impl Descriptor {
    /// The names under which an OCI layout lists it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let keys = ["org.opencontainers.image.ref.name", "io.containerd.image.name"];
        keys.into_iter().filter_map(|key| Some(self.annotations.as_ref()?.get(key)?.as_str()))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

impl Platform {
    pub fn is_ours(&self) -> bool {
        self.os == "linux" && self.architecture == architecture()
    }

    pub fn refusal<'a>(offered: impl Iterator<Item = &'a Self>) -> ImageError {
        let offered: Vec<_> = offered.take(16).map(|it| format!("{:.20}/{:.20}", it.os, it.architecture)).collect();
        DocumentError::OtherPlatform { offered, ours: architecture() }.into()
    }
}

pub struct ImageManifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

/// What a tag or a digest leads to.
pub enum ImageDocument {
    Index(Vec<Descriptor>),
    Manifest(ImageManifest),
}

impl ImageDocument {
    pub fn parse(bytes: &[u8]) -> Result<Self, ImageError> {
        #[derive(Deserialize)]
        struct Either {
            manifests: Option<Vec<Descriptor>>,
            config: Option<Descriptor>,
            layers: Option<Vec<Descriptor>>,
        }
        match parse("manifest", bytes)? {
            Either { manifests: Some(entries), config: None, layers: None } => Ok(Self::Index(entries)),
            Either { manifests: None, config: Some(config), layers } => {
                Ok(Self::Manifest(ImageManifest { config, layers: layers.unwrap_or_default() }))
            }
            // One that is both would be different images to different tools.
            _ => Err(DocumentError::UnknownManifest.into()),
        }
    }
}

/// The entry of an index that runs on this machine.
pub fn choose(entries: &[Descriptor]) -> Result<Digest, ImageError> {
    let platforms = || entries.iter().filter_map(|entry| Some((entry.platform.as_ref()?, entry.digest.0)));
    // The lowest variant runs on every processor.
    let ours = platforms().filter(|(platform, _)| platform.is_ours()).min_by_key(|(platform, _)| &platform.variant);
    let mut unlabelled = entries.iter().filter(|entry| entry.platform.is_none()).map(|entry| entry.digest.0);
    match (ours, unlabelled.next()) {
        (Some((_, digest)), _) => Ok(digest),
        (None, Some(digest)) if unlabelled.all(|other| other == digest) => Ok(digest),
        (None, Some(_)) => Err(DocumentError::AmbiguousIndex.into()),
        (None, None) if entries.is_empty() => Err(DocumentError::EmptyIndex.into()),
        (None, None) => Err(Platform::refusal(platforms().map(|(platform, _)| platform))),
    }
}

pub fn too_nested() -> ImageError {
    DocumentError::TooNested(NESTING).into()
}

/// How an image says that its program is to be started.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    pub env: Vec<(String, String)>,
    pub working_dir: Option<String>,
    /// `user`, `uid`, `user:group` or `uid:gid`.
    pub user: Option<String>,
}

/// What an image is made of.
#[derive(Clone, Debug)]
pub struct Contents {
    pub platform: Platform,
    /// The digest of each layer's plain form, from the bottom up.
    pub layers: Vec<Digest>,
    /// The configuration as it was written.
    pub json: Arc<[u8]>,
}

/// Reads an image's configuration.
pub fn describe(json: Vec<u8>) -> Result<(Config, Contents), ImageError> {
    #[derive(Deserialize)]
    struct Whole {
        #[serde(flatten)]
        platform: Platform,
        config: Option<RawConfig>,
        rootfs: RootFs,
    }
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct RawConfig {
        entrypoint: Option<Vec<String>>,
        cmd: Option<Vec<String>>,
        env: Option<Vec<String>>,
        working_dir: Option<String>,
        user: Option<String>,
    }
    #[derive(Deserialize)]
    struct RootFs {
        diff_ids: Option<Vec<Sha256>>,
    }

    let Whole { platform, config, rootfs } = parse("configuration", &json)?;
    let layers: Vec<_> = rootfs.diff_ids.into_iter().flatten().map(|digest| digest.0).collect();
    if layers.len() > LAYERS {
        return Err(DocumentError::TooTall { layers: layers.len(), most: LAYERS }.into());
    }
    let process = config.unwrap_or_default();
    let variable = |pair: &String| pair.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    let config = Config {
        // `ENTRYPOINT [""]` is how a Dockerfile clears the one that it inherits.
        entrypoint: process.entrypoint.filter(|words| words != &[""]).unwrap_or_default(),
        cmd: process.cmd.unwrap_or_default(),
        env: process.env.iter().flatten().filter_map(variable).collect(),
        working_dir: process.working_dir.filter(|dir| !dir.is_empty()),
        user: process.user.filter(|user| !user.is_empty()),
    };
    Ok((config, Contents { platform, layers, json: json.into() }))
}
