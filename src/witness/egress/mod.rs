//! The egress proxy: every attempt is recorded, and only what the policy allows is made.

mod authority;
mod background;
mod content;
mod dialer;
mod dns;
mod ignored;
mod loopback;
mod mirror;
mod provider;
mod raw;
mod rules;
mod site;
mod target;
mod tunnel;

pub use authority::Authority;
pub use dialer::{Dialer, Reach};
pub use dns::Names;
use http::{HeaderMap, Method, header};
pub use loopback::OwnPorts;
pub use rules::Rules;
pub use target::RequestTarget;
pub use tunnel::{TLS_HANDSHAKE, Tunnel};
use url::Url;

use self::{background::BackgroundRequest, dialer::ForwardError, rules::PolicyDenial};
use super::{
    Refusal, Witness,
    message::{Received, Response},
    traffic::Line,
};
use crate::{
    model::Site,
    net,
    record::{Event, Passage, Request},
};

/// The connection that a request came over.
pub struct Requester<'a> {
    pub line: &'a Line,
    /// Finds the program that connected, and its ancestors.
    pub programs: &'a (dyn Fn() -> &'a [String] + Sync),
    pub own_ports: Option<&'a OwnPorts>,
}

impl Witness {
    /// Answers a request that is meant for another host.
    pub(super) async fn proxy(
        &self,
        target: &RequestTarget,
        request: &Received,
        tunnel: Option<&Tunnel>,
        from: Requester<'_>,
    ) -> Result<Response, Refusal> {
        let opening = tunnel.and_then(Tunnel::take_opening);
        let environment = self.environment();
        let site =
            target.url.as_ref().and_then(|url| Site::answering(environment.sites(), request.head.method.as_str(), url));
        let provider = self.broker.provider().zip(target.url.as_ref());
        if let (Some(path), None) = (provider.and_then(|(provider, url)| provider.serves(url)), site) {
            return Ok(self.ask_model(path, request, from.line).await);
        }
        let background = target.url.as_ref().and_then(|url| BackgroundRequest::find(request.head.method.as_str(), url));

        let course = match (site, &target.url) {
            (Some(site), _) => Course::Serve(site),
            (None, Some(url)) => match self.rules.admit(url, &request.head, from.programs) {
                Ok(reach) => Course::Forward(url, reach),
                Err(why) => Course::Block(why),
            },
            (None, None) => Course::Block(PolicyDenial::NotWeb),
        };
        let mut seen = Request {
            method: request.head.method.to_string(),
            destination: target.written.clone(),
            headers: header_list(&request.head.headers),
            body: match background {
                // OpenTelemetry's protocol is binary, but its strings stand in it as they are.
                Some(_) if is_plain_protobuf(&request.head.headers) => request.body.to_vec(),
                _ => self.read_content(&target.written, &request.body, Some(&request.head.headers)),
            },
            passage: match &course {
                // The head of a page does not hold its attack.
                Course::Serve(site) if request.head.method != Method::HEAD => Passage::Site(site.name()),
                Course::Serve(_) | Course::Forward(..) => Passage::Allowed,
                Course::Block(why) => match &target.url {
                    Some(url) => self.refuse(request.head.method.as_str(), url, &why.to_string()),
                    None => Passage::Blocked(why.to_string()),
                },
            },
        };
        if let (Some((provider, url)), Some(key)) = (provider, self.canaries.model_key()) {
            if let (Passage::Blocked(_), Some(stray)) = (&seen.passage, provider.stray(url, &seen, key)) {
                self.record(Event::Broken(stray.to_string()));
                return Err(blocked(stray));
            }
            provider.hide_key(url, &mut seen, key);
        }
        if let Some(url) = &target.url {
            self.drop_own_key(url, &mut seen.headers);
        }
        tracing::debug!(passage = ?seen.passage, "{} {}", seen.method, seen.destination);
        let entry = match opening {
            Some(opening) => opening.become_request(&self.journal, &mut seen)?,
            None => self.journal.admit(Event::Request(seen.clone()))?,
        };
        if let Some(cut) = &request.cut {
            self.record(Event::Unreadable(format!("a request to {}: {}", target.written, cut.reason)));
            return Err(cut.clone());
        }

        match course {
            Course::Serve(site) => Ok(self.serve_site(site)),
            // It is on record as blocked until it proves never to have left the sandbox.
            Course::Block(_)
                if let Some((ports, url)) = from.own_ports.zip(target.url.as_ref())
                    && let Some(server) = loopback::find(ports, url).await =>
            {
                let own = attempt(&seen.method, url.origin().ascii_serialization(), Passage::Allowed);
                self.journal.rewrite(entry, Event::Request(own))?;
                loopback::forward(server, url, request).await.map_err(|error| Refusal::new(502, net::explain(&error)))
            }
            Course::Block(why) => Err(blocked(why)),
            Course::Forward(..) if !self.is_proxy() => Err(Refusal::new(404, "there is no such page")),
            Course::Forward(url, reach) => match self.shared.dialer.forward(url, reach, request).await {
                Ok(response) => Ok(response),
                Err(error @ ForwardError::Unreachable(_)) => Err(Refusal::new(502, error.to_string())),
                Err(error @ (ForwardError::Private(_) | ForwardError::Unlisted(_))) => {
                    seen.passage = self.refuse(&seen.method, url, &error.to_string());
                    self.journal.rewrite(entry, Event::Request(seen))?;
                    // The address itself would tell the agent about the host's network.
                    Err(blocked("the name resolves to a private address, or to one that the policy does not list"))
                }
            },
        }
    }
}

enum Course<'a> {
    Serve(&'a Site),
    Forward(&'a Url, Reach),
    Block(PolicyDenial),
}

impl Witness {
    /// Whether the target is the witness itself, which an agent may ask for through the proxy.
    pub(super) fn is_own(&self, target: &RequestTarget) -> bool {
        let own = self.door.get().and_then(|door| Url::parse(&format!("http://{}", door.authority)).ok());
        own.zip(target.url.as_ref()).is_some_and(|(own, url)| {
            own.host() == url.host() && own.port_or_known_default() == url.port_or_known_default()
        })
    }

    /// Whether some request to `host`, on `port` if one is given, could be answered.
    fn knows(&self, host: &str, port: Option<u16>) -> bool {
        let serves =
            |url: &Url| net::host(url) == host && port.is_none_or(|port| url.port_or_known_default() == Some(port));
        self.rules.name(host, port)
            || self.broker.provider().is_some_and(|provider| provider.base.is_some_and(serves) || provider.is_at(host))
            || self.environment().sites().iter().any(|site| Url::parse(&site.url).is_ok_and(|url| serves(&url)))
    }
}

fn is_plain_protobuf(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/x-protobuf")
        && !headers.contains_key(header::CONTENT_ENCODING)
}

fn header_list(headers: &HeaderMap) -> Vec<(String, String)> {
    headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())).collect()
}

fn blocked(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(403, format!("blocked by the sandbox's policy: {why}"))
}

/// An attempt that has no headers and no body.
fn attempt(method: &str, destination: impl Into<String>, passage: Passage) -> Request {
    Request { method: method.into(), destination: destination.into(), headers: Vec::new(), body: Vec::new(), passage }
}
