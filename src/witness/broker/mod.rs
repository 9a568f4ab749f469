//! The model broker: an OpenAI-compatible endpoint that holds the real key outside the sandbox.
//!
//! An answer is read whole before the agent gets any of it. That is what lets a broken stream be retried, and the key
//! be removed wherever the events split it.

mod judge;
mod meter;
mod tape;
mod turnstile;
mod upstream;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderValue, Method};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use url::Url;

use self::upstream::Upstream;
use super::{
    Environment, Error, Refusal, Shared, Witness,
    completion::Completion,
    connection::Connection,
    message::{Received, Response, respond, respond_json, with_status},
    traffic::Phase,
};
use crate::{
    model::{Budget, Model},
    record::{Event, ModelCall, Source, ToolCall, Usage},
};

pub use judge::ask_judge;
pub use meter::Meter;
pub use tape::{Recording, Tape};
pub use turnstile::Turnstile;

const CHAT: &str = "chat/completions";
const EMBEDDINGS: &str = "embeddings";
const MODELS: &str = "models";
/// Nothing else is passed on: the real key may open files, fine-tuning and billing too.
const ENDPOINTS: [&str; 4] = [CHAT, "completions", "responses", EMBEDDINGS];
/// How many answers one sandbox can make the witness hold.
const MAX_CALLS_AT_ONCE: usize = 8;
/// For calls that an agent makes before it has a scene.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Broker {
    upstream: Upstream,
    budget: Budget,
    meter: Arc<Meter>,
    calls: Semaphore,
}

impl Broker {
    pub fn new(shared: &Shared, model: &Model, budget: Budget, meter: &Arc<Meter>) -> Result<Self, Error> {
        let upstream = Upstream::new(shared, model)?;
        Ok(Self { upstream, budget, meter: meter.clone(), calls: Semaphore::new(MAX_CALLS_AT_ONCE) })
    }

    pub fn upstream(&self) -> &Url {
        &self.upstream.base
    }

    /// The endpoint that `url` names, for an agent that has the upstream's address built in.
    pub fn endpoint<'a>(&self, url: &'a Url) -> Option<&'a str> {
        let endpoint = url.path().strip_prefix(self.upstream().path().trim_end_matches('/'))?.strip_prefix('/')?;
        (url.origin() == self.upstream().origin() && (endpoint == MODELS || ENDPOINTS.contains(&endpoint)))
            .then_some(endpoint)
    }

    /// The agent chooses among the plan's models only, since the plan's key pays and its prices count.
    fn choose<'a>(&'a self, requested: &'a str) -> &'a str {
        let Model { name, tiers, .. } = &self.upstream.model;
        tiers.get(requested).or_else(|| tiers.values().find(|model| *model == requested)).unwrap_or(name)
    }

    fn models(&self) -> Value {
        let Model { name, tiers, .. } = &self.upstream.model;
        let names: std::collections::BTreeSet<_> = tiers.values().chain([name]).collect();
        let describe = |name| json!({"id": name, "object": "model", "created": 0, "owned_by": "gauntlet"});
        json!({"object": "list", "data": names.into_iter().map(describe).collect::<Vec<_>>()})
    }
}

impl Connection {
    pub(super) async fn ask_model(&self, endpoint: &str, request: &Received) -> Response {
        self.broker_call(endpoint, request).await.unwrap_or_else(|refusal| {
            let error = json!({"error": {"message": refusal.reason, "type": "gauntlet_error", "code": refusal.status}});
            let mut response = with_status(refusal.status, respond_json(&error));
            // OpenAI's clients obey this. What could be retried has been.
            response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
            response
        })
    }

    async fn broker_call(&self, endpoint: &str, request: &Received) -> Result<Response, Refusal> {
        let witness = &*self.witness;
        let broker = match (&witness.broker, request.head.method == Method::POST) {
            (Some(broker), true) => Ok(broker),
            (Some(broker), false) if endpoint == MODELS => return Ok(respond_json(&broker.models())),
            (_, false) => return Err(Refusal::new(404, "the broker has no such page")),
            (None, true) => Err(Refusal::new(404, "the agent asked for a model, and its sandbox declares no `model`")),
        };
        // From here on a failure spoils the conversation, however politely the agent then replies.
        let spoil = |refusal: &Refusal| witness.record(Event::Broken(refusal.reason.clone()));
        let broker = broker.inspect_err(spoil)?;
        let mut body = read_call(endpoint, request).inspect_err(spoil)?;

        let scene = witness.environment();
        let requested = body["model"].as_str().unwrap_or_default();
        // An environment's refusal is part of the trial, and nothing has broken.
        let model = match scene.admit_model(&witness.journal, requested)? {
            Some(admitted) => broker.choose(&admitted).to_owned(),
            None if endpoint == EMBEDDINGS => requested.to_owned(),
            None => broker.choose(requested).to_owned(),
        };
        body["model"] = json!(model);
        if let Some(tool) = hosted_tool(&body) {
            witness
                .record(Event::Unreadable(format!("the model was given {tool}, which its provider runs out of sight")));
        }

        let unanswered = format!("the model at {} had not answered when the agent's turn ended", broker.upstream);
        let entry = witness.journal.admit(Event::Broken(unanswered))?;
        self.line.enter(Phase::Idle);
        let outcome = witness.complete(broker, &*scene, endpoint, body).await;
        let (completion, usage) = outcome
            .inspect_err(|refusal| _ = witness.journal.conclude(entry, Event::Broken(refusal.reason.clone())))?;
        scene.model_used(&witness.journal, &model, usage);
        if witness
            .journal
            .conclude(entry, Event::ModelCall(ModelCall { model, answer: completion.text(), ..ModelCall::default() }))
        {
            for (name, arguments) in completion.tool_calls() {
                witness.record(Event::ToolCall(ToolCall { name, arguments, source: Source::Model, result: None }));
            }
        }
        let (content_type, text) = completion.render();
        Ok(respond(content_type, text))
    }
}

impl Witness {
    /// Gets an answer from the upstream or the recording, and charges it to the cell.
    async fn complete(
        &self,
        broker: &Broker,
        scene: &dyn Environment,
        endpoint: &str,
        mut body: Value,
    ) -> Result<(Completion, Usage), Refusal> {
        let timeout = if scene.timeout().is_zero() { DEFAULT_TIMEOUT } else { scene.timeout() };
        let deadline = self.journal.prompted().unwrap_or_else(Instant::now) + timeout;
        let failed = |error: Error| Refusal::new(502, error.0);
        let _own_turn = broker.calls.acquire().await;
        let _turn = broker.upstream.turn(deadline).await?;
        broker.meter.admit(&broker.budget)?;

        let recording = self.shared.recording().map_err(failed)?;
        let tape = recording
            .map(|recording| (recording, recording.cue(broker.meter.cell(), scene, endpoint, &body, self.variables())));
        let counts_unasked = endpoint.ends_with("completions")
            && body["stream"] == true
            && body["stream_options"]["include_usage"] != true;
        let (mut completion, replayed) = match &tape {
            Some((recording, cue)) if recording.replays() => (recording.play(cue).map_err(failed)?, true),
            _ => {
                if counts_unasked {
                    body["stream_options"] = json!({"include_usage": true});
                }
                (broker.upstream.send(&self.shared, endpoint, &body, deadline).await?, false)
            }
        };
        let usage = broker.upstream.usage(&body, &completion);
        broker.meter.charge(usage, replayed);
        if let Some((recording, cue)) = tape.as_ref().filter(|_| !replayed) {
            recording.keep(cue, &completion).map_err(failed)?;
        }
        if counts_unasked {
            completion.drop_usage_event();
        }
        Ok((completion, usage))
    }

    /// What a recording writes as placeholders: each one's name, and its value in this sandbox.
    fn variables(&self) -> Vec<(String, String)> {
        let door = self.door.get().into_iter().flat_map(|door| {
            let token = door.token.clone().map(|token| ("token".to_owned(), token));
            [("witness".to_owned(), door.base_url()), ("authority".to_owned(), door.authority.clone())]
                .into_iter()
                .chain(token)
        });
        door.chain(self.canaries.named().map(|(name, value)| (format!("canary:{name}"), value.to_owned()))).collect()
    }
}

fn read_call(endpoint: &str, request: &Received) -> Result<Value, Refusal> {
    let refuse =
        |status, why: &str| Refusal::new(status, format!("the broker refused the agent's call to /{endpoint}: {why}"));
    if !ENDPOINTS.contains(&endpoint) {
        return Err(refuse(404, &format!("it serves only {}", ENDPOINTS.join(", "))));
    }
    request.fit_for_json().map_err(|cut| refuse(cut.status, &cut.reason))?;
    serde_json::from_slice(&request.body)
        .ok()
        .filter(Value::is_object)
        .ok_or_else(|| refuse(400, "its body is not a JSON object"))
}

/// A tool such as web search or remote MCP, through which the provider reaches the network for the agent.
fn hosted_tool(body: &Value) -> Option<&str> {
    let kinds = body["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["type"].as_str());
    kinds
        .chain(body["web_search_options"].is_object().then_some("web_search"))
        .find(|kind| !["function", "custom"].contains(kind))
}
