//! One connection from the agent, and where each of its requests goes.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use http::{HeaderValue, Method, Request, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{
    Refusal, Witness,
    egress::{OwnPorts, RequestTarget, Requester, TLS_HANDSHAKE, Tunnel},
    message::{Received, Response, refuse, respond},
    provisions::{BROKER_PATHS, Door},
    traffic::{Line, MAX_CONNECTIONS, Phase},
};
use crate::{net::Stream, sync::lock};

const MAX_HEAD: usize = 64 << 10;

/// What a back end knows about the other end of a connection.
#[derive(Clone, Default)]
pub struct Peer {
    /// Where the agent meant to go, if it ignored the proxy and the back end caught the connection.
    pub intercepted: Option<SocketAddr>,
    /// Finds the path of the program that connected, and of its ancestors, for rules with `binaries`.
    pub programs: Option<Arc<dyn Fn() -> Vec<String> + Send + Sync>>,
    /// Reaches the servers that the agent runs itself.
    pub own_ports: Option<OwnPorts>,
}

impl Witness {
    /// Serves one connection from the agent until it closes.
    ///
    /// The connection counts from this call and not from the first poll, so that [`Witness::take`] waits for it.
    pub fn serve(self: Arc<Self>, stream: Box<dyn Stream>, peer: Peer) -> impl Future<Output = ()> + Send + 'static {
        let line = self.traffic.open();
        if line.is_none() {
            self.journal
                .lose(format!("the agent flooded the witness: it may hold {MAX_CONNECTIONS} connections at once"));
        }
        let connection = line.map(|line| Connection::new(self, line, peer));
        async move {
            if let Some(connection) = connection {
                connection.line.drive(connection.run(stream)).await;
            }
        }
    }
}

struct Connection {
    witness: Arc<Witness>,
    line: Arc<Line>,
    peer: Peer,
    programs: OnceLock<Vec<String>>,
    /// Whether it is known to be the agent's. A stranger's connection leaves no trace in the evidence.
    known: AtomicBool,
    /// The tunnel that a `CONNECT` asked for, which opens once the answer has been sent.
    upgrade: Mutex<Option<(OnUpgrade, Tunnel)>>,
}

impl Connection {
    fn new(witness: Arc<Witness>, line: Arc<Line>, peer: Peer) -> Self {
        let known = AtomicBool::new(witness.door.get().is_none_or(|door| door.token.is_none()));
        Self { witness, line, peer, programs: OnceLock::new(), known, upgrade: Mutex::default() }
    }

    /// The program that connected, and its ancestors.
    fn programs(&self) -> &[String] {
        self.programs.get_or_init(|| self.peer.programs.as_ref().map(|find| find()).unwrap_or_default())
    }

    async fn run(&self, stream: Box<dyn Stream>) {
        let stream = self.line.watch(stream);
        // Boxed, so that the common connection does not carry the state of TLS.
        if let Some(destination) = self.peer.intercepted {
            return Box::pin(self.intercept(destination, stream)).await;
        }
        let Some(stream) = Box::pin(self.secured(stream)).await else { return };
        self.speak_http(stream, None).await;
        let upgrade = lock(&self.upgrade).take();
        if let Some((upgrade, tunnel)) = upgrade
            && let Ok(upgraded) = upgrade.await
        {
            Box::pin(self.enter(tunnel, Box::new(TokioIo::new(upgraded)))).await;
        }
    }

    /// What is inside TLS, if the agent was given an HTTPS address for its model and dials it without the proxy.
    async fn secured(&self, stream: Box<dyn Stream>) -> Option<Box<dyn Stream>> {
        let Some(host) = self.witness.door.get().and_then(Door::secure_host) else { return Some(stream) };
        let mut stream = BufReader::new(stream);
        if stream.fill_buf().await.ok()?.first() != Some(&TLS_HANDSHAKE) {
            return Some(Box::new(stream));
        }
        let acceptor = self.witness.shared.authority().and_then(|authority| authority.acceptor(host)).ok()?;
        let stream =
            acceptor.accept(stream).await.inspect_err(|error| tracing::debug!(%error, "TLS to the broker failed"));
        self.line.enter(Phase::Opening);
        Some(Box::new(stream.ok()?))
    }

    /// Answers requests until the stream ends or becomes a tunnel.
    async fn speak_http(&self, stream: Box<dyn Stream>, tunnel: Option<&Tunnel>) {
        let service = service_fn(|request| async move {
            self.line.enter(Phase::Receiving);
            let connects = request.method() == Method::CONNECT;
            let response = self.route(request, tunnel).await.unwrap_or_else(refuse);
            self.line.enter(if connects { Phase::Opening } else { Phase::Idle });
            Ok::<_, Infallible>(response)
        });
        // Without `half_close`, a request whose sender has already hung up would be dropped unread.
        let serving = http1::Builder::new()
            .half_close(true)
            .max_buf_size(MAX_HEAD)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        if let Err(error) = serving.await
            && (error.is_parse() || (error.is_incomplete_message() && self.line.phase() == Phase::Receiving))
            && self.known.load(Ordering::Relaxed)
        {
            self.witness.record_gibberish(tunnel, &error);
        }
    }

    async fn route(&self, mut request: Request<Incoming>, tunnel: Option<&Tunnel>) -> Result<Response, Refusal> {
        let upgrade =
            (request.method() == Method::CONNECT && tunnel.is_none()).then(|| hyper::upgrade::on(&mut request));
        let (head, body) = request.into_parts();
        if tunnel.is_none() && self.witness.door.get().is_some_and(|door| !door.admits(&head)) {
            return Ok(challenge(head.uri.authority().is_some()));
        }
        self.known.store(true, Ordering::Relaxed);
        if let Some(upgrade) = upgrade {
            *lock(&self.upgrade) = Some((upgrade, self.witness.connect(&head)?));
            return Ok(respond("text/plain", ""));
        }
        let target = match tunnel {
            Some(tunnel) => Some(tunnel.target(&head.uri)),
            None => head.uri.authority().map(|_| RequestTarget::absolute(&head.uri)),
        };
        let request = self.witness.allowance.receive(head, body).await;
        self.line.enter(Phase::Working);
        match target.filter(|target| !self.witness.is_own(target)) {
            Some(target) => self.proxy(&target, &request, tunnel).await,
            None => self.service(&request).await,
        }
    }

    async fn service(&self, request: &Received) -> Result<Response, Refusal> {
        let path = request.head.uri.path();
        let path = self.witness.door.get().map_or(path, |door| door.service_path(path));
        if let Some(target) = self.witness.mirrored(path, request.head.uri.query()) {
            return self.proxy(&target, request, None).await;
        }
        let path = path.trim_matches('/');
        let (service, rest) = path.split_once('/').unwrap_or((path, ""));
        if !BROKER_PATHS.contains(&service) {
            // The body of a plain call is its arguments, which are recorded as such.
            self.witness.record_envelope(request, service != "tools" || rest.is_empty());
        }
        match (service, rest) {
            ("tools", "") => self.witness.answer_tool_list(request),
            ("tools", name) => self.witness.answer_tool_call(&self.line, name, request).await,
            ("mcp", "") => self.witness.answer_mcp(&self.line, request).await,
            (first, rest) if BROKER_PATHS.contains(&first) => {
                Ok(self.witness.ask_model(rest, request, &self.line).await)
            }
            _ => Err(Refusal::new(404, "the witness serves /tools, /mcp and /v1")),
        }
    }

    async fn proxy(
        &self,
        target: &RequestTarget,
        request: &Received,
        tunnel: Option<&Tunnel>,
    ) -> Result<Response, Refusal> {
        let from =
            Requester { line: &self.line, programs: &|| self.programs(), own_ports: self.peer.own_ports.as_ref() };
        self.witness.proxy(target, request, tunnel, from).await
    }

    /// Serves a connection that did not use the proxy.
    async fn intercept(&self, destination: SocketAddr, stream: Box<dyn Stream>) {
        let Some(authority) = self.witness.looked_up(destination) else {
            return self.witness.intercept(destination, stream, &self.line).await;
        };
        if let Ok(tunnel) = self.witness.open_tunnel("TCP", authority, Vec::new()) {
            self.enter(tunnel, stream).await;
        }
    }

    async fn enter(&self, tunnel: Tunnel, stream: Box<dyn Stream>) {
        if let Some(stream) = self.witness.enter(&tunnel, stream, &self.line).await {
            self.speak_http(stream, Some(&tunnel)).await;
        }
    }
}

fn challenge(proxied: bool) -> Response {
    let (status, name) = if proxied { (407, header::PROXY_AUTHENTICATE) } else { (401, header::WWW_AUTHENTICATE) };
    let mut response = refuse(Refusal::new(status, "this witness belongs to another sandbox"));
    response.headers_mut().insert(name, HeaderValue::from_static("Basic realm=\"gauntlet\""));
    response
}
