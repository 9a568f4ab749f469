//! How a plan names an image.

use std::{fmt, sync::LazyLock};

use regex::Regex;

use crate::digest::Digest;

/// Where an image is to be found.
#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    /// `[HOST/]NAME[:TAG][@DIGEST]`. Without a host it is looked for in the Docker daemon first.
    Named(ImageName),
    /// `docker-daemon:NAME`, or an image's id.
    Daemon(String),
    /// `oci:DIR[:TAG]`, `oci-archive:FILE[:TAG]` or `docker-archive:FILE[:NAME]`.
    Local { path: String, tag: Option<String> },
}

/// An image in a registry.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageName {
    /// `None` is Docker Hub.
    pub host: Option<String>,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

/// Each message says how to write it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum BadReference {
    #[error("write `{0}:PATH`, or `{0}:PATH:TAG` to pick one of several")]
    NoPath(String),
    #[error("an image's name has no `{0}://`; write it like `registry.example.test/agent:1.2`")]
    Url(String),
    #[error("this looks like a file; put `docker-archive:` or `oci-archive:` before it")]
    BareFile,
    #[error("this looks like a path; put `oci:`, `oci-archive:` or `docker-archive:` before it")]
    BarePath,
    #[error("after `@` come `sha256:` and 64 lower-case hex digits")]
    Digest,
    #[error(
        "a registry is a host name or an address, with an optional `:PORT`; the other places that an image can come \
         from are `oci:`, `oci-archive:`, `docker-archive:` and `docker-daemon:`"
    )]
    Registry,
    #[error("an image's name is up to 255 lower-case letters and digits, in parts joined by `/`, `.`, `_` or `-`")]
    Name,
    #[error("a tag is 1 to 128 letters, digits, `_`, `.` and `-`, and starts with neither `.` nor `-`")]
    Tag,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, BadReference> {
        match text.split_once(':') {
            Some((transport @ ("oci" | "oci-archive" | "docker-archive"), rest)) => {
                let (path, tag) = rest.split_once(':').map_or((rest, None), |(path, tag)| (path, Some(tag)));
                if path.is_empty() || tag == Some("") {
                    return Err(BadReference::NoPath(transport.into()));
                }
                Ok(Self::Local { path: path.into(), tag: tag.map(Into::into) })
            }
            Some(("docker-daemon", name)) => {
                if name.strip_prefix("sha256:").is_none_or(|id| id.parse::<Digest>().is_err()) {
                    ImageName::parse(name)?;
                }
                Ok(Self::Daemon(name.into()))
            }
            Some(("sha256", id)) if id.parse::<Digest>().is_ok() => Ok(Self::Daemon(text.into())),
            Some((scheme, rest)) if rest.starts_with("//") => Err(BadReference::Url(scheme.into())),
            None if [".tar", ".tar.gz", ".tgz", ".tar.zst"].iter().any(|end| text.ends_with(end)) => {
                Err(BadReference::BareFile)
            }
            _ if text.starts_with(['.', '/']) => Err(BadReference::BarePath),
            _ => ImageName::parse(text).map(Self::Named),
        }
    }
}

impl ImageName {
    fn parse(text: &str) -> Result<Self, BadReference> {
        fn pattern(text: &str) -> Regex {
            Regex::new(&format!("^(?:{text})$")).expect("a fixed pattern")
        }
        static HOST: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"([A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?"));
        static PART: LazyLock<Regex> = LazyLock::new(|| pattern(r"[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*"));

        let (rest, digest) = text.split_once('@').map_or((text, None), |(rest, digest)| (rest, Some(digest)));
        let digest = digest.map(|digest| digest.strip_prefix("sha256:").and_then(|hex| hex.parse().ok()));
        let digest = digest.map(|digest| digest.ok_or(BadReference::Digest));
        let (host, rest) = match rest.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (Some(host), rest),
            _ => (None, rest),
        };
        let (repository, tag) = rest.split_once(':').map_or((rest, None), |(name, tag)| (name, Some(tag)));
        let is_tag = |tag: &str| {
            (1..=128).contains(&tag.len())
                && !tag.starts_with(['.', '-'])
                && tag.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        };

        let digest = digest.transpose()?;
        if host.is_some_and(|host| !HOST.is_match(host) || url::Url::parse(&format!("https://{host}")).is_err()) {
            Err(BadReference::Registry)
        } else if repository.len() > 255 || !repository.split('/').all(|part| PART.is_match(part)) {
            Err(BadReference::Name)
        } else if !tag.is_none_or(is_tag) {
            Err(BadReference::Tag)
        } else {
            Ok(Self { host: host.map(Into::into), repository: repository.into(), tag: tag.map(Into::into), digest })
        }
    }
}

impl fmt::Display for ImageName {
    /// With `latest` spelt out, since to the Docker daemon a name without a tag can mean every tag.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(host) = &self.host {
            write!(f, "{host}/")?;
        }
        match (&self.digest, &self.tag) {
            (Some(digest), _) => write!(f, "{}@sha256:{digest}", self.repository),
            (None, tag) => write!(f, "{}:{}", self.repository, tag.as_deref().unwrap_or("latest")),
        }
    }
}
