use std::{io, path::PathBuf, time::Duration};

use reqwest::StatusCode;

use crate::net;

/// Why `--cache-url` names no store.
#[derive(Debug, thiserror::Error)]
pub enum BadLocation {
    #[error("there is no `{0}` store")]
    Scheme(String),
    #[error("it is not an absolute path")]
    RelativeFile,
    #[error("it names no bucket")]
    NoBucket,
    #[error("the endpoint `{endpoint}` is no URL ({error})")]
    Endpoint { endpoint: String, error: url::ParseError },
    #[error(transparent)]
    Bucket(#[from] rusty_s3::BucketError),
    #[error("AWS_PROFILE is `{0}`, and neither AWS's config nor its credentials file has that profile")]
    NoProfile(String),
    #[error("{}", net::explain(.0))]
    Client(reqwest::Error),
}

/// Why one request to the shared cache failed.
#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error(transparent)]
    Folder(#[from] io::Error),
    #[error("its folder does not answer")]
    FolderHangs,
    #[error("{}", net::explain(.0))]
    Unreachable(reqwest::Error),
    /// `code` is the service's own name for the error, such as `NoSuchBucket`.
    #[error("{who} answered {status} {code:.60}{}", remedy(*status, code))]
    Answered { who: &'static str, status: StatusCode, code: String, retry_after: Option<Duration> },
    #[error("the server's list of objects is incomplete")]
    BadList,
    #[error("cannot read the token in `{}`: {error}", file.display())]
    Token { file: PathBuf, error: io::Error },
    #[error("cannot get AWS credentials from `{command}`: {error}")]
    Process { command: String, error: io::Error },
    #[error("{0} gave no AWS credentials")]
    NoCredentials(String),
}

impl RemoteError {
    /// The least time to wait before trying again. `None` if that cannot help, or if the wait has been long already.
    pub fn least_wait(&self) -> Option<Duration> {
        match self {
            Self::Unreachable(error) => (!error.is_timeout()).then_some(Duration::ZERO),
            Self::Answered { status, code, retry_after, .. } => {
                let passing = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
                (passing || ["RequestTimeout", "IDPCommunicationError"].contains(&code.as_str()))
                    .then(|| retry_after.unwrap_or_default())
            }
            _ => None,
        }
    }
}

impl From<reqwest::Error> for RemoteError {
    /// Without the URL, which is signed.
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(error.without_url())
    }
}

fn remedy(status: StatusCode, code: &str) -> &'static str {
    match (status, code) {
        (_, "AuthorizationQueryParametersError") => "; check AWS_REGION",
        (StatusCode::FORBIDDEN, _) => "; check the AWS credentials, which need GetObject, PutObject and ListBucket",
        (StatusCode::NOT_FOUND, _) => "; check that the bucket exists",
        _ if status.is_redirection() => "; check AWS_REGION",
        _ => "",
    }
}
