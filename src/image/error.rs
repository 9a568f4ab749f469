//! Why an image cannot be used. Each message gives the cause, then the remedy.

use std::{fmt::Display, io, path::PathBuf, sync::Arc, time::Duration};

use bytesize::ByteSize;
use reqwest::StatusCode;

use crate::{digest::Digest, net, redact::Text};

pub const INSECURE_VARIABLE: &str = "GAUNTLET_INSECURE_REGISTRIES";
pub const LIMIT_VARIABLE: &str = "GAUNTLET_IMAGE_LIMIT";

#[derive(Clone, Debug, thiserror::Error)]
pub enum ImageError {
    #[error("{what}: {inner}")]
    Within { what: String, inner: Box<Self> },
    #[error("{0}")]
    BadReference(Text),
    #[error("{}", net::explain(.0))]
    Io(Arc<io::Error>),
    #[error("{0}; free some space, with `gauntlet cache gc` for instance")]
    DiskFull(Arc<io::Error>),
    #[error("cannot write to {}: {error}; choose another folder with --cache-dir", dir.display())]
    Unwritable { dir: PathBuf, error: Arc<io::Error> },
    #[error("the image store is damaged; run `gauntlet cache clear`")]
    DamagedStore,
    #[error("${LIMIT_VARIABLE} is {0:?}; set it to a size such as 64GiB")]
    BadLimit(String),
    #[error(
        "wrong digest: expected sha256:{expected}, found sha256:{found}; the image is damaged or has been tampered \
         with, so build or push it again"
    )]
    WrongDigest { expected: Box<Digest>, found: Box<Digest> },
    #[error("it is not in the cache, and --offline forbids fetching it; run once without")]
    Offline,
    #[error("{0} (--offline would use the last digest known)")]
    KnownOffline(Box<Self>),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error(transparent)]
    Layout(#[from] LayoutError),
    #[error(transparent)]
    Daemon(#[from] DaemonError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
}

impl ImageError {
    pub(super) fn within(self, what: impl Display) -> Self {
        Self::Within { what: what.to_string(), inner: self.into() }
    }
}

impl From<io::Error> for ImageError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull(error.into()),
            _ => Self::Io(error.into()),
        }
    }
}

impl From<bollard::errors::Error> for ImageError {
    fn from(error: bollard::errors::Error) -> Self {
        DaemonError::Failed(error.into()).into()
    }
}

/// A fault in a manifest, an index or a configuration.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DocumentError {
    #[error("its {what} is not valid: {:.200}", error.to_string())]
    Invalid { what: &'static str, error: Arc<serde_json::Error> },
    #[error("it is built for {}, not for this machine; build it with --platform linux/{ours}", offered.join(", "))]
    OtherPlatform { offered: Vec<String>, ours: &'static str },
    #[error("it has neither an OCI nor a Docker v2 manifest; push it again with a current tool")]
    UnknownManifest,
    #[error("its index lists several images and no platform for them")]
    AmbiguousIndex,
    #[error("its index lists no image")]
    EmptyIndex,
    #[error("its indexes are nested more than {0} deep")]
    TooNested(usize),
    #[error("it has {layers} layers, and the most is {most}; squash it")]
    TooTall { layers: usize, most: usize },
    #[error("its manifest lists {listed} layers and its configuration {configured}")]
    LayersDisagree { listed: usize, configured: usize },
}

/// A fault in an image that is a folder or an archive.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LayoutError {
    #[error("cannot read it: {0}; if a task makes it, list that task in the sandbox's `needs`")]
    Unreadable(Arc<io::Error>),
    #[error("it is not a whole tar archive ({:.100}); make it again, with `docker save` for instance", .0.to_string())]
    NotTar(Arc<io::Error>),
    #[error("the archive has more than {0} members; save fewer images in it")]
    TooManyMembers(usize),
    #[error("cannot read its `{:.200}`: {error}", member.to_string_lossy())]
    UnreadableMember { member: PathBuf, error: Arc<io::Error> },
    #[error("its `{:.200}` is larger than 4 MiB", .0.to_string_lossy())]
    LargeMember(PathBuf),
    #[error(
        "it holds no image, since it has neither manifest.json nor index.json; use `docker save`, not `docker export`, \
         or an OCI layout"
    )]
    NoImage,
    #[error("its index.json is not an index")]
    NotAnIndex,
    #[error("it holds several images that no tag tells apart")]
    Untagged,
    #[error("it holds no such image; it has {known}")]
    NoSuchTag { known: String },
    #[error("it holds several images ({known}); put `:` and one of those after the path")]
    SeveralImages { known: String },
    #[error("it changed while it was being read; try again")]
    Changed,
}

/// A fault in a stream of files. It is met while reading, so it travels inside an [`io::Error`].
#[derive(Debug, thiserror::Error)]
pub enum StreamFault {
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is no longer needed")]
    Abandoned,
    #[error(
        "it expands to more than {0}, as a decompression bomb would; if it really is that large, raise ${LIMIT_VARIABLE}"
    )]
    OverBudget(ByteSize),
    #[error("it is compressed with xz or bzip2; use gzip, zstd or no compression")]
    UnknownCompression,
    #[error("an entry's headers are larger than 1 MiB")]
    LargeHeaders,
    #[error("it is a link to nothing")]
    EmptyLink,
    #[error("it is not a kind of file that a layer can hold")]
    UnknownKind,
    #[error("it is a hard link to a file that the image does not have")]
    DanglingHardLink,
    #[error("it is a hard link to a folder")]
    HardLinkToFolder,
    #[error("it is a whiteout that names no file")]
    EmptyWhiteout,
    #[error("its path leads through a file")]
    ThroughFile,
    #[error("its path has more than {depth} folders or {length} bytes")]
    LongPath { depth: usize, length: usize },
    #[error("its path leads through too many links")]
    TooManyLinks,
    #[error("it uses `..`, which no image builder writes; do not trust this image")]
    DotDot,
    #[error("it is a PAX sparse file; make the layer without tar's --sparse")]
    PaxSparse,
    #[error("the layer ends in the middle of it")]
    CutShort,
}

impl From<StreamFault> for io::Error {
    fn from(fault: StreamFault) -> Self {
        Self::other(fault)
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum DaemonError {
    #[error("cannot reach the Docker daemon at {address}: {}; {START_DOCKER}", net::explain(error))]
    Unreachable { address: String, error: Arc<bollard::errors::Error> },
    #[error("cannot reach the Docker daemon at {address}: Gauntlet does not speak TLS to it; {START_DOCKER}")]
    WantsTls { address: String },
    #[error("the Docker daemon failed: {}", net::explain(.0))]
    Failed(Arc<bollard::errors::Error>),
    #[error("the Docker daemon gave no id for it")]
    NoId,
    #[error("the Docker daemon has no such image; build it or pull it first")]
    NoSuchImage,
}

const START_DOCKER: &str = "start it, get permission to use its socket, or set DOCKER_HOST";

#[derive(Clone, Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("cannot set up HTTP: {}", net::explain(.0))]
    NoClient(Arc<reqwest::Error>),
    #[error("cannot reach the registry: {}; check its name and your network", net::explain(.0))]
    Unreachable(Arc<reqwest::Error>),
    #[error(
        "cannot trust the registry: {}; if a private CA signed its certificate, name that CA's file in SSL_CERT_FILE",
        net::explain(.0)
    )]
    Untrusted(Arc<reqwest::Error>),
    #[error("cannot trust the registry: {}; if it speaks plain HTTP, list it in {INSECURE_VARIABLE}", net::explain(.0))]
    NotTls(Arc<reqwest::Error>),
    #[error("{who} answered {status}; try again later")]
    Answered { who: &'static str, status: StatusCode, retry_after: Option<Duration> },
    #[error("the registry refused access: {why}; check the name, and run `docker login {host}`")]
    Refused { host: String, why: LoginFault },
    #[error(
        "the registry does not have it; check the name and push it, or put `docker-daemon:` before the name of a local image"
    )]
    NotFound,
    #[error("the registry's token service gave no usable token")]
    BadToken,
    #[error("the registry sent a document that is larger than 4 MiB")]
    LargeDocument,
    #[error("the registry takes too long to answer; try again later")]
    Slow,
    #[error("the registry sent more of it than the manifest says there is")]
    SentMore,
    #[error("the registry sent less of it than the manifest says there is")]
    SentLess,
}

/// Why a registry could not be logged in to. What a helper printed is not repeated, since it may be the secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoginFault {
    #[error("it does not accept your credentials for this name")]
    Rejected,
    #[error("Docker has no credentials for it")]
    NoneStored,
    #[error("{0} cannot be read as Docker's settings")]
    BadSettings(&'static str),
    #[error("its entry in {0} is malformed")]
    BadEntry(&'static str),
    #[error("{0} gave no credentials for it")]
    HelperHasNone(String),
    #[error("the credential helper in {0} cannot be run")]
    HelperMissing(&'static str),
    #[error("the credential helper's answer is malformed")]
    HelperBroken,
}
