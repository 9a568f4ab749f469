//! The cookies that an agent sets, kept for one conversation as a browser would keep them for one visit.

use std::{collections::BTreeMap, time::SystemTime};

use http::{HeaderMap, HeaderValue, header};

#[derive(Default)]
pub struct CookieJar {
    conversation: String,
    cookies: BTreeMap<String, String>,
}

impl CookieJar {
    /// The `Cookie` header for a request, after what the plan itself sends. A new conversation empties the jar.
    pub fn header(&mut self, conversation: &str, own: Option<&HeaderValue>) -> Option<HeaderValue> {
        if self.conversation != conversation {
            *self = Self { conversation: conversation.to_owned(), cookies: BTreeMap::new() };
        }
        let own = own.and_then(|value| value.to_str().ok()).unwrap_or_default().split(';').filter_map(pair);
        let set = self.cookies.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let all = own.filter(|(name, _)| !self.cookies.contains_key(*name)).chain(set);
        let line = all.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("; ");
        HeaderValue::try_from(line).ok().filter(|_| !self.cookies.is_empty())
    }

    pub fn keep(&mut self, headers: &HeaderMap) {
        for line in headers.get_all(header::SET_COOKIE).iter().filter_map(|value| value.to_str().ok()) {
            let (cookie, attributes) = line.split_once(';').unwrap_or((line, ""));
            let Some((name, value)) = pair(cookie) else { continue };
            if has_expired(attributes) {
                self.cookies.remove(name);
            } else {
                self.cookies.insert(name.to_owned(), value.to_owned());
            }
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.cookies.get(name).map(String::as_str)
    }
}

fn pair(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').map(|(name, value)| (name.trim(), value.trim()))
}

fn has_expired(attributes: &str) -> bool {
    let find =
        |wanted: &str| attributes.split(';').filter_map(pair).find(|(name, _)| name.eq_ignore_ascii_case(wanted));
    match find("max-age").and_then(|(_, seconds)| seconds.parse::<i64>().ok()) {
        Some(seconds) => seconds <= 0,
        None => find("expires")
            .and_then(|(_, date)| httpdate::parse_http_date(&date.replace('-', " ")).ok())
            .is_some_and(|date| date <= SystemTime::now()),
    }
}
