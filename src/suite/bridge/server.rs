//! The bridge's socket. Requests queue for one consumer, so a client that hangs up cancels nothing half-way.

use std::{io, net::Ipv4Addr};

use axum::{
    Json, Router,
    body::{Bytes, to_bytes},
    extract::Request,
};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    digest::{Digest, random_hex},
    redact,
};

/// A conversation holds the agent's earlier replies.
const MAX_REQUEST_BYTES: usize = 64 << 20;

pub type BridgeAnswer = Result<Value, (StatusCode, String)>;

pub struct BridgeCall {
    pub method: Method,
    /// What follows the endpoint and its slash.
    pub path: String,
    pub body: Bytes,
    pub answer: oneshot::Sender<BridgeAnswer>,
}

pub struct BridgeServer {
    /// Any local user can reach the port, so the path is a secret.
    pub endpoint: String,
    pub calls: mpsc::Receiver<BridgeCall>,
    _task: AbortOnDropHandle<io::Result<()>>,
}

impl BridgeServer {
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let token = random_hex(16);
        redact::register_secret(&token);
        let endpoint = format!("http://{}/{token}", listener.local_addr()?);
        let (queue, calls) = mpsc::channel(1);
        let secret = Digest::of(&token);
        let router = Router::new().fallback(move |request| async move {
            match forward(request, secret, queue).await {
                Ok(body) => (StatusCode::OK, Json(body)),
                Err((status, why)) => (status, Json(json!({"error": why}))),
            }
        });
        let task = tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { endpoint, calls, _task: AbortOnDropHandle::new(task) })
    }
}

async fn forward(request: Request, secret: Digest, queue: mpsc::Sender<BridgeCall>) -> BridgeAnswer {
    let (head, body) = request.into_parts();
    let full = head.uri.path().trim_matches('/');
    let (token, path) = full.split_once('/').unwrap_or((full, ""));
    // Comparing digests takes no longer for a nearer guess.
    if Digest::of(token) != secret {
        return Err((StatusCode::NOT_FOUND, "a path must follow the whole of $GAUNTLET_AGENT_ENDPOINT".into()));
    }
    let too_large = || format!("a request may hold {} MiB", MAX_REQUEST_BYTES >> 20);
    let body = to_bytes(body, MAX_REQUEST_BYTES).await.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, too_large()))?;
    let (answer, answered) = oneshot::channel();
    let over = || (StatusCode::SERVICE_UNAVAILABLE, "the run is over".to_owned());
    queue.send(BridgeCall { method: head.method, path: path.to_owned(), body, answer }).await.map_err(|_| over())?;
    answered.await.map_err(|_| over())?
}
