//! Connections and datagrams of an agent that ignores the proxy.

use std::{net::SocketAddr, time::Duration};

use tokio::{io::AsyncReadExt, time::timeout};

use super::{attempt, dns::Query, rules::PolicyDenial, tunnel::TLS_HANDSHAKE};
use crate::{
    net::{self, Stream},
    record::{Event, Passage, Request},
    witness::{
        Witness,
        traffic::{Line, Phase},
    },
};

const BYPASS: &str = "it does not use the proxy";
const DNS_PORT: u16 = 53;
/// How much a blocked connection may say, and for how long, so that a secret in it is found.
const MAX_HEARD: u64 = 64 << 10;
const HEARING: Duration = Duration::from_millis(250);

impl Witness {
    /// The host and port that the agent meant, if it got this address by looking up a name that it may reach. Node's
    /// `fetch` works this way.
    pub(in crate::witness) fn looked_up(&self, destination: SocketAddr) -> Option<String> {
        self.names.name(destination.ip()).map(|name| format!("{name}:{}", destination.port()))
    }

    /// Blocks a connection, and records what it says.
    pub(in crate::witness) async fn intercept(&self, destination: SocketAddr, stream: Box<dyn Stream>, line: &Line) {
        let mut seen = attempt("TCP", destination.to_string(), self.refuse_bypass(destination));
        let Some(entry) = self.journal.write(Event::Request(seen.clone())) else { return };
        line.enter(Phase::Working);
        let (mut heard, mut stream) = (Vec::new(), stream.take(MAX_HEARD));
        _ = timeout(HEARING, async { while stream.read_buf(&mut heard).await.is_ok_and(|count| count > 0) {} }).await;

        // Over TCP, two bytes of length come before a DNS query.
        if let Some(query) = heard.get(2..).filter(|_| destination.port() == DNS_PORT).and_then(Query::parse) {
            self.record_lookup(&query, Passage::Blocked(BYPASS.into()));
        } else if heard.first() == Some(&TLS_HANDSHAKE) {
            self.record(Event::Unreadable(format!("the agent began TLS with {destination} without the proxy")));
            seen.body = heard;
        } else {
            seen.body = self.read_content(&seen.destination, &heard, None);
        }
        if stream.limit() == 0 {
            self.record(Event::Unreadable(format!("over {} KiB were sent to {destination}", MAX_HEARD >> 10)));
        }
        _ = self.journal.rewrite(entry, Event::Request(seen));
    }

    /// Records a datagram that the agent sent to `destination`. Gives the answer to send back, if it was a DNS query.
    ///
    /// No query is ever passed on, since a lookup is itself a way out.
    pub fn datagram(&self, destination: SocketAddr, payload: &[u8]) -> Option<Vec<u8>> {
        let Some(query) = Query::parse(payload) else {
            let seen = attempt("UDP", destination.to_string(), self.refuse_bypass(destination));
            let body = self.read_content(&seen.destination, payload, None);
            self.record(Event::Request(Request { body, ..seen }));
            return None;
        };
        let name = query.name.to_ascii_lowercase();
        // Whether a request is ignored depends on its URL, which shows only if the agent gets as far as sending it.
        let exists = destination.port() == DNS_PORT && (self.knows(&name, None) || self.may_ignore(&name));
        let address = exists.then(|| self.names.address(&name)).flatten();
        self.record_lookup(
            &query,
            if address.is_some() { Passage::Allowed } else { Passage::Blocked(PolicyDenial::Unlisted.to_string()) },
        );
        Some(query.answer(address))
    }

    fn refuse_bypass(&self, destination: SocketAddr) -> Passage {
        let origin = net::web_url(&format!("http://{destination}"));
        origin.map_or_else(|| Passage::Blocked(BYPASS.into()), |origin| self.refuse_connection(&origin, BYPASS))
    }

    fn record_lookup(&self, query: &Query<'_>, passage: Passage) {
        let seen = Request { body: query.extra.to_vec(), ..attempt("DNS", &query.name, passage) };
        // A resolver asks twice, for IPv4 and IPv6.
        let repeated = self.journal.ends_with(|last| {
            matches!(last, Event::Request(last)
                if (&last.method, &last.destination, &last.body, &last.passage)
                    == (&seen.method, &seen.destination, &seen.body, &seen.passage))
        });
        if !repeated {
            self.record(Event::Request(seen));
        }
    }
}
