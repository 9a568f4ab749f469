use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use serde::Serialize;
use url::Url;

use super::{
    Scheme,
    host_pattern::host_matches,
    path_glob::{PathGlob, Readings},
};
use crate::{model::Keyword, net};

/// A set of URLs, such as `https://*.example.test/v1/**`.
#[derive(Clone, Debug, Serialize)]
pub struct UrlPattern {
    /// `None` is both.
    pub scheme: Option<Scheme>,
    /// As in a [`NetworkRule`](super::NetworkRule).
    pub host: String,
    /// `None` is any.
    pub port: Option<u16>,
    /// A glob: `*` stays within a segment and `**` crosses segments.
    pub path: String,
    #[serde(skip)]
    glob: Arc<OnceLock<PathGlob>>,
}

impl UrlPattern {
    pub const ANY_PATH: &str = "/**";

    pub fn new(scheme: Option<Scheme>, host: String, port: Option<u16>, path: String) -> Self {
        Self { scheme, host, port, path, glob: Arc::default() }
    }

    /// Whether some of its URLs are at `host`, on `port` if one is given.
    pub fn is_at(&self, host: &str, port: Option<u16>) -> bool {
        port.zip(self.port).is_none_or(|(port, own)| port == own) && host_matches(&self.host, host)
    }

    /// Whether `url` is in the set, however a server reads its path.
    pub fn must_match(&self, url: &Url) -> bool {
        self.scheme.is_none_or(|scheme| scheme.word() == url.scheme())
            && self.is_at(net::host(url), url.port_or_known_default())
            && self.glob().must_match(&Readings::of(url.path()))
    }

    /// Whether `url` is at its host and port. A server on port 80 tends to pass a request on to port 443.
    pub fn may_be_at(&self, url: &Url) -> bool {
        let is_usual = |port| matches!(port, 80 | 443);
        let port = url.port_or_known_default().unwrap_or_default();
        self.is_at(net::host(url).trim_end_matches('.'), None)
            && self.port.is_none_or(|own| port == own || is_usual(port) && is_usual(own))
    }

    /// Whether some server could take `url` for one of the set.
    pub fn resembles(&self, url: &Url) -> bool {
        self.may_be_at(url) && self.glob().resembles(&Readings::of(url.path()))
    }

    /// Whether all its URLs are in `wider`, as far as their wording shows.
    pub fn is_within(&self, wider: &Self) -> bool {
        self.host == wider.host
            && (wider.port.is_none() || self.port == wider.port)
            && [self.path.as_str(), Self::ANY_PATH].contains(&&*wider.path)
    }

    fn glob(&self) -> &PathGlob {
        self.glob.get_or_init(|| PathGlob::new(&self.path))
    }
}

impl fmt::Display for UrlPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, host, port, path, .. } = self;
        let host = if host.contains(':') { &format!("[{host}]") } else { host };
        match (scheme, port) {
            (Some(scheme @ Scheme::Http), Some(80)) | (Some(scheme @ Scheme::Https), Some(443)) => {
                write!(f, "{scheme}://{host}{path}")
            }
            (Some(scheme), Some(port)) => write!(f, "{scheme}://{host}:{port}{path}"),
            (None, Some(port)) => write!(f, "{host}:{port}{path}"),
            (_, None) => write!(f, "{host}{path}"),
        }
    }
}
