//! One exchange with a registry: what went wrong, and whether to try again.

use std::{error::Error as Cause, io, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use reqwest::Response;

use crate::{
    image::{
        document,
        error::{ImageError, RegistryError},
    },
    net,
};

const RETRIES: usize = 3;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
pub const SILENCE: Duration = Duration::from_secs(60);

pub async fn retry<T, F: Future<Output = Result<T, ImageError>>>(attempt: impl FnMut() -> F) -> Result<T, ImageError> {
    attempt
        .retry(ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_times(RETRIES))
        .adjust(|error, usual| Some(least_wait(error).filter(|wait| *wait <= LONGEST_WAIT)?.max(usual?)))
        .notify(|error, wait| tracing::debug!("{error}; asking again in {wait:?}"))
        .await
}

/// `None` if waiting cannot help.
fn least_wait(error: &ImageError) -> Option<Duration> {
    match error {
        ImageError::Registry(RegistryError::Unreachable(_) | RegistryError::Slow | RegistryError::SentLess) => {
            Some(Duration::ZERO)
        }
        ImageError::Registry(RegistryError::Answered { status, retry_after, .. }) => {
            (status.is_server_error() || matches!(status.as_u16(), 408 | 429)).then(|| retry_after.unwrap_or_default())
        }
        _ => None,
    }
}

/// For an answer that is neither a success nor about who is asking.
pub fn unexpected(who: &'static str, answer: &Response) -> ImageError {
    RegistryError::Answered { who, status: answer.status(), retry_after: net::retry_after(answer.headers()) }.into()
}

impl From<reqwest::Error> for ImageError {
    fn from(error: reqwest::Error) -> Self {
        let kind = match tls_cause(&error) {
            Some(rustls::Error::InvalidCertificate(_)) => RegistryError::Untrusted,
            Some(rustls::Error::InvalidMessage(_)) => RegistryError::NotTls,
            _ => RegistryError::Unreachable,
        };
        // The URL of a redirect can be signed.
        kind(error.without_url().into()).into()
    }
}

fn tls_cause<'a>(error: &'a (dyn Cause + 'static)) -> Option<&'a rustls::Error> {
    // The `source` of an I/O error skips the error that it wraps.
    let inner = match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &dyn Cause),
        None => error.source(),
    };
    error.downcast_ref().or_else(|| tls_cause(inner?))
}

/// A body that is read into memory, so it is bounded in size and in time.
pub async fn small_body(answer: Response) -> Result<Vec<u8>, ImageError> {
    let read = tokio::time::timeout(SILENCE, net::body_within(answer, document::SIZE as usize));
    Ok(read.await.map_err(|_| RegistryError::Slow)??.ok_or(RegistryError::LargeDocument)?)
}
