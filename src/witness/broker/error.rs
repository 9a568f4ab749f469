//! Why the broker gave an agent no answer.

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};

use crate::{
    llm::{Api, BadCall, ModelError},
    witness::refusal::Refusal,
};

#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("the broker has no such page")]
    NoPage,
    #[error("the agent asked for a model, and its sandbox declares no `model`")]
    NoModel,
    #[error("the broker cannot serve the agent's WebSocket at /{path:.200}; set the agent to call its model over HTTP")]
    WebSocket { path: String },
    #[error(
        "the broker cannot serve the agent's {method} of /{path:.200}: it passes on only calls that are sent with POST"
    )]
    Method { method: Method, path: String },
    #[error("the broker cannot serve the agent's call to /{path:.200}: {}", cut.reason)]
    Unread { path: String, cut: Refusal },
    #[error("the broker cannot serve the agent's call to /{path:.200}: {why}")]
    BadCall { path: String, why: BadCall },
    #[error("{}", .0.reason)]
    Refused(Refusal),
    #[error(transparent)]
    Model(#[from] ModelError),
}

impl From<Refusal> for BrokerError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl BrokerError {
    pub fn bad_call(path: &str, why: BadCall) -> Self {
        Self::BadCall { path: path.to_owned(), why }
    }

    /// What the agent gets: the upstream's own error if there is one, and otherwise ours in the words of its API.
    pub fn response(&self, api: &Api) -> http::Response<Bytes> {
        let status = match self {
            Self::NoPage | Self::NoModel | Self::BadCall { why: BadCall::Unknown { .. }, .. } => StatusCode::NOT_FOUND,
            Self::WebSocket { .. } => StatusCode::UPGRADE_REQUIRED,
            Self::Method { .. } => StatusCode::METHOD_NOT_ALLOWED,
            Self::BadCall { .. } => StatusCode::BAD_REQUEST,
            Self::Unread { cut: refusal, .. } | Self::Refused(refusal) => {
                StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
            }
            Self::Model(error) => match error.verbatim() {
                Some(response) => return response.clone(),
                None => error.status(),
            },
        };
        let mut response = http::Response::new((api.error)(status.as_u16(), &self.to_string()).to_string().into());
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}
