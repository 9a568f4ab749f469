//! Calls to a model's real server. The real key is used here and nowhere else.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use http::StatusCode;
use serde_json::Value;
use tokio::{
    sync::SemaphorePermit,
    time::{sleep, timeout_at},
};
use url::Url;

use super::{Recording, Turnstile};
use crate::{
    environment,
    model::Model,
    net,
    record::Usage,
    redact,
    verdict::leak,
    witness::{Error, Refusal, Shared, completion::Completion, egress::Reach},
};

const MAX_ANSWER: usize = 16 << 20;
/// Attempts after a failure of the server. A 429 only asks for patience, and is retried until the deadline.
const MAX_ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A shorter key is a stand-in such as `EMPTY`, and removing it would only damage answers.
const SHORTEST_SECRET: usize = 8;
/// A shorter one may be words, such as `lm-studio`, which an answer could spell by chance.
const SHORTEST_RANDOM: usize = 16;
const REMOVED: &str = "[key removed]";

pub struct Upstream {
    pub model: Model,
    pub base: Url,
    key: Option<String>,
    turnstile: Arc<Turnstile>,
}

/// One attempt that gave no answer.
struct Failure {
    status: StatusCode,
    /// Completes "the model at … ".
    what: String,
    retry_after: Option<Duration>,
}

impl Failure {
    fn bad_gateway(what: String) -> Self {
        Self { status: StatusCode::BAD_GATEWAY, what, retry_after: None }
    }
}

impl Upstream {
    pub fn new(shared: &Shared, model: &Model) -> Result<Self, Error> {
        let base = net::web_url(&model.upstream)
            .ok_or_else(|| Error(format!("the model's upstream {:?} is not an HTTP or HTTPS URL", model.upstream)))?;
        let replays = shared.recording()?.is_some_and(Recording::replays);
        let key = model.key_env.as_deref().filter(|_| !replays).map(read_key).transpose()?;
        let turnstile = shared.turnstile(base.as_str().trim_end_matches('/'));
        model.concurrency.into_iter().for_each(|limit| turnstile.narrow(limit));
        Ok(Self { model: model.clone(), base, key, turnstile })
    }

    /// Waits for room under the upstream's `concurrency`.
    pub async fn turn(&self, deadline: Instant) -> Result<SemaphorePermit<'_>, Refusal> {
        timeout_at(deadline.into(), self.turnstile.pass()).await.map_err(|_| {
            Refusal::new(
                504,
                format!("the model at {self} was busy until the deadline; raise `concurrency` or `timeout`"),
            )
        })
    }

    pub async fn send(
        &self,
        shared: &Shared,
        endpoint: &str,
        body: &Value,
        deadline: Instant,
    ) -> Result<Completion, Refusal> {
        let (mut attempts, mut pause) = (0, FIRST_PAUSE);
        loop {
            attempts += 1;
            let failure = match timeout_at(deadline.into(), self.attempt(shared, endpoint, body)).await {
                Ok(Ok(completion)) => return Ok(completion),
                Ok(Err(failure)) => failure,
                Err(_) => {
                    return Err(Refusal::new(
                        504,
                        format!("the model at {self} did not answer in time; raise `timeout`"),
                    ));
                }
            };
            let wait = failure.retry_after.unwrap_or_default().max(jittered(pause));
            let passing = failure.status == StatusCode::TOO_MANY_REQUESTS
                || (failure.status.is_server_error() && attempts < MAX_ATTEMPTS);
            if !passing || wait >= deadline.saturating_duration_since(Instant::now()) {
                let tries = if attempts > 1 { format!(" ({attempts} attempts)") } else { String::new() };
                return Err(Refusal::new(
                    failure.status.as_u16(),
                    format!("the model at {self} {}{tries}", failure.what),
                ));
            }
            sleep(wait).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// What a call used. If the server does not count, four bytes are taken for a token, so that budgets still bite.
    pub fn usage(&self, request: &Value, completion: &Completion) -> Usage {
        let (input_tokens, output_tokens) = completion.tokens().unwrap_or_else(|| {
            let calls =
                completion.tool_calls().into_iter().map(|(name, arguments)| name.len() + arguments.to_string().len());
            let estimate = |bytes: usize| bytes.div_ceil(4) as u64;
            (estimate(request.to_string().len()), estimate(completion.text().len() + calls.sum::<usize>()))
        });
        let cost_usd =
            (input_tokens as f64 * self.model.input_price + output_tokens as f64 * self.model.output_price) / 1e6;
        Usage { calls: 1, input_tokens, output_tokens, cost_usd }
    }

    /// None of the agent's headers is passed on, and none of the server's comes back.
    async fn attempt(&self, shared: &Shared, endpoint: &str, body: &Value) -> Result<Completion, Failure> {
        let unreachable = |why: String| Failure::bad_gateway(format!("cannot be reached: {why}"));
        let broken = |error: reqwest::Error| unreachable(net::explain(&error.without_url()));
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{endpoint}", self.base.path().trim_end_matches('/')));
        let mut request = shared.dialer.client(&url, Reach::Any).map_err(unreachable)?.post(url).json(body);
        if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let response = request.send().await.map_err(broken)?;
        let (status, retry_after) = (response.status(), net::retry_after(response.headers()));
        let too_large = || Failure::bad_gateway(format!("answered with over {} MiB", MAX_ANSWER >> 20));
        let bytes = net::body_within(response, MAX_ANSWER).await.map_err(broken)?.ok_or_else(too_large)?;
        if !status.is_success() {
            return Err(self.rejection(status, retry_after, &bytes));
        }
        let mut completion = Completion::parse(&bytes)
            .map_err(|why| Failure::bad_gateway(format!("gave an answer that {}", self.quote(&why))))?;
        if let Some(key) = self.secret() {
            completion.replace(key, REMOVED);
            if [completion.render().1, completion.text()].iter().any(|text| self.disguises_key(text)) {
                return Err(Failure::bad_gateway("gave an answer that holds the real key in disguise".into()));
            }
        }
        Ok(completion)
    }

    fn rejection(&self, status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Failure {
        let detail = match (status, &self.model.key_env) {
            // Servers quote part of the key in these, which no search would find.
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, Some(name)) => format!("check the key in ${name}"),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, None) => {
                "name the key's variable with key-env=".to_owned()
            }
            _ => self.quote(&String::from_utf8_lossy(body)),
        };
        Failure {
            status: if status.is_redirection() { StatusCode::FAILED_DEPENDENCY } else { status },
            what: format!("answered {status}: {detail}"),
            retry_after,
        }
    }

    /// The start of something that the server said, without the key.
    fn quote(&self, text: &str) -> String {
        let text = self.secret().map_or_else(|| text.to_owned(), |key| text.replace(key, REMOVED));
        if self.disguises_key(&text) { REMOVED.to_owned() } else { text.trim().chars().take(400).collect() }
    }

    fn disguises_key(&self, text: &str) -> bool {
        self.secret().is_some_and(|key| key.len() >= SHORTEST_RANDOM && leak::find(text.as_bytes(), key).is_some())
    }

    fn secret(&self) -> Option<&str> {
        self.key.as_deref().filter(|key| key.len() >= SHORTEST_SECRET)
    }
}

/// Without a password or a query, which may hold a secret.
impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.base.origin().ascii_serialization(), self.base.path().trim_end_matches('/'))
    }
}

fn read_key(variable: &str) -> Result<String, Error> {
    let missing = || Error(format!("the model's key is missing: set ${variable}, or use --replay with a recording"));
    let key = environment::variable(variable).ok_or_else(missing)?;
    if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error(format!(
            "${variable} holds a space or another character that no key has: set it to the key alone"
        )));
    }
    if key.len() >= SHORTEST_SECRET {
        redact::register_secret(&key);
    }
    Ok(key)
}

/// From half of `pause` to all of it, so that cells which failed together do not retry together.
fn jittered(pause: Duration) -> Duration {
    pause.mul_f64(1.0 - f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0)
}
