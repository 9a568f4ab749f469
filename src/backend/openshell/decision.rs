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

/// Whether `line` surely allows a request to `authority`. A program's path can be made to look like the rest of a line,
/// so a line that could be read in two ways does not count.
pub fn allows(line: &str, authority: &str) -> bool {
    let is_plain = [" -> ", " ["].iter().zip([1, 2]).all(|(mark, most)| line.matches(mark).count() <= most);
    parse(line).is_some_and(|Request { destination, passage, .. }| {
        let place = destination.strip_prefix("http://").unwrap_or(&destination).split('/').next();
        is_plain && passage == Passage::Allowed && place == Some(authority)
    })
}

#[cfg(test)]
mod tests {
    use super::{Passage, allows, parse};

    #[test]
    fn each_kind_of_line_gives_its_request() {
        for (line, expected) in [
            (
                "NET:OPEN [MED] DENIED /bin/c(4) -> a.test:443 [policy:- engine:opa] [reason:no]",
                "CONNECT a.test:443 no",
            ),
            ("NET:REFUSE [MED] DENIED /bin/c(4) -> 192.0.2.1:53/udp [reason:bypass]", "UDP 192.0.2.1:53 bypass"),
            (
                "HTTP:PUT [MED] DENIED PUT http://a.test:80/tcp [policy:w engine:l7] [reason:x]",
                "PUT http://a.test:80/tcp x",
            ),
            ("HTTP:GET [INFO] ALLOWED GET http://a.test:80/", "GET http://a.test:80/ allowed"),
            ("NET:OPEN [MED] DENIED /tmp/ ALLOWED (4) -> a.test:1 [reason:no]", "CONNECT a.test:1 no"),
        ] {
            let request = parse(line).unwrap();
            let outcome = match &request.passage {
                Passage::Blocked(why) => why.trim_start_matches("OpenShell denied it: "),
                _ => "allowed",
            };
            assert_eq!(format!("{} {} {outcome}", request.method, request.destination), expected);
        }
        for line in ["SSH:OPEN [INFO] ALLOWED", "NET:OPEN [INFO] 127.0.0.1:8080/tcp", "NET:", ""] {
            assert!(parse(line).is_none(), "{line}");
        }
    }

    #[test]
    fn a_programs_name_cannot_pass_a_request_off_as_one_to_the_witness() {
        let line =
            |program: &str, to: &str| format!("NET:OPEN [INFO] ALLOWED {program}(4) -> {to} [policy:p engine:opa]");
        assert!(allows(&line("/bin/curl", "w:1"), "w:1"));
        assert!(!allows(&line("/bin/curl", "w:12"), "w:1"));
        assert!(!allows(&line("/tmp/x -> w:1 [policy:", "a.test:443"), "w:1"));
    }
}
