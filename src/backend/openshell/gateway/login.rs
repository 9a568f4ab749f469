//! The OIDC login that `openshell gateway login` stores.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{super::error::RenewalError, settings::read_json};
use crate::{backend::openshell::OpenShellError, net, redact};

/// A token that expires within this many seconds could do so on its way to the gateway.
const MARGIN: i64 = 30;

pub struct OidcLogin {
    /// Locked while the token is renewed, since a refresh token may work only once.
    path: Mutex<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    access_token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    refresh_token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<i64>,
    /// The issuer, the client's id, and whatever else the CLI keeps here.
    #[serde(flatten)]
    rest: serde_json::Value,
}

#[derive(Deserialize)]
struct Discovery {
    token_endpoint: String,
}

#[derive(Deserialize)]
struct TokenGrant {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<i64>,
}

impl OidcLogin {
    pub fn new(path: PathBuf) -> Self {
        Self { path: Mutex::new(path) }
    }

    /// Reads the file each time: a run can outlast a token, and the CLI may have renewed it meanwhile.
    pub async fn token(&self) -> Result<String, OpenShellError> {
        let path = self.path.lock().await;
        let mut stored: Stored = read_json(&path)?;
        let now = jiff::Timestamp::now().as_second();
        if stored.expires_at.is_some_and(|expiry| expiry < now + MARGIN) {
            let expired = |why| OpenShellError::LoginExpired(Arc::new(why));
            let granted = renew(&stored).await.map_err(expired)?;
            stored.access_token = granted.access_token;
            stored.refresh_token = granted.refresh_token.or(stored.refresh_token);
            stored.expires_at = granted.expires_in.map(|seconds| now.saturating_add(seconds));
            store(&path, &stored).map_err(|cause| expired(RenewalError::Unwritable { path: path.clone(), cause }))?;
        }
        redact::register_secret(&stored.access_token);
        Ok(stored.access_token)
    }
}

async fn renew(stored: &Stored) -> Result<TokenGrant, RenewalError> {
    let refresh_token = stored.refresh_token.as_deref().ok_or(RenewalError::NoRefreshToken)?;
    let text = |key| stored.rest[key].as_str().unwrap_or_default();
    let client = net::client().timeout(Duration::from_secs(20)).build()?;
    let discovery = format!("{}/.well-known/openid-configuration", text("issuer").trim_end_matches('/'));
    let Discovery { token_endpoint } = client.get(discovery).send().await?.error_for_status()?.json().await?;
    let token_endpoint = url::Url::parse(&token_endpoint)?;
    if token_endpoint.scheme() != "https" && !net::is_loopback(&token_endpoint) {
        return Err(RenewalError::NotHttps);
    }
    let form = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
            ("client_id", text("client_id")),
        ])
        .finish();
    let request = client.post(token_endpoint).header("content-type", "application/x-www-form-urlencoded").body(form);
    Ok(request.send().await?.error_for_status()?.json().await?)
}

/// A temporary file is readable by its owner alone, as this one must be.
fn store(path: &Path, stored: &Stored) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&serde_json::to_vec_pretty(stored)?)?;
    file.persist(path)?;
    Ok(())
}
