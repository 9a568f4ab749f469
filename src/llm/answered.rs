//! A call that was answered.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};

use super::{
    call::ApiCall,
    dialect::{ModelAnswer, ModelRequest, TokenCount},
    payload::{BadAnswer, Payload},
};
use crate::record::Ending;

#[derive(Clone, Debug)]
pub struct Answered {
    pub answer: ModelAnswer,
    pub(super) status: StatusCode,
    /// Those of the server's that its client reads.
    pub(super) headers: HeaderMap,
    pub(super) payload: Payload,
}

impl Answered {
    pub(super) fn read(call: &ApiCall, payload: Payload) -> Result<Self, BadAnswer> {
        Ok(Self { answer: call.read_answer(&payload)?, status: StatusCode::OK, headers: HeaderMap::new(), payload })
    }

    /// An answer that Gauntlet gives in the model's place.
    pub fn made_up(call: &ApiCall, request: &ModelRequest, answer: ModelAnswer) -> Option<Self> {
        let payload = call.write_answer(request, &answer)?;
        Some(Self { answer, status: StatusCode::OK, headers: HeaderMap::new(), payload })
    }

    /// The error with which a content filter refused the request. The model wrote nothing, and nothing is charged.
    pub(super) fn filtered(status: StatusCode, payload: Payload) -> Self {
        let answer =
            ModelAnswer { ending: Ending::Filtered, tokens: Some(TokenCount::default()), ..ModelAnswer::default() };
        Self { answer, status, headers: HeaderMap::new(), payload }
    }

    pub fn into_response(self) -> http::Response<Bytes> {
        let mut response = http::Response::new(self.payload.render().into());
        (*response.status_mut(), *response.headers_mut()) = (self.status, self.headers);
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(self.payload.content_type()));
        response
    }
}
