//! Waiting for an agent to start.

use std::time::{Duration, Instant};

use http::StatusCode;

use super::client::AgentClient;
use crate::{
    agent::{error::AgentError, subject::Subject},
    backend::{DialError, Instance},
    model::{Agent, Protocol, Sandbox},
    record::Notice,
};

const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// After this long, the user is told what the wait is for.
const SLOW: Duration = Duration::from_secs(5);

pub fn path(sandbox: &Sandbox) -> &str {
    sandbox.health.as_deref().unwrap_or("/health")
}

/// Returns once the agent is ready, or with why it never will be.
pub async fn wait(subject: &Subject, agent: &dyn Instance, client: &AgentClient) -> Result<(), AgentError> {
    let sandbox = &subject.sandbox;
    let mut last = "it never answered".to_owned();
    let polled = tokio::select! {
        polled = tokio::time::timeout(sandbox.ready_timeout, poll(subject, agent, client, &mut last)) => polled,
        how = agent.ended() => return Err(AgentError::Ended { how, when: "before it was ready" }),
    };
    polled.unwrap_or_else(|_| {
        let remedy = match sandbox.agent {
            Agent::Endpoint(_) => "start it, or correct the `endpoint`".to_owned(),
            _ => format!("have it listen on $PORT ({}), or raise `ready-timeout`", sandbox.port),
        };
        Err(AgentError::NotReady { limit: sandbox.ready_timeout, path: path(sandbox).to_owned(), last, remedy })
    })
}

async fn poll(
    subject: &Subject,
    agent: &dyn Instance,
    client: &AgentClient,
    last: &mut String,
) -> Result<(), AgentError> {
    let sandbox = &subject.sandbox;
    // An agent that was not written for Gauntlet may have no health path, and then any answer shows that it is up.
    let has_path = sandbox.health.is_some() || matches!(sandbox.protocol, Protocol::Chat);
    let (started, mut told) = (Instant::now(), false);
    loop {
        *last = match client.health(agent).await.map(|answer| answer.status) {
            Ok(status) if status.is_success() => return Ok(()),
            Ok(status) if !has_path && !matches!(status.as_u16(), 502..=504) => return Ok(()),
            Ok(status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)) => {
                return Err(AgentError::Unauthorised { path: path(sandbox).to_owned(), status });
            }
            Ok(status @ StatusCode::NOT_FOUND) => format!("HTTP {status}; `health` names another path"),
            Ok(status) => format!("HTTP {status}"),
            Err(AgentError::Connect(error)) if DialError::is_lasting(&error) => return Err(error.into()),
            Err(failure) => failure.to_string(),
        };
        if started.elapsed() > SLOW && !std::mem::replace(&mut told, true) {
            (subject.host.notify)(Notice::info(format!("{}: waiting for the agent ({last})", subject.id)));
        }
        // A pause in proportion to the wait so far adds little to a quick start, and few polls to a slow one.
        pause((started.elapsed() / 6).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// Tokio's timers round up to a millisecond, which is as long as a small agent takes to start.
async fn pause(length: Duration) {
    if length < Duration::from_millis(2) {
        // It fails only when the runtime is shutting down.
        let _ = tokio::task::spawn_blocking(move || std::thread::sleep(length)).await;
    } else {
        tokio::time::sleep(length).await;
    }
}
