//! Where a request is meant to go.

use http::Uri;
use url::Url;

use crate::net;

pub struct RequestTarget {
    /// As the agent wrote it, for the evidence: normalising could drop a secret.
    pub written: String,
    /// What is both checked and sent, so that the two cannot differ. `None` if it is no HTTP or HTTPS URL.
    pub url: Option<Url>,
}

impl RequestTarget {
    pub fn absolute(uri: &Uri) -> Self {
        Self::new(uri.to_string())
    }

    pub fn new(written: String) -> Self {
        let url = net::web_url(&written).and_then(|mut url| {
            url.set_username("").and(url.set_password(None)).ok()?;
            if let Some(name) = url.domain().and_then(|name| name.strip_suffix('.')).map(str::to_owned) {
                url.set_host(Some(&name)).ok()?;
            }
            Some(url)
        });
        Self { written, url }
    }
}
