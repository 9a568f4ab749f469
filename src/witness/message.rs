//! Reading the agent's requests within limits, and writing answers.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Refusal;

pub const MAX_BODY: usize = 8 << 20;
const MAX_BODIES: usize = 32 << 20;
/// Parsed JSON can be a hundred times the size of its text, so the number of values has a limit of its own.
const MAX_JSON_VALUES: usize = 200_000;

pub type Response = http::Response<UnsyncBoxBody<Bytes, reqwest::Error>>;

/// The memory that the bodies of one sandbox's unanswered requests share.
pub struct BodyAllowance(Arc<Semaphore>);

impl Default for BodyAllowance {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_BODIES)))
    }
}

/// A request, with as much of its body as could be read.
pub struct Received {
    pub head: Parts,
    pub body: Bytes,
    /// Why the body is not whole.
    pub cut: Option<Refusal>,
    _held: Option<OwnedSemaphorePermit>,
}

impl BodyAllowance {
    pub async fn receive(&self, head: Parts, mut incoming: Incoming) -> Received {
        let (mut body, mut held) = (Vec::new(), None::<OwnedSemaphorePermit>);
        let cut = loop {
            let data = match incoming.frame().await {
                None => break None,
                Some(Err(_)) => break Some(Refusal::new(400, "its body was cut short")),
                // Trailers are dropped here, so they never leave.
                Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            };
            let size = u32::try_from(data.len()).ok().filter(|_| body.len() + data.len() <= MAX_BODY);
            let Some(size) = size else {
                break Some(Refusal::new(413, format!("its body is over {} MiB", MAX_BODY >> 20)));
            };
            match (self.0.clone().try_acquire_many_owned(size), &mut held) {
                (Ok(more), Some(held)) => held.merge(more),
                (Ok(first), None) => held = Some(first),
                (Err(_), _) => {
                    break Some(Refusal::new(429, format!("over {} MiB were sent at once", MAX_BODIES >> 20)));
                }
            }
            body.extend_from_slice(&data);
        };
        Received { head, body: body.into(), cut, _held: held }
    }
}

impl Received {
    /// Refuses a body that is not whole, or that would take too much memory as JSON.
    pub fn fit_for_json(&self) -> Result<(), Refusal> {
        match &self.cut {
            Some(cut) => Err(cut.clone()),
            None if json_values(&self.body) > MAX_JSON_VALUES => {
                Err(Refusal::new(413, format!("its body holds over {MAX_JSON_VALUES} JSON values")))
            }
            None => Ok(()),
        }
    }
}

/// Counts what opens or separates values, outside strings.
fn json_values(text: &[u8]) -> usize {
    let (mut values, mut quoted, mut bytes) = (0, false, text.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => quoted = !quoted,
            b',' | b'[' | b'{' | b':' if !quoted => values += 1,
            _ => {}
        }
    }
    values
}

/// What follows `scheme` in an authorisation header.
pub fn credential<'a>(headers: &'a HeaderMap, name: header::HeaderName, scheme: &str) -> Option<&'a str> {
    let (given, credential) = headers.get(name)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| credential.trim())
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    credential(headers, header::AUTHORIZATION, "Bearer")
}

pub fn respond(content_type: &str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).map_err(|never| match never {}).boxed_unsync());
    if let Ok(content_type) = HeaderValue::from_str(content_type) {
        response.headers_mut().insert(header::CONTENT_TYPE, content_type);
    }
    response
}

pub fn relay(response: http::Response<Bytes>) -> Response {
    response.map(|body| Full::new(body).map_err(|never| match never {}).boxed_unsync())
}

pub fn respond_json(body: &Value) -> Response {
    respond("application/json", body.to_string())
}

pub fn with_status(status: u16, mut response: Response) -> Response {
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response
}

pub fn refuse(refusal: Refusal) -> Response {
    with_status(refusal.status, respond_json(&json!({"error": refusal.reason})))
}
