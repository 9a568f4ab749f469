//! One call to a model's API, as its sender wrote it.

use http::{HeaderMap, HeaderValue, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    api::{self, Api, ApiService, OwnQuestion, Route},
    dialect::{AnswerForm, ModelAnswer, ModelRequest, SentResult, TextChange, TokenCount},
    json::{Document, Edit, items, string},
    payload::{BadAnswer, Payload},
};

/// What must be escaped in one step of a path.
const STEP: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The parameters of a query in which clients send their key.
const KEY_PARAMETERS: [&str; 2] = ["key", "api-key"];

/// Why the broker does not serve a call.
#[derive(Debug, thiserror::Error)]
pub enum BadCall {
    #[error("with api={api:?} it serves only {serves}")]
    Unknown { api: &'static str, serves: &'static str },
    #[error("its body is not a plain JSON object: {0}")]
    Body(#[from] serde_json::Error),
}

/// A change that a plan makes to a request.
pub enum RequestChange<'a> {
    Result(&'a SentResult, &'a TextChange),
    /// Of the tool whose description lies at this JSON pointer.
    Description(&'a str, &'a TextChange),
    System(&'a str),
}

#[derive(Clone)]
pub struct ApiCall {
    route: Route,
    /// Under the base URL, without a slash at its start.
    pub(super) path: String,
    /// Without the sender's key.
    pub(super) query: String,
    /// Only the API's own. Others could choose who pays, or tell a gateway to send the real key elsewhere.
    pub(super) headers: HeaderMap,
    pub(super) body: Document,
}

impl ApiCall {
    pub fn read(api: &Api, path: &str, query: &str, sent: &HeaderMap, body: &[u8]) -> Result<Self, BadCall> {
        let route = (api.route)(path).ok_or(BadCall::Unknown { api: api.name, serves: api.serves })?;
        let is_own = |name: &str| {
            let listed = |own: &&str| name == *own || (own.ends_with('-') && name.starts_with(own));
            ["accept", "user-agent"].iter().chain(api.headers).any(listed)
        };
        let own = sent.iter().filter(|(name, _)| is_own(name.as_str()));
        let mut headers: HeaderMap = own.map(|(name, value)| (name.clone(), value.clone())).collect();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let is_key = |pair: &str| pair.split_once('=').is_some_and(|(name, _)| KEY_PARAMETERS.contains(&name));
        let query = query.split('&').filter(|pair| !is_key(pair)).collect::<Vec<_>>().join("&");
        Ok(Self { route, path: path.to_owned(), query, headers, body: Document::parse(body)? })
    }

    pub(super) fn asking(api: &Api, question: &OwnQuestion) -> Self {
        let (target, body) = (api.ask)(question);
        let (path, query) = target.split_once('?').unwrap_or((&target, ""));
        let own = |&(name, value)| (http::HeaderName::from_static(name), HeaderValue::from_static(value));
        let headers = api.own_headers.iter().map(own).collect();
        let call = Self::read(api, path, query, &headers, body.to_string().as_bytes());
        call.and_then(|call| call.for_model(question.model)).expect("each API serves its own question")
    }

    pub fn service(&self) -> ApiService {
        self.route.service
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The model that the call asks for.
    pub fn model(&self) -> String {
        match self.route.model.clone() {
            Some(span) => percent_decode_str(&self.path[span]).decode_utf8_lossy().into_owned(),
            None => string(&self.body.value()["model"]).to_owned(),
        }
    }

    /// The same call, to this model.
    pub fn for_model(mut self, model: &str) -> Result<Self, BadCall> {
        // Encoded afresh even if it is the same name, so that no `..` in it can lead to another path.
        if let Some(span) = &mut self.route.model {
            let name =
                utf8_percent_encode(model, if model.starts_with('.') { NON_ALPHANUMERIC } else { STEP }).to_string();
            let name = if name.replace("%2E", "").is_empty() { "-".to_owned() } else { name };
            self.path.replace_range(span.clone(), &name);
            span.end = span.start + name.len();
        }
        let named = &self.body.value()["model"];
        let differs = named != model && string(named).strip_prefix("models/") != Some(model);
        if differs && (self.route.model.is_none() || named.is_string()) {
            self.body.edit(&[Edit::Set("/model".into(), model.into())])?;
        }
        Ok(self)
    }

    pub fn request(&self) -> ModelRequest {
        match self.route.service {
            ApiService::Converse(dialect) => dialect.read_request(self.body.value()),
            ApiService::Embed | ApiService::Count(_) => ModelRequest::default(),
        }
    }

    /// Makes the changes that this request can carry, and says of each whether it was made.
    pub fn change(&mut self, changes: &[RequestChange]) -> Result<Vec<bool>, BadCall> {
        let ApiService::Converse(dialect) = self.route.service else { return Ok(vec![false; changes.len()]) };
        let body = self.body.value();
        let edit = |change: &RequestChange| match change {
            RequestChange::Result(result, change) => dialect.change_result(body, result, change),
            RequestChange::Description(at, change) => Some(change.edit(body, at, |text| text.into())),
            RequestChange::System(text) => dialect.add_system(body, text),
        };
        let edits: Vec<_> = changes.iter().map(edit).collect();
        let made = edits.iter().map(Option::is_some).collect();
        self.body.edit(&edits.into_iter().flatten().collect::<Vec<_>>())?;
        Ok(made)
    }

    pub(super) fn read_answer(&self, payload: &Payload) -> Result<ModelAnswer, BadAnswer> {
        let holds = |keys: &[&str]| {
            payload.check()?;
            let body = payload.values().find(|body| keys.iter().any(|key| !body[key].is_null()));
            let tokens = api::openai_tokens(&body.ok_or(BadAnswer::Empty)?["usage"]);
            Ok(ModelAnswer { tokens, ..ModelAnswer::default() })
        };
        match self.route.service {
            ApiService::Converse(dialect) => dialect.read_answer(payload),
            ApiService::Embed => holds(&["data", "embedding", "embeddings"]),
            ApiService::Count(key) => holds(&[key]),
        }
    }

    /// What the server would send if its model gave `answer`. `None` for embeddings, which cannot be made up.
    pub(super) fn write_answer(&self, request: &ModelRequest, answer: &ModelAnswer) -> Option<Payload> {
        let (body, tokens) = (self.body.value(), self.tokens(answer));
        let streams = self.route.streams || body["stream"] == true;
        let form = AnswerForm { model: &self.model(), streams, query: &self.query, body, request };
        match self.route.service {
            ApiService::Converse(dialect) => {
                Some(dialect.write_answer(&ModelAnswer { tokens: Some(tokens), ..answer.clone() }, &form))
            }
            ApiService::Count(key) => Some(Payload::whole(json!({ key: tokens.input }))),
            ApiService::Embed => None,
        }
    }

    /// What the call used. If the server does not count, four bytes are taken for a token, so that budgets still bite.
    pub(super) fn tokens(&self, answer: &ModelAnswer) -> TokenCount {
        answer.tokens.unwrap_or_else(|| {
            let calls: usize = answer.calls.iter().map(|call| call.name.len() + call.arguments_text().len()).sum();
            let estimate = |bytes: usize| bytes.div_ceil(4) as u64;
            let written = answer.text.len() + answer.reasoning.len() + calls;
            TokenCount { input: estimate(self.body.bytes().len()), output: estimate(written) }
        })
    }

    /// The end of the conversation, for people.
    pub(super) fn last_message(&self) -> &Value {
        let body = self.body.value();
        let mut lists = ["messages", "contents", "input", "prompt"].into_iter().filter_map(|key| body.get(key));
        let last = lists.next().map_or(&Value::Null, |list| items(list).next_back().unwrap_or(list));
        last.get("content").unwrap_or(last)
    }
}
