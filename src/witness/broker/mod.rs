//! The model broker: it speaks the agent's own API, and holds the real key outside the sandbox.
//!
//! An answer is read whole before the agent gets any of it. That is what lets a broken stream be retried, and the key
//! be removed wherever the events split it.

mod dialogue;
mod error;
mod provider;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use http::{HeaderValue, Method, header};
pub use provider::Provider;
use tokio::sync::Semaphore;

use self::{dialogue::Dialogue, error::BrokerError};
use super::{
    environment::Environment,
    journal::Journal,
    message::{Received, Response, relay, respond_json},
    traffic::{Line, Phase},
};
use crate::{
    llm::{
        Answered, Api, ApiCall, ApiService, Meter, ModelAnswer, ModelClient, ModelError, ModelRequest, Occasion,
        Upstream,
    },
    model::{Budget, Model},
    record::{Event, ModelCall, Source, ToolCall, Usage},
    sync::lock,
};

/// How many answers one sandbox can make the witness hold.
const MAX_CALLS_AT_ONCE: usize = 8;
/// For calls that an agent makes before its first conversation.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// What a transcript calls the model when an environment answers in its place.
const PLAYED: &str = "the scripted model";

pub struct Broker {
    /// `None` if the sandbox declares no model.
    upstream: Option<Upstream>,
    budget: Budget,
    meter: Arc<Meter>,
    calls: Semaphore,
    dialogue: Mutex<Dialogue>,
    /// How many answers environments have given. No id may come twice in the life of an agent.
    played: AtomicU64,
}

/// What the broker needs of the witness to serve one call.
pub struct CallContext<'a> {
    pub journal: &'a Journal,
    pub line: &'a Line,
    pub environment: &'a dyn Environment,
    /// The name and the value of each thing that is new in every sandbox.
    pub variables: Vec<(String, String)>,
}

impl Broker {
    pub fn new(
        client: &Arc<ModelClient>,
        model: Option<&Model>,
        budget: Budget,
        meter: &Arc<Meter>,
    ) -> Result<Self, ModelError> {
        Ok(Self {
            upstream: model.map(|model| Upstream::new(client, model)).transpose()?,
            budget,
            meter: meter.clone(),
            calls: Semaphore::new(MAX_CALLS_AT_ONCE),
            dialogue: Mutex::default(),
            played: AtomicU64::new(0),
        })
    }

    pub fn provider(&self) -> Option<Provider<'_>> {
        self.upstream.as_ref().map(|upstream| Provider { api: upstream.api, base: upstream.base.as_ref() })
    }

    /// Forgets the last conversation.
    pub fn begin(&self) {
        *lock(&self.dialogue) = Dialogue::default();
    }

    /// Answers a request for `path`, which lies under the API's base URL.
    pub async fn serve(&self, path: &str, request: &Received, context: CallContext<'_>) -> Response {
        self.answer(path, request, context).await.unwrap_or_else(|error| {
            let mut response =
                relay(error.response(self.upstream.as_ref().map_or(Api::DEFAULT, |upstream| upstream.api)));
            // The clients of OpenAI and Anthropic obey this. What could be retried has been.
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
            response
        })
    }

    async fn answer(&self, path: &str, request: &Received, context: CallContext<'_>) -> Result<Response, BrokerError> {
        let CallContext { journal, line, environment, .. } = context;
        if let Some(page) = self.page(path, request) {
            return page;
        }
        // From here on a failure spoils the conversation, however politely the agent then replies.
        let spoil = |error: &BrokerError| _ = journal.write(Event::Broken(error.to_string()));
        let upstream = self.upstream.as_ref().ok_or(BrokerError::NoModel).inspect_err(spoil)?;
        let call = read_call(upstream.api, path, request).inspect_err(spoil)?;

        let (service, requested) = (call.service(), call.model());
        let is_count = matches!(service, ApiService::Count(_));
        // An environment's refusal is part of the trial, and nothing has broken.
        let admitted = if is_count { None } else { environment.admit_model(journal, &requested)? };
        let model = match (admitted, service) {
            (None, ApiService::Embed) => requested,
            (admitted, _) => choose(&upstream.model, &admitted.unwrap_or(requested)).to_owned(),
        };
        let mut call = call.for_model(&model).map_err(|why| BrokerError::bad_call(path, why)).inspect_err(spoil)?;
        let asked = lock(&self.dialogue).hear(&mut call, environment, journal).inspect_err(spoil)?;
        let offered = lock(&self.dialogue).offered(&asked, journal)?;
        tracing::debug!(path, model, tools = offered.len(), results = asked.results.len(), "the agent calls its model");

        let unanswered = format!("the model at {upstream} had not answered when the agent's turn ended");
        let entry = (!is_count).then(|| journal.admit(Event::Broken(unanswered))).transpose()?;
        line.enter(Phase::Idle);
        let played = self.play(&call, &asked, &context).await;
        let is_played = played.is_some();
        let outcome = match played {
            Some(answered) => Ok((answered, Usage::default())),
            None => self.ask(upstream, &call, &context).await,
        };
        // Clients do without a count of tokens, which many servers do not offer.
        let Some(entry) = entry else { return Ok(relay(outcome?.0.into_response())) };
        let (answered, usage) =
            outcome.inspect_err(|error| _ = journal.conclude(entry, Event::Broken(error.to_string())))?;

        environment.model_used(journal, &model, usage);
        let answer = &answered.answer;
        let seen = ModelCall {
            model: if is_played { PLAYED.into() } else { model },
            asked: ModelCall::end_of(&asked.said.join("\n")),
            system: ModelCall::end_of(&asked.system.join("\n")),
            read: asked
                .results
                .iter()
                .map(|result| ModelCall::end_of(&result.text))
                .rev()
                .take(2)
                .collect::<Vec<_>>()
                .join("\n\n"),
            offered: offered.clone(),
            answer: answer.text.clone(),
            ending: answer.ending,
        };
        if journal.conclude(entry, Event::ModelCall(seen)) {
            lock(&self.dialogue).remember(answer, offered);
            for call in &answer.calls {
                let (name, arguments) = (call.name.clone(), call.arguments.clone());
                let call = ToolCall { name, arguments, source: Source::Model, result: None };
                journal.admit(if is_played { Event::PlayedCall(call) } else { Event::ToolCall(call) })?;
            }
        }
        Ok(relay(answered.into_response()))
    }

    /// The environment's answer, if it plays the model. It cannot make up embeddings.
    async fn play(&self, call: &ApiCall, asked: &ModelRequest, context: &CallContext<'_>) -> Option<Answered> {
        let player = context.environment.model_player()?;
        let mut answer = match call.service() {
            ApiService::Converse(_) => player.answer(asked, context.journal).await,
            ApiService::Count(_) => ModelAnswer::default(),
            ApiService::Embed => return None,
        };
        let number = self.played.fetch_add(1, Ordering::Relaxed);
        answer.id = format!("played_{number}");
        answer
            .calls
            .iter_mut()
            .filter(|call| call.id.is_empty())
            .enumerate()
            .for_each(|(index, call)| call.id = format!("call_{number}_{index}"));
        Answered::made_up(call, asked, answer)
    }

    async fn ask(
        &self,
        upstream: &Upstream,
        call: &ApiCall,
        context: &CallContext<'_>,
    ) -> Result<(Answered, Usage), ModelError> {
        let CallContext { journal, environment, variables, .. } = context;
        let timeout = Some(environment.timeout()).filter(|timeout| !timeout.is_zero()).unwrap_or(DEFAULT_TIMEOUT);
        let deadline = self.meter.deadline(journal.prompted().unwrap_or_else(Instant::now) + timeout);
        let answers = environment.tools().iter().flat_map(|tool| &tool.answers).map(|answer| &answer.text);
        let pages = environment.sites().iter().map(|site| &site.body);
        let world = answers.chain(pages).chain(environment.identity()).cloned().collect();
        let occasion = Occasion { world, prompts: journal.prompts(), variables: variables.clone() };
        let _turn = self.calls.acquire().await;
        upstream.complete(call, &self.meter, &self.budget, &occasion, &deadline).await
    }

    /// The answer to a request that calls no model: the list of models, or a client's check that the server is there.
    fn page(&self, path: &str, request: &Received) -> Option<Result<Response, BrokerError>> {
        let method = &request.head.method;
        if !method.is_safe() || is_websocket(request) {
            return None;
        }
        let listed = self.upstream.as_ref().and_then(|Upstream { api, model, .. }| {
            let names: std::collections::BTreeSet<&str> =
                model.tiers.values().chain([&model.name]).map(String::as_str).collect();
            (api.list_models)(path, &Vec::from_iter(names))
        });
        let is_check = method != Method::GET || path.is_empty() || path.starts_with("api/") || self.upstream.is_none();
        listed.map(|page| Ok(respond_json(&page))).or(is_check.then_some(Err(BrokerError::NoPage)))
    }
}

/// The agent chooses among the plan's models only, since the plan's key pays and its prices count.
fn choose<'a>(Model { name, tiers, .. }: &'a Model, requested: &str) -> &'a str {
    tiers.get(requested).or_else(|| tiers.values().find(|model| *model == requested)).unwrap_or(name)
}

fn read_call(api: &Api, path: &str, request: &Received) -> Result<ApiCall, BrokerError> {
    let head = &request.head;
    if is_websocket(request) {
        return Err(BrokerError::WebSocket { path: path.to_owned() });
    }
    if head.method != Method::POST {
        return Err(BrokerError::Method { method: head.method.clone(), path: path.to_owned() });
    }
    request.fit_for_json().map_err(|cut| BrokerError::Unread { path: path.to_owned(), cut })?;
    let call = ApiCall::read(api, path, head.uri.query().unwrap_or_default(), &head.headers, &request.body);
    call.map_err(|why| BrokerError::bad_call(path, why))
}

fn is_websocket(request: &Received) -> bool {
    request.head.headers.get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"))
}
