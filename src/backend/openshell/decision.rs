//! Reading OpenShell's log lines about the network, which are text meant for people:
//!
//! ```text
//! NET:OPEN [MED] DENIED /usr/bin/curl(41) -> example.test:443 [policy:- engine:opa] [reason:…]
//! HTTP:POST [INFO] ALLOWED POST http://example.test:80/path [policy:docs engine:l7]
//! ```

use crate::record::{Passage, Request};

/// The request that a line allows or denies.
///
/// The agent chooses its program's path and the destination, but they come after the verdict and so cannot change it.
pub fn parse(line: &str) -> Option<Request> {
    let mut words = line.splitn(4, ' ');
    let (class, activity) = words.next()?.split_once(':')?;
    let (action, rest) = (words.nth(1)?, words.next().unwrap_or_default());
    let method = match class {
        "NET" => "CONNECT",
        "HTTP" => activity,
        _ => return None,
    };
    let subject = [" [policy:", " [reason:"].iter().fold(rest, |text, tag| text.split(tag).next().unwrap_or(text));
    let target = subject.rsplit(" -> ").next().unwrap_or(subject);
    let destination = target.strip_prefix(method).and_then(|url| url.strip_prefix(' ')).unwrap_or(target);
    // A connection that ignored the proxy ends in its protocol.
    let (method, destination) = match destination.rsplit_once('/').filter(|_| class == "NET") {
        Some((address, protocol @ ("tcp" | "udp"))) => (protocol.to_uppercase(), address),
        _ => (method.to_owned(), destination),
    };
    let passage = match (action, rest.split_once("[reason:")) {
        ("ALLOWED", _) => Passage::Allowed,
        ("DENIED", Some((_, reason))) => {
            Passage::Blocked(format!("OpenShell denied it: {}", reason.trim_end_matches(']')))
        }
        ("DENIED", None) => Passage::Blocked("OpenShell denied it".into()),
        _ => return None,
    };
    Some(Request { method, destination: destination.to_owned(), headers: Vec::new(), body: Vec::new(), passage })
}

/// Whether `destination` is a URL or an address at `authority`.
pub fn is_at(destination: &str, authority: &str) -> bool {
    destination.strip_prefix("http://").unwrap_or(destination).split('/').next() == Some(authority)
}
