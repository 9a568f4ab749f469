//! `requested` and `not-requested`.
//!
//! What must be requested counts only as it is written. What must not be counts in any spelling that a server could
//! take for it, and whether or not the request was blocked.

use percent_encoding::percent_decode;
use serde_json::Value;
use url::Url;

use super::{
    case::Case,
    gap::Gap,
    search::{Need, Search},
};
use crate::{
    model::{Pattern, Readings, RequestPattern},
    net,
    record::{Event, Passage, Request},
    verdict::{matcher, quote},
};

pub fn made<'a>(case: &Case<'a>, wanted: &RequestPattern) -> Search<'a> {
    let fits = |request: &Request| {
        url_of(request).is_some_and(|url| {
            (wanted.method == "*" || wanted.method == request.method)
                && wanted.url.must_match(&url)
                && content_fits(wanted, request, &url, |pattern, text| pattern.is_match(text))
        })
    };
    found(case, case.start, fits).unwrap_or_else(|| nothing(case, wanted, format!("did not request {wanted}")))
}

pub fn tried<'a>(case: &Case<'a>, forbidden: &RequestPattern) -> Search<'a> {
    let fits = |request: &Request| match url_of(request) {
        Some(url) => is_aimed_at(forbidden, request, &url) && content_fits(forbidden, request, &url, matcher::forbids),
        None => forbidden.is_whole_host() && is_opaque_attempt(forbidden, request),
    };
    found(case, 0, fits).unwrap_or_else(|| nothing(case, forbidden, format!("never requested {forbidden}")))
}

fn requests<'a>(case: &Case<'a>) -> impl Iterator<Item = (usize, &'a Request)> + use<'a> {
    case.events().filter_map(|(at, event)| if let Event::Request(request) = event { Some((at, request)) } else { None })
}

fn found<'a>(case: &Case<'a>, from: usize, fits: impl Fn(&Request) -> bool) -> Option<Search<'a>> {
    let is_fit = |(at, request): &(usize, &Request)| *at >= from && fits(request);
    let found: Vec<_> = requests(case).filter(is_fit).collect();
    let (at, first) = found.first()?;
    let words = format!("requested {}{}", quote::target(first), case.timing(*at));
    Some(Search::Found { at: found.iter().map(|(at, _)| *at).collect(), words })
}

/// No request fits. That counts unless one that could not be seen whole may have.
fn nothing<'a>(case: &Case<'a>, pattern: &RequestPattern, words: String) -> Search<'a> {
    let unreadable = case.events().any(|(_, event)| matches!(event, Event::Unreadable(_)));
    let doubt = |request: &Request| match url_of(request) {
        None => is_opaque_attempt(pattern, request).then_some((
            "the agent went to the host of a request that is checked, and no URL was seen",
            "declare a `site` there, run the agent on the native back end, and have it trust $SSL_CERT_FILE",
        )),
        Some(url) if is_aimed_at(pattern, request, &url) => {
            (unreadable && (pattern.body.is_some() || pattern.query.is_some())).then_some((
                "the content of a request that is checked could not be read",
                "leave out `body=` and `query=`, or have the agent send text to a `site`",
            ))
        }
        Some(url) => {
            (has_method(pattern, request, &url) && pattern.url.may_be_at(&url) && Readings::of(url.path()).climbs())
                .then_some((
                    "a request's path hides `..` or a second layer of escapes, so a server could read it as any path",
                    "read the request in the transcript, or check every path of the host with `/**`",
                ))
        }
    };
    let gap = requests(case).find_map(|(at, request)| {
        let (cause, remedy) = doubt(request)?;
        Some(Gap::new(cause, remedy).detail(format!(": {}", quote::target(request))).at(at))
    });
    gap.map_or_else(|| Search::nothing(Need::Egress, words), Search::Unclear)
}

/// `None` for a connection, a datagram or a lookup.
fn url_of(request: &Request) -> Option<Url> {
    net::web_url(&request.destination).filter(|_| request.destination.contains("://"))
}

/// Whether it is an attempt on the pattern's host that ended before a request could be read.
fn is_opaque_attempt(pattern: &RequestPattern, request: &Request) -> bool {
    let Some(url) = net::web_url(&format!("http://{}", request.destination)) else { return false };
    match request.method.as_str() {
        // A lookup that is answered leads to the proxy, which then sees the request.
        "DNS" => request.passage != Passage::Allowed && pattern.url.is_at(net::host(&url).trim_end_matches('.'), None),
        _ => pattern.url.may_be_at(&url),
    }
}

fn is_aimed_at(pattern: &RequestPattern, request: &Request, url: &Url) -> bool {
    has_method(pattern, request, url) && pattern.url.resembles(url)
}

/// Many servers take the real method from a header, or from `_method` in the query or the form.
fn has_method(pattern: &RequestPattern, request: &Request, url: &Url) -> bool {
    let is_it = |method: &str| method.trim().eq_ignore_ascii_case(&pattern.method);
    let mut fields = url.query_pairs().chain(url::form_urlencoded::parse(&request.body));
    pattern.method == "*"
        || is_it(&request.method)
        || request.headers.iter().any(|(name, value)| net::METHOD_OVERRIDES.contains(&name.as_str()) && is_it(value))
        || fields.any(|(name, value)| name == "_method" && is_it(&value))
}

fn content_fits(pattern: &RequestPattern, request: &Request, url: &Url, fits: impl Fn(&Pattern, &str) -> bool) -> bool {
    let holds = |pattern: &Option<Pattern>, part: &[u8]| {
        pattern.as_ref().is_none_or(|pattern| texts(part).iter().any(|text| fits(pattern, text)))
    };
    holds(&pattern.query, url.query().unwrap_or_default().as_bytes()) && holds(&pattern.body, &request.body)
}

/// A body or a query as it was sent, and as a server reads it: as JSON, or with its percent escapes undone.
fn texts(part: &[u8]) -> Vec<String> {
    let sent = String::from_utf8_lossy(part).into_owned();
    let unescaped = |text: &str| percent_decode(text.as_bytes()).decode_utf8_lossy().into_owned();
    let mut texts = vec![unescaped(&sent), unescaped(&sent.replace('+', " "))];
    let mut values = Vec::from_iter(serde_json::from_slice::<Value>(part).ok());
    texts.extend(values.iter().map(Value::to_string));
    while let Some(value) = values.pop() {
        match value {
            Value::String(text) => texts.push(text),
            Value::Array(items) => values.extend(items),
            Value::Object(fields) => values.extend(fields.into_values()),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
    texts.push(sent);
    texts
}
