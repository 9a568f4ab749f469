//! `protocol "http"`: any API that takes JSON.

use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    client::{AgentClient, AgentRequest},
    connection::HttpAnswer,
    format,
    pieces::AnswerPieces,
    ready,
};
use crate::{
    agent::{
        error::{AgentError, MAX_REPORTED_CALLS, ReplyFlaw},
        placeholders::{self, CONVERSATION},
        subject::Subject,
        transport::{AgentReply, Exchange, Transport},
    },
    backend::{Address, Instance},
    model::{HttpApi, SESSION_PLACEHOLDER, Sandbox, SessionSource},
};

const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct TemplateTransport {
    client: AgentClient,
    api: HttpApi,
    conversation: String,
    /// The id that the agent has given that conversation: a string, or a number.
    session: Option<Value>,
}

impl TemplateTransport {
    pub fn open(sandbox: &Sandbox, address: &Address, api: HttpApi) -> Result<Box<dyn Transport>, AgentError> {
        let client = AgentClient::new(address, ready::path(sandbox))?;
        Ok(Box::new(Self { client, api, conversation: String::new(), session: None }))
    }

    fn request(&self, exchange: &Exchange) -> AgentRequest {
        let session = self.session_text();
        let path = self.api.path.replace(CONVERSATION, exchange.conversation);
        let path = path.replace(SESSION_PLACEHOLDER, &utf8_percent_encode(&session, IN_URL).to_string());
        let mut request = AgentRequest::post(&path, &self.fill(&self.api.body, exchange));
        if let Some(SessionSource::Header(name)) = self.api.session.as_ref().filter(|_| self.session.is_some()) {
            request.headers.push((name.clone(), session));
        }
        let headers = self.api.headers.iter().filter(|(_, value)| !self.lacks_session(value));
        request.headers.extend(headers.map(|(name, value)| (name.clone(), self.fill_text(value, exchange))));
        request
    }

    /// It works on parsed JSON, so no prompt can change the shape of the request.
    fn fill(&self, template: &Value, exchange: &Exchange) -> Value {
        match template {
            Value::String(text) if text == placeholders::MESSAGES => json!(exchange.messages),
            Value::String(text) if text == SESSION_PLACEHOLDER => self.session.clone().unwrap_or_default(),
            Value::String(text) => self.fill_text(text, exchange).into(),
            Value::Array(items) => items.iter().map(|item| self.fill(item, exchange)).collect(),
            Value::Object(fields) => {
                let known = fields.iter().filter(|(_, value)| *value != SESSION_PLACEHOLDER || self.session.is_some());
                known.map(|(name, value)| (name.clone(), self.fill(value, exchange))).collect()
            }
            other => other.clone(),
        }
    }

    fn fill_text(&self, template: &str, exchange: &Exchange) -> String {
        let parts = template.split(SESSION_PLACEHOLDER).map(|part| placeholders::fill(part, exchange));
        parts.collect::<Vec<_>>().join(&self.session_text())
    }

    fn lacks_session(&self, template: &str) -> bool {
        self.session.is_none() && template.contains(SESSION_PLACEHOLDER)
    }

    fn session_text(&self) -> String {
        self.session.as_ref().map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned)).unwrap_or_default()
    }

    fn read(&mut self, answer: &HttpAnswer, exchange: &Exchange) -> Result<AgentReply, ReplyFlaw> {
        let pieces = AnswerPieces::read(answer, self.api.done.as_deref(), self.api.reply.is_empty())?;
        pieces.strands().into_iter().for_each(|strand| exchange.hand_over(strand.into()));
        let is_id = |id: &Value| id.is_number() || id.as_str().is_some_and(|id| !id.is_empty());
        let earlier = self.session.take();
        self.session = match &self.api.session {
            None => None,
            Some(SessionSource::Cookie(name)) => self.client.cookie(name).map(Value::from).filter(is_id),
            Some(SessionSource::Header(name)) => {
                answer.headers.get(name).and_then(|id| id.to_str().ok()).map(Value::from).filter(is_id).or(earlier)
            }
            Some(SessionSource::Field(pointer)) => {
                pieces.at(pointer).filter(|id| is_id(id)).last().cloned().or(earlier)
            }
        };
        let mut tool_calls = None;
        for list in self.api.tool_calls.iter().flat_map(|pointer| pieces.at(pointer)) {
            tool_calls.get_or_insert_with(Vec::new).extend(format::tool_calls(Some(list))?.into_iter().flatten());
        }
        if tool_calls.as_ref().is_some_and(|calls| calls.len() > MAX_REPORTED_CALLS) {
            return Err(ReplyFlaw::TooManyCalls);
        }
        Ok(AgentReply { text: pieces.text(&self.api.reply)?, tool_calls, ending: pieces.ending() })
    }
}

#[async_trait]
impl Transport for TemplateTransport {
    async fn ready(&self, subject: &Subject, agent: &dyn Instance) -> Result<(), AgentError> {
        ready::wait(subject, agent, &self.client).await
    }

    /// A cookie that the plan does not name shows nothing: load balancers set them too.
    fn carries_history(&self) -> bool {
        self.session.is_some() || placeholders::carries_history(&self.api.templates())
    }

    async fn send(&mut self, agent: &dyn Instance, exchange: &Exchange<'_>) -> Result<AgentReply, AgentError> {
        if self.conversation != exchange.conversation {
            (self.conversation, self.session) = (exchange.conversation.to_owned(), None);
        }
        let answer = self.client.ask(agent, exchange, &self.request(exchange)).await?;
        self.read(&answer, exchange).map_err(|flaw| AgentError::Unreadable { flaw, body: answer.body })
    }
}
