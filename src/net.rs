//! What every part that talks over a socket shares.

use std::time::{Duration, SystemTime};

use tokio::io::{AsyncRead, AsyncWrite};

/// A connection of any kind: TCP, a Unix socket, a tunnel through a gateway.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// Makes ring the process's TLS provider. Call it before building anything that speaks TLS.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere in seconds")]
pub fn init_tls() {
    // An error means that it is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The start of every outgoing HTTP client: the host's roots and proxy settings, and no redirects.
pub fn client() -> reqwest::ClientBuilder {
    init_tls();
    reqwest::Client::builder()
        .user_agent(concat!("gauntlet/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
}

/// An error with its causes, since network errors keep the useful part at the bottom.
pub fn explain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The wait that a `Retry-After` header asks for, in seconds or as a date.
pub fn retry_after(headers: &http::HeaderMap) -> Option<Duration> {
    let value = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse::<f64>() {
        Ok(seconds) => Some(Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)),
        Err(_) => Some(httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}
