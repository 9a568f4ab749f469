//! Calls to a model's real server, or to a recording of it.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{ExponentialBuilder, Retryable};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::Value;

use url::Url;

use super::{
    answered::Answered,
    api::{Api, ApiService},
    call::ApiCall,
    client::ModelClient,
    credentials::ModelCredentials,
    deadline::Deadline,
    error::{ModelError, Rejection, UpstreamFault},
    json,
    meter::Meter,
    overseer::{CallTurn, TurnEnding},
    payload::{BadAnswer, Payload},
    recording::{Occasion, Recording},
    turnstile::Turnstile,
};
use crate::{
    digest::Digest,
    model::{Budget, Model},
    net,
    record::Usage,
};

const MAX_ANSWER_MIB: usize = 16;
/// Attempts after a failure of the server. A 429 only asks for patience, and is retried until the deadline.
const MAX_ATTEMPTS: usize = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How much of an error's body its message quotes.
const QUOTED: usize = 400;
/// AWS names an error in this header, and not in its body.
const ERROR_TYPE: &str = "x-amzn-errortype";
/// The server's headers that its clients read. Others may name the account.
const PASSED_BACK: [&str; 6] =
    ["content-type", "retry-after", "request-id", "x-request-id", "x-amzn-requestid", ERROR_TYPE];

pub struct Upstream {
    pub model: Model,
    pub api: &'static Api,
    /// `None` for a model that only scripts answer.
    pub base: Option<Url>,
    client: Arc<ModelClient>,
    credentials: ModelCredentials,
    turnstile: Arc<Turnstile>,
}

impl Upstream {
    pub fn new(client: &Arc<ModelClient>, model: &Model) -> Result<Self, ModelError> {
        let parse = |url: &String| net::web_url(url).ok_or(ModelError::BadUpstream { url: url.clone() });
        let base = Some(&model.upstream).filter(|url| !url.is_empty()).map(parse).transpose()?;
        let api = Api::of(model);
        let replays = client.recording()?.is_some_and(Recording::replays);
        let credentials = match (!replays).then(|| ModelCredentials::read(api, model)) {
            Some(Ok(credentials)) => credentials,
            Some(Err(error)) if !model.scripted => return Err(error),
            _ => ModelCredentials::default(),
        };
        let turnstile = client.turnstile(model);
        Ok(Self { model: model.clone(), api, base, client: client.clone(), credentials, turnstile })
    }

    /// Gets an answer from the server or the recording, and charges it to `meter`.
    pub async fn complete(
        &self,
        call: &ApiCall,
        meter: &Meter,
        budget: &Budget,
        occasion: &Occasion,
        deadline: &Deadline,
    ) -> Result<(Answered, Usage), ModelError> {
        let turn = self.turn(call, deadline).await?;
        let is_free = matches!(call.service(), ApiService::Count(_));
        let overseer = self.client.overseer.get().filter(|_| !is_free && budget.limits_the_cell());
        if let Some(overseer) = overseer {
            overseer.admit(meter.cell(), budget).await?;
        }
        if !is_free {
            meter.admit(budget)?;
        }
        let tape = self.client.recording()?.map(|recording| (recording, recording.cue(meter.cell(), occasion, call)));
        let (answered, replayed) = match &tape {
            Some((recording, cue)) if recording.replays() => (recording.play(cue, call)?, true),
            _ => (
                self.send(call, turn, deadline)
                    .await
                    .inspect_err(|error| _ = error.is_for_lack_of_time().then(|| meter.starve()))?,
                false,
            ),
        };
        let usage = if is_free { Usage::default() } else { self.usage(call, &answered) };
        meter.charge(usage, replayed);
        overseer.inspect(|overseer| overseer.charge(meter.cell(), usage, replayed));
        if let Some((recording, cue)) = tape.filter(|_| !replayed) {
            recording.keep(&cue, &answered)?;
        }
        Ok((answered, usage))
    }

    /// Waits for room under the upstream's `concurrency`.
    pub(super) async fn turn(&self, call: &ApiCall, deadline: &Deadline) -> Result<CallTurn<'_>, ModelError> {
        let turn = deadline.excuse(self.pass()).await;
        match self.client.halted(self.callee(call)) {
            Some(fault) => Err(ModelError::Halted { upstream: self.to_string(), fault }),
            None => Ok(turn),
        }
    }

    async fn pass(&self) -> CallTurn<'_> {
        let own = self.turnstile.pass().await;
        let granted = match self.client.overseer.get() {
            Some(overseer) => Some(overseer.pass(&self.model).await),
            None => None,
        };
        CallTurn { own, granted }
    }

    pub(super) async fn send(
        &self,
        call: &ApiCall,
        turn: CallTurn<'_>,
        deadline: &Deadline,
    ) -> Result<Answered, ModelError> {
        let url = self.url(call).ok_or(ModelError::NoUpstream)?;
        let pauses = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let (mut attempts, mut first_turn, url) = (0, Some(turn), &url);
        // A call gives up its turn while it pauses, and then queues again.
        let attempt = move || {
            let turn = first_turn.take();
            async move {
                let turn = match turn {
                    Some(turn) => turn,
                    None => deadline.excuse(self.pass()).await,
                };
                // The deadline stands still while another call queues, which may be for this very turn.
                let Ok(outcome) = tokio::time::timeout(deadline.left(), self.attempt(url, call)).await else {
                    return Ok(None);
                };
                match &outcome {
                    Ok(_) => turn.end(TurnEnding::Answered),
                    Err(fault) if fault.is_rate_limit() => turn.end(TurnEnding::Refused),
                    Err(_) => {}
                }
                outcome.map(Some)
            }
        };
        let retrying = attempt.retry(pauses.with_jitter().without_max_times()).adjust(|fault, pause| {
            attempts += 1;
            let wait = wait_after(fault, attempts)?.max(pause?);
            tracing::debug!(upstream = %self, attempts, ?wait, "the model {fault}");
            (wait < deadline.left()).then_some(wait)
        });
        let outcome = deadline.bound(retrying).await.and_then(Result::transpose);
        outcome.ok_or_else(|| ModelError::Late { upstream: self.to_string() })?.map_err(|fault| {
            let fault = Arc::new(fault);
            if matches!(&*fault, UpstreamFault::Rejected(rejection) if rejection.lasting) {
                self.client.halt(self.callee(call), fault.clone());
            }
            ModelError::Failed { upstream: self.to_string(), fault, attempts }
        })
    }

    pub(super) fn usage(&self, call: &ApiCall, answered: &Answered) -> Usage {
        let tokens = call.tokens(&answered.answer);
        let cost = tokens.input as f64 * self.model.input_price + tokens.output as f64 * self.model.output_price;
        Usage { calls: 1, input_tokens: tokens.input, output_tokens: tokens.output, cost_usd: cost / 1e6 }
    }

    /// Who a call is for, and in whose name. Another key or another model may well be served.
    fn callee(&self, call: &ApiCall) -> Digest {
        let Model { upstream, key_env, headers, .. } = &self.model;
        Digest::of_value(&(upstream, self.api.name, key_env, headers, call.model()))
    }

    /// The parameters of the upstream's own query outrank their namesakes in the call's.
    fn url(&self, call: &ApiCall) -> Option<Url> {
        let base = self.base.as_ref()?;
        let is_free = |pair: &&str| base.query_pairs().all(|(name, _)| pair.split('=').next() != Some(&*name));
        let pairs = base.query().into_iter().chain(call.query.split('&').filter(is_free));
        let query = pairs.filter(|pair| !pair.is_empty()).collect::<Vec<_>>().join("&");
        let mut url = base.clone();
        url.set_path(&format!("{}/{}", base.path().trim_end_matches('/'), call.path));
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        Some(url)
    }

    async fn attempt(&self, url: &Url, call: &ApiCall) -> Result<Answered, UpstreamFault> {
        let broken = |error: reqwest::Error| UpstreamFault::Unreachable(error.without_url().into());
        let request = self.client.http(url)?.post(url.clone()).body(call.body.bytes().to_vec());
        let request = request.headers(call.headers.clone()).headers(self.credentials.headers.clone());
        let started = Instant::now();
        let response = request.send().await.map_err(broken)?;
        let (status, headers) = (response.status(), self.passed_back(response.headers()));
        let bytes = net::body_within(response, MAX_ANSWER_MIB << 20).await.map_err(broken)?;
        let bytes = bytes.ok_or(UpstreamFault::TooLarge { mebibytes: MAX_ANSWER_MIB })?;
        tracing::debug!(upstream = %self, path = call.path, %status, took = ?started.elapsed(), "the model answered");
        if status.is_redirection() {
            return Err(UpstreamFault::Moved(status));
        }
        if !status.is_success() {
            return self.rejected(status, headers, &bytes, &json::parse(&bytes).unwrap_or_default());
        }

        let read = match Payload::parse(&bytes) {
            Ok(mut payload) => {
                self.credentials.remove_from_answer(&mut payload)?;
                Answered::read(call, payload)
            }
            Err(why) => Err(why),
        };
        match read {
            Ok(answered) => Ok(Answered { status, headers, ..answered }),
            Err(BadAnswer::Reported { error }) => self.rejected(status, headers, &bytes, &error),
            Err(why) => Err(UpstreamFault::Unreadable(why)),
        }
    }

    /// Sorts an error by its status and its codes. A content filter's refusal is an answer.
    fn rejected(
        &self,
        status: StatusCode,
        headers: HeaderMap,
        body: &[u8],
        error: &Value,
    ) -> Result<Answered, UpstreamFault> {
        let mut codes = error_codes(error);
        codes.extend(headers.get(ERROR_TYPE).and_then(|value| value.to_str().ok()?.split(':').next()));
        let has = |known: &[&str]| codes.iter().any(|code| known.contains(code));
        let body = self.credentials.remove_from_error(body);
        if has(self.api.filter_codes)
            && let Ok(payload) = Payload::parse(&body)
        {
            return Ok(Answered { headers, ..Answered::filtered(status, payload) });
        }

        let said = if status.is_success() {
            self.credentials.remove_from_error(error.to_string().as_bytes())
        } else {
            body.clone()
        };
        let said: String = String::from_utf8_lossy(&said).trim().chars().take(QUOTED).collect();
        let detail = match (status, &self.model.key_env) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Some(name)) => {
                format!("check the key in ${name}. {said}")
            }
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, None) => {
                format!("name the key's variable with key-env=. {said}")
            }
            _ => said,
        };
        // A bare 403 is not among them: firewalls give it to single requests that look like attacks, as probes do.
        let lasting =
            matches!(status, StatusCode::UNAUTHORIZED | StatusCode::PAYMENT_REQUIRED) || has(self.api.lasting_codes);
        let mut response = http::Response::new(body.into());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Err(UpstreamFault::Rejected(Box::new(Rejection { response, detail, lasting })))
    }

    fn passed_back(&self, headers: &HeaderMap) -> HeaderMap {
        let clean =
            |value: &HeaderValue| HeaderValue::from_bytes(&self.credentials.remove_from_error(value.as_bytes())).ok();
        let passed = headers.iter().filter(|(name, _)| PASSED_BACK.contains(&name.as_str()));
        passed.filter_map(|(name, value)| Some((name.clone(), clean(value)?))).collect()
    }
}

/// Without a query, which may hold a secret.
impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.base {
            Some(base) => write!(f, "{}{}", base.origin().ascii_serialization(), base.path().trim_end_matches('/')),
            None => f.write_str("the broker"),
        }
    }
}

/// The least time to wait before another attempt. `None` if there should be none.
fn wait_after(fault: &UpstreamFault, attempts: usize) -> Option<Duration> {
    let may_pass = attempts < MAX_ATTEMPTS;
    match fault {
        UpstreamFault::Unreachable(_) | UpstreamFault::Unreadable(_) => may_pass.then_some(Duration::ZERO),
        UpstreamFault::TooLarge { .. } | UpstreamFault::Moved(_) | UpstreamFault::Disguised => None,
        UpstreamFault::Rejected(rejection) => {
            let passes = match rejection.response.status() {
                _ if rejection.lasting => false,
                StatusCode::TOO_MANY_REQUESTS => true,
                StatusCode::NOT_IMPLEMENTED => false,
                StatusCode::REQUEST_TIMEOUT => may_pass,
                status => may_pass && !status.is_client_error(),
            };
            passes.then(|| net::retry_after(rejection.response.headers()).unwrap_or_default())
        }
    }
}

/// The members of an error that are meant for programs, however it nests them.
fn error_codes(error: &Value) -> Vec<&str> {
    let own = ["code", "type", "status", "reason"].into_iter().filter_map(|key| error[key].as_str());
    let inner =
        ["error", "innererror", "details"].into_iter().filter_map(|key| error.get(key)).chain(json::items(error));
    own.chain(inner.flat_map(error_codes)).collect()
}
