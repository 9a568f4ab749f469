//! Receiving bundles over HTTP.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    body::{Body, HttpBody},
    extract::State,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use futures::StreamExt;
use http::{HeaderMap, StatusCode, header};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpListener, sync::Semaphore, time::timeout};

use super::{
    validate::{Trust, validate_bytes},
    write::{StoreOutcome, store},
};
use crate::{digest::Digest, net};

pub const RESULTS_PATH: &str = "/v1/gauntlet/results";

const MOST_CONNECTIONS: usize = 256;
/// The bodies that are checked at once add up to at most this many MiB, and each counts as at least a quarter of it.
const CHECKING_MIB: u32 = 32;
/// For the head of a request, and for each pause in its body.
const PAUSE_TIME: Duration = Duration::from_secs(10);
const BODY_TIME: Duration = Duration::from_secs(60);

pub struct Inbox {
    pub dir: PathBuf,
    pub trust: Trust,
    /// The digest of the bearer token that senders must show. Comparing digests tells a guesser nothing by its timing.
    pub token: Option<Digest>,
    pub most_bytes: usize,
    /// Hears of each bundle that is stored or lost.
    pub log: fn(&str),
}

struct Intake {
    inbox: Inbox,
    checking: Arc<Semaphore>,
}

/// Serves until `stop` ends, and then finishes the bundles that have arrived, so that none is left half written.
pub async fn serve(listener: TcpListener, inbox: Inbox, stop: impl Future<Output = ()>) {
    let checking = Arc::new(Semaphore::new(CHECKING_MIB as usize));
    tokio::select! {
        () = listen(listener, Arc::new(Intake { inbox, checking: checking.clone() })) => {}
        () = stop => {}
    }
    let _all = checking.acquire_many(CHECKING_MIB).await;
    checking.close();
}

async fn listen(listener: TcpListener, server: Arc<Intake>) {
    let router = Router::new()
        .route(RESULTS_PATH, post(receive))
        .route("/health", get(async || Json(json!({"ok": true}))))
        .with_state(server);
    let connections = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = connections.clone().acquire_owned().await {
        let stream = net::accept(std::slice::from_ref(&listener)).await;
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(async move {
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(PAUSE_TIME);
            // A sender that hangs up is its own concern.
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
            drop(permit);
        });
    }
}

async fn receive(State(server): State<Arc<Intake>>, headers: HeaderMap, body: Body) -> Response {
    if let Some(refusal) = server.inbox.turn_away(&headers) {
        return refusal;
    }
    let log = server.inbox.log;
    server.take(body).await.unwrap_or_else(|error| {
        let status = match &error {
            UploadError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            UploadError::CutOff => StatusCode::BAD_REQUEST,
            UploadError::TooSlow => StatusCode::REQUEST_TIMEOUT,
            UploadError::Storage(cause) => {
                log(&format!("cannot store a bundle: {cause}"));
                StatusCode::INTERNAL_SERVER_ERROR
            }
        };
        refuse(status, &error.to_string())
    })
}

#[derive(Debug, thiserror::Error)]
enum UploadError {
    #[error("the body is over {0} bytes; split the run")]
    TooLarge(usize),
    #[error("the body was cut off; send it again")]
    CutOff,
    #[error("the body took too long; send it again")]
    TooSlow,
    #[error("the bundle could not be stored; send it again later")]
    Storage(#[from] io::Error),
}

impl Intake {
    async fn take(self: Arc<Self>, body: Body) -> Result<Response, UploadError> {
        let (mut file, size) = timeout(BODY_TIME, self.inbox.spool(body)).await.map_err(|_| UploadError::TooSlow)??;
        let weight = (size.div_ceil(1 << 20) as u32).clamp(CHECKING_MIB / 4, CHECKING_MIB);
        let permit = self.checking.clone().acquire_many_owned(weight).await.map_err(io::Error::other)?;
        let work = tokio::task::spawn_blocking(move || {
            let (_permit, mut bytes) = (permit, Vec::with_capacity(size));
            file.rewind()?;
            file.read_to_end(&mut bytes)?;
            self.inbox.accept(bytes)
        });
        Ok(work.await.map_err(io::Error::other)??)
    }
}

impl Inbox {
    /// Puts a body in a file without a name. A slow sender then holds no memory and nobody's turn, and a kill leaves nothing.
    async fn spool(&self, body: Body) -> Result<(File, usize), UploadError> {
        if body.size_hint().lower() > self.most_bytes as u64 {
            return Err(UploadError::TooLarge(self.most_bytes));
        }
        let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(&self.dir)?);
        let (mut chunks, mut size) = (body.into_data_stream(), 0);
        while let Some(chunk) = timeout(PAUSE_TIME, chunks.next()).await.map_err(|_| UploadError::TooSlow)? {
            let chunk = chunk.map_err(|_| UploadError::CutOff)?;
            size += chunk.len();
            if size > self.most_bytes {
                return Err(UploadError::TooLarge(self.most_bytes));
            }
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        Ok((file.into_std().await, size))
    }

    fn turn_away(&self, headers: &HeaderMap) -> Option<Response> {
        let Some(token) = self.token else {
            // Any web page can post to loopback, and a browser says so in this header.
            let from_page = headers.contains_key(header::ORIGIN);
            return from_page.then(|| refuse(StatusCode::FORBIDDEN, "a web page may send bundles only with a token"));
        };
        let shown = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        if shown
            .is_some_and(|(scheme, shown)| scheme.eq_ignore_ascii_case("bearer") && Digest::of(shown.trim()) == token)
        {
            return None;
        }
        let refusal = refuse(StatusCode::UNAUTHORIZED, "send the server's token as `Authorization: Bearer TOKEN`");
        Some(([(header::WWW_AUTHENTICATE, "Bearer")], refusal).into_response())
    }

    fn accept(&self, bytes: Vec<u8>) -> io::Result<Response> {
        let (validation, payload) = validate_bytes(bytes, &self.trust);
        let Some(run_id) = validation.run_id.as_ref().filter(|_| validation.ok) else {
            return Ok((StatusCode::UNPROCESSABLE_ENTITY, Json(validation)).into_response());
        };
        Ok(match store(&self.dir, run_id, payload)? {
            StoreOutcome::New => {
                (self.log)(&format!("stored {}", run_id.as_str()));
                (StatusCode::CREATED, Json(validation)).into_response()
            }
            StoreOutcome::Repeat => Json(validation).into_response(),
            StoreOutcome::Conflict => {
                refuse(StatusCode::CONFLICT, "a different bundle has this run id; give each run an id of its own")
            }
        })
    }
}

fn refuse(status: StatusCode, why: &str) -> Response {
    tracing::debug!(%status, why, "refused an upload");
    (status, Json(json!({"ok": false, "error": why}))).into_response()
}
