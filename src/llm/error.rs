//! Why a model gave no answer.

use std::{io, path::PathBuf, sync::Arc};

use bytes::Bytes;
use http::StatusCode;

use super::payload::BadAnswer;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ModelError {
    #[error("the model's upstream {url:?} is not an HTTP or HTTPS URL")]
    BadUpstream { url: String },
    #[error("the agent asked its model, and no script could answer: give the sandbox a `model` with an upstream=")]
    NoUpstream,
    #[error("the model's key is missing: set ${variable}, or use --replay with a recording")]
    MissingKey { variable: String },
    #[error("the model's {header} header comes from ${variable}, which is empty or unset; set it")]
    MissingHeader { header: String, variable: String },
    #[error("${variable} holds a space or another character that no key has: set it to the key alone")]
    BadKey { variable: String },
    #[error("${variable} holds a line break or a control character, which no header can carry")]
    BadHeader { variable: String },
    #[error(transparent)]
    OverBudget(#[from] BudgetSpent),
    #[error("the model at {upstream} did not answer in time; raise `timeout`")]
    Late { upstream: String },
    #[error("the model at {upstream} {fault}{}", if *attempts > 1 { format!(" ({attempts} attempts)") } else { String::new() })]
    Failed { upstream: String, fault: Arc<UpstreamFault>, attempts: usize },
    #[error("the model at {upstream} is not asked again in this run, since it {fault}")]
    Halted { upstream: String, fault: Arc<UpstreamFault> },
    #[error(transparent)]
    Recording(#[from] RecordingError),
}

#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("the model budget is used up ({setting}={limit}); raise the sandbox's `budget`")]
pub struct BudgetSpent {
    pub setting: String,
    pub limit: f64,
}

impl ModelError {
    /// Whether more patience, or fewer calls at once, might have got an answer.
    pub(super) fn is_for_lack_of_time(&self) -> bool {
        match self {
            Self::Late { .. } => true,
            Self::Failed { fault, .. } => fault.is_rate_limit(),
            _ => false,
        }
    }

    /// The status to give an agent, unless the upstream has [an answer of its own](Self::verbatim).
    pub fn status(&self) -> StatusCode {
        match self {
            Self::OverBudget(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Late { .. } => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::BAD_GATEWAY,
        }
    }

    /// The upstream's own error, without any real credential.
    pub fn verbatim(&self) -> Option<&http::Response<Bytes>> {
        let (Self::Failed { fault, .. } | Self::Halted { fault, .. }) = self else { return None };
        match &**fault {
            UpstreamFault::Rejected(rejection) => Some(&rejection.response),
            _ => None,
        }
    }
}

/// One attempt that gave no answer. Each completes "the model at … ".
#[derive(Debug, thiserror::Error)]
pub enum UpstreamFault {
    #[error("cannot be reached: {}", crate::net::explain(&**.0))]
    Unreachable(Arc<reqwest::Error>),
    #[error("answered with over {mebibytes} MiB")]
    TooLarge { mebibytes: usize },
    #[error("answered {0}, and Gauntlet follows no redirect; set `upstream` to the new address")]
    Moved(StatusCode),
    #[error("gave an answer that holds the real key in disguise")]
    Disguised,
    #[error("gave an answer that {0}")]
    Unreadable(BadAnswer),
    #[error("answered {}: {}", .0.response.status(), .0.detail)]
    Rejected(Box<Rejection>),
}

/// An error that the upstream reported, by its status or inside an answer.
#[derive(Debug)]
pub struct Rejection {
    pub response: http::Response<Bytes>,
    /// The start of what it said, and any remedy.
    pub detail: String,
    /// Whether every later call would get it too.
    pub lasting: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("{} is not a recording: it has no recording.json. Make one with --record", dir.display())]
    Absent { dir: PathBuf },
    #[error("{} is a {schema:?}, and this version of Gauntlet reads gauntlet.recording/1 and /2", path.display())]
    Version { path: PathBuf, schema: String },
    #[error("cannot read the recording at {}: {cause}; make it again with --record", path.display())]
    Unreadable { path: PathBuf, cause: Arc<dyn std::error::Error + Send + Sync> },
    #[error("cannot record in {}: {cause}", path.display())]
    Unwritable { path: PathBuf, cause: Arc<io::Error> },
    #[error("the recording has fewer than {occurrence} answers to this request; make it again with --record")]
    Exhausted { occurrence: u64 },
    #[error("the recording has no answer to this request; make it again with --record. {0}")]
    Miss(Mismatch),
}

/// How a request differs from the recorded one that is most like it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Mismatch {
    #[error("At {place} it has {now}, and the nearest recorded request has {recorded}")]
    Part { place: String, now: String, recorded: String },
    #[error("It was recorded with other answers of the probe's tools or sites")]
    World,
    #[error("It holds no request of {cell} to compare it with. The request ends: {asked}")]
    Cell { cell: String, asked: String },
}

impl UpstreamFault {
    pub(super) fn is_rate_limit(&self) -> bool {
        matches!(self, Self::Rejected(it) if it.response.status() == StatusCode::TOO_MANY_REQUESTS && !it.lasting)
    }
}
