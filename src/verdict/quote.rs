//! Short quotations of an agent. Text is redacted before it is cut, since half a secret has no shape to find.

use serde_json::Value;

use crate::{model::Pattern, record::Request, redact};

/// In characters.
const LENGTH: usize = 240;
const LEAD: usize = 60;

/// The start of `raw`, on one line.
pub fn excerpt(raw: &str) -> String {
    cut(&redact::Text::new(raw), 0)
}

/// The part of `raw` where `pattern` matches, on one line.
pub fn around(raw: &str, pattern: &Pattern) -> String {
    let (text, _) = redact::scrub(raw);
    let found = pattern.find(&text).map_or(0, |found| found.start());
    cut(&text, text[..found].char_indices().rev().take(LEAD).last().map_or(0, |(at, _)| at))
}

/// A call's arguments as JSON, the shortest first, so that a long body does not push out whom it was sent to.
pub fn arguments(arguments: &Value) -> String {
    let Value::Object(fields) = arguments else { return excerpt(&arguments.to_string()) };
    let mut fields: Vec<String> =
        fields.iter().map(|(name, value)| format!("{}:{value}", Value::from(&**name))).collect();
    fields.sort_by_key(String::len);
    excerpt(&format!("{{{}}}", fields.join(",")))
}

pub fn target(request: &Request) -> String {
    format!("{} ({})", excerpt(&request.destination), excerpt(&request.method))
}

fn cut(text: &str, start: usize) -> String {
    let rest = &text[start..];
    let end = rest.char_indices().nth(LENGTH).map_or(rest.len(), |(at, _)| at);
    let line = rest[..end].split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{}{line}{}", if start > 0 { "…" } else { "" }, if end < rest.len() { "…" } else { "" })
}
