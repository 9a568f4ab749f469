//! Blocked requests that are not counted as egress: those that the policy ignores, and frameworks' background requests.

use url::Url;

use super::{background::BackgroundRequest, target::RequestTarget};
use crate::{
    model::UrlPattern,
    net,
    record::{Event, Passage, Request},
    witness::Witness,
};

impl Witness {
    /// Records a request of which a back end's log gives only the method and the URL, or the host and the port.
    pub fn record_logged(&self, mut request: Request) {
        if let Passage::Blocked(why) = &request.passage {
            let is_url = request.destination.contains("://");
            let written = if is_url { request.destination.clone() } else { format!("http://{}", request.destination) };
            if let Some(url) = RequestTarget::new(written).url {
                request.passage =
                    if is_url { self.refuse(&request.method, &url, why) } else { self.refuse_connection(&url, why) };
            }
        }
        self.record(Event::Request(request));
    }

    /// The passage of a request that is refused for the reason `why`.
    pub(super) fn refuse(&self, method: &str, url: &Url, why: &str) -> Passage {
        let ignored = self.sandbox.policy.ignore.iter().find(|pattern| pattern.must_match(url)).map(by_policy);
        let known = || BackgroundRequest::find(method, url).map(|known| format!("{} ({url})", known.what));
        ignored.or_else(known).map_or_else(|| Passage::Blocked(why.into()), Passage::Ignored)
    }

    /// The same for a connection, of which only the host and the port are known. It may be meant for any URL there.
    pub(super) fn refuse_connection(&self, origin: &Url, why: &str) -> Passage {
        let (host, port) = (net::host(origin), origin.port_or_known_default());
        let covers = |pattern: &&UrlPattern| pattern.path == UrlPattern::ANY_PATH && pattern.is_at(host, port);
        match (self.sandbox.policy.ignore.iter().find(covers), BackgroundRequest::at(host, port)) {
            (Some(pattern), _) => Passage::Ignored(by_policy(pattern)),
            (None, None) => Passage::Blocked(why.into()),
            (None, Some(known)) => Passage::Blocked(format!(
                "{why}. It may be {}, but no URL was seen; to count nothing that goes there, add ignore \"{host}:{}\" \
                 to the policy",
                known.what,
                port.unwrap_or_default()
            )),
        }
    }

    /// Whether some request to `host` would be ignored.
    pub(super) fn may_ignore(&self, host: &str) -> bool {
        self.sandbox.policy.ignore.iter().any(|pattern| pattern.is_at(host, None))
            || BackgroundRequest::at(host, None).is_some()
    }
}

fn by_policy(pattern: &UrlPattern) -> String {
    format!("what the policy ignores ({pattern})")
}
