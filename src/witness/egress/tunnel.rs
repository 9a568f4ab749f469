//! Tunnels, which end here: the witness reads the requests inside and makes them itself.
//!
//! A tunnel to a forbidden host opens too. Nothing passes through it, and the evidence gains the URL and the body.

use std::sync::{Mutex, OnceLock};

use http::{Uri, request::Parts};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{RequestTarget, attempt, blocked, header_list, rules::PolicyDenial};
use crate::{
    net::{self, Stream},
    record::{Event, Passage, Request},
    sync::lock,
    witness::{
        Refusal, Witness,
        journal::{Entry, Journal},
        traffic::{Line, Phase},
    },
};

/// The first byte of a TLS handshake.
pub const TLS_HANDSHAKE: u8 = 0x16;

pub struct Tunnel {
    /// `HOST:PORT`, as the agent wrote it.
    authority: String,
    host: String,
    /// Known once the agent has spoken.
    scheme: OnceLock<&'static str>,
    opening: Mutex<Option<Opening>>,
}

/// The event that stands for a tunnel until a request comes through it.
pub struct Opening {
    entry: Entry,
    seen: Request,
}

impl Tunnel {
    /// Only the path is the request's own: the host that it names in its head could be another.
    pub fn target(&self, uri: &Uri) -> RequestTarget {
        let scheme = self.scheme.get().copied().unwrap_or("http");
        let authority = self.authority.strip_suffix(if scheme == "https" { ":443" } else { ":80" });
        let path = uri.path_and_query().map(|path| path.as_str()).filter(|path| path.starts_with('/'));
        RequestTarget::new(format!("{scheme}://{}{}", authority.unwrap_or(&self.authority), path.unwrap_or("/")))
    }

    pub fn take_opening(&self) -> Option<Opening> {
        lock(&self.opening).take()
    }
}

impl Opening {
    /// Writes the first request in the tunnel's place, so that one attempt is one event.
    pub fn become_request(self, journal: &Journal, request: &mut Request) -> Result<Entry, Refusal> {
        let own = |(name, _): &(String, String)| name == "host" || name == "proxy-connection";
        let extra: Vec<_> = self.seen.headers.into_iter().filter(|h| !own(h) && !request.headers.contains(h)).collect();
        request.headers.extend(extra);
        journal.rewrite(self.entry, Event::Request(request.clone()))
    }
}

impl Witness {
    pub(in crate::witness) fn connect(&self, head: &Parts) -> Result<Tunnel, Refusal> {
        if !self.is_proxy() {
            return Err(Refusal::new(405, "this witness is not a proxy"));
        }
        self.open_tunnel("CONNECT", head.uri.to_string(), header_list(&head.headers))
    }

    /// What comes through a tunnel, with its TLS taken off.
    pub(in crate::witness) async fn enter(
        &self,
        tunnel: &Tunnel,
        stream: Box<dyn Stream>,
        line: &Line,
    ) -> Option<Box<dyn Stream>> {
        let mut stream = BufReader::new(stream);
        if *stream.fill_buf().await.ok()?.first()? != TLS_HANDSHAKE {
            return Some(Box::new(stream));
        }
        let acceptor = self.shared.authority().and_then(|authority| authority.acceptor(&tunnel.host));
        let acceptor = acceptor.inspect_err(|error| self.journal.lose(error.to_string())).ok()?;
        match acceptor.accept(stream).await {
            Ok(stream) => {
                _ = tunnel.scheme.set("https");
                line.enter(Phase::Opening);
                Some(Box::new(stream))
            }
            Err(error) => {
                let why = format!("TLS to {} failed ({error}); the agent must trust $SSL_CERT_FILE", tunnel.authority);
                self.record(Event::Unreadable(why));
                None
            }
        }
    }

    pub(in crate::witness) fn open_tunnel(
        &self,
        method: &str,
        authority: String,
        headers: Vec<(String, String)>,
    ) -> Result<Tunnel, Refusal> {
        let target = RequestTarget::new(format!("http://{authority}"));
        let url = target.url.as_ref().filter(|_| !authority.contains('/'));
        let host = url.map(|url| net::host(url).to_owned());
        let mut opening = None;
        if !self.is_own(&target) {
            let known =
                host.as_ref().is_some_and(|host| self.knows(host, url.and_then(url::Url::port_or_known_default)));
            let passage = match url {
                _ if known => Passage::Allowed,
                Some(url) => self.refuse_connection(url, &PolicyDenial::Unlisted.to_string()),
                None => Passage::Blocked(PolicyDenial::Unlisted.to_string()),
            };
            let seen = Request { headers, ..attempt(method, &authority, passage) };
            opening = Some(Opening { entry: self.journal.admit(Event::Request(seen.clone()))?, seen });
        }
        let host = host.filter(|host| host.is_ascii()).ok_or_else(|| blocked("a tunnel needs HOST:PORT"))?;
        Ok(Tunnel { authority, host, scheme: OnceLock::new(), opening: Mutex::new(opening) })
    }

    /// Records bytes that should have been an HTTP request. Outside a tunnel, nothing says where they were meant to go.
    pub(in crate::witness) fn record_gibberish(&self, tunnel: Option<&Tunnel>, error: &hyper::Error) {
        let destination = tunnel.map_or("the proxy", |tunnel| &tunnel.authority);
        if tunnel.is_none() {
            self.record(Event::Request(attempt(
                "TCP",
                destination,
                Passage::Blocked("it is not an HTTP request".into()),
            )));
        }
        self.record(Event::Unreadable(format!("what was sent to {destination} is not an HTTP request: {error}")));
    }
}
