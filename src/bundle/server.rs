//! Receiving bundles over HTTP.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::Body,
    extract::State,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderMap, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use serde_json::json;
use tokio::{net::TcpListener, sync::Semaphore, time::timeout};

use super::{
    validate::{Trust, validate_bytes},
    write::{StoreOutcome, store},
};
use crate::{digest::Digest, net};

pub const RESULTS_PATH: &str = "/v1/gauntlet/results";

const MOST_CONNECTIONS: usize = 256;
/// A body is held in memory, and parsing it takes many times its size.
const MOST_UPLOADS: usize = 4;
const HEADER_TIME: Duration = Duration::from_secs(10);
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
    uploads: Arc<Semaphore>,
}

/// Serves until the future is dropped.
pub async fn serve(listener: TcpListener, inbox: Inbox) {
    let server = Arc::new(Intake { inbox, uploads: Arc::new(Semaphore::new(MOST_UPLOADS)) });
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
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME);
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
    let permit = server.uploads.clone().acquire_owned().await;
    let most = server.inbox.most_bytes;
    let bytes = match timeout(BODY_TIME, Limited::new(body, most).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            return refuse(StatusCode::PAYLOAD_TOO_LARGE, &format!("the body is over {most} bytes; split the run"));
        }
        Ok(Err(_)) => return refuse(StatusCode::BAD_REQUEST, "the body was cut off; send it again"),
        Err(_) => return refuse(StatusCode::REQUEST_TIMEOUT, "the body took too long; send it again"),
    };
    let log = server.inbox.log;
    let work = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        server.inbox.accept(&bytes)
    });
    work.await.map_err(io::Error::other).flatten().unwrap_or_else(|error| {
        log(&format!("cannot store a bundle: {error}"));
        refuse(StatusCode::INTERNAL_SERVER_ERROR, "the bundle could not be stored; send it again later")
    })
}

impl Inbox {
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

    fn accept(&self, bytes: &[u8]) -> io::Result<Response> {
        let validation = validate_bytes(bytes, &self.trust);
        let Some(run_id) = validation.run_id.as_ref().filter(|_| validation.ok) else {
            return Ok((StatusCode::UNPROCESSABLE_ENTITY, Json(validation)).into_response());
        };
        Ok(match store(&self.dir, run_id, bytes)? {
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
    (status, Json(json!({"ok": false, "error": why}))).into_response()
}
