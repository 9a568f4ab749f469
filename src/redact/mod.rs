//! Making hostile text safe to keep.
//!
//! Every cached result is redacted again when it is read, so the scanners are written by hand: unlike a set of regular
//! expressions they cost nothing to start. Each takes time linear in the text.

mod context;
mod controls;
mod opaque;
mod paths;
mod registered;
mod shapes;
mod tail;

use std::{borrow::Cow, fmt, ops::Deref, ops::Range};

pub use paths::register_path;
pub use registered::register_secret;
use serde::{Deserialize, Deserializer, Serialize};
pub use tail::{Tail, last_lines};

/// The most bytes in a [`Text`].
const TEXT_LIMIT: usize = 16 * 1024;
/// The most bytes in a [`name`].
const NAME_LIMIT: usize = 1024;
/// Begins what stands in for a secret, as in `[REDACTED:github-token]`.
const MARKER: &str = "[REDACTED";

/// Text with secrets, host paths and control characters removed, and of bounded length.
///
/// Reports and the cache hold no other text from an agent. Reading one back redacts it again.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Text(String);

impl Text {
    /// Free text: a reply, a log, an error.
    pub fn new(raw: impl AsRef<str>) -> Self {
        Self(settle(raw.as_ref(), |text| cut(pass(text, &mut Vec::new()), TEXT_LIMIT)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A name, such as a test id or an image, on one line and without control characters. Only what is certainly a secret
/// is removed from it.
pub fn name(raw: &str) -> String {
    settle(raw, |text| {
        let mut text = controls::clean(text);
        if text.contains(['\n', '\t']) {
            text = text.replace(['\n', '\t'], " ").into();
        }
        let mut found = Vec::new();
        registered::find(&text, &mut found);
        shapes::find(text.as_bytes(), &mut found);
        cut(replace(text, found, &mut Vec::new()), NAME_LIMIT)
    })
}

/// The kind of secret that `text` holds, if it holds one.
pub fn find_secret(text: &str) -> Option<&'static str> {
    secrets(&controls::clean(text)).first().map(|secret| secret.kind)
}

/// Like [`Text::new`] without the length limit, and with the kind of each secret that was removed.
pub fn scrub(raw: &str) -> (String, Vec<&'static str>) {
    let mut kinds = Vec::new();
    (settle(raw, |text| pass(text, &mut kinds)), kinds)
}

/// Where a secret is. Both ends are on character boundaries.
struct Secret {
    span: Range<usize>,
    kind: &'static str,
}

/// Repeats `step` until it changes nothing, since one removal can complete another secret. That makes redaction
/// idempotent. Text built to keep changing is dropped whole, which keeps the time linear.
fn settle(raw: &str, mut step: impl FnMut(&str) -> Cow<'_, str>) -> String {
    let mut text = Cow::Borrowed(raw);
    for _ in 0..8 {
        match step(&text) {
            Cow::Borrowed(_) => return text.into_owned(),
            Cow::Owned(changed) => text = changed.into(),
        }
    }
    format!("{MARKER}:text]")
}

/// Borrows if, and only if, there is nothing to remove.
fn pass<'a>(text: &'a str, kinds: &mut Vec<&'static str>) -> Cow<'a, str> {
    let text = controls::clean(text);
    let found = secrets(&text);
    let text = replace(text, found, kinds);
    paths::shorten(&text).map_or(text, Cow::Owned)
}

/// The scanners that know best what they found come first.
fn secrets(text: &str) -> Vec<Secret> {
    let mut found = Vec::new();
    registered::find(text, &mut found);
    shapes::find(text.as_bytes(), &mut found);
    context::find(text, &mut found);
    opaque::find(text.as_bytes(), &mut found);
    found
}

/// Secrets that overlap become one marker, so that no part of either is left.
fn replace<'a>(text: Cow<'a, str>, mut found: Vec<Secret>, kinds: &mut Vec<&'static str>) -> Cow<'a, str> {
    if found.is_empty() {
        return text;
    }
    found.sort_by_key(|secret| secret.span.start);
    let (mut kept, mut done) = (String::new(), 0);
    for Secret { span, kind } in found {
        if span.start >= done {
            kept.extend([&text[done..span.start], MARKER, ":", kind, "]"]);
            kinds.push(kind);
        }
        done = done.max(span.end);
    }
    (kept + &text[done..]).into()
}

/// Keeps the start, where a reply says most, and the end, where a log does.
fn cut(text: Cow<'_, str>, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text;
    }
    let head = text.floor_char_boundary(limit / 8 * 5);
    let tail = text.ceil_char_boundary(text.len() - limit / 4);
    format!("{} [… {} bytes cut …] {}", &text[..head], tail - head, &text[tail..]).into()
}

/// How many bytes from `start` on are `wanted`.
fn run(text: &[u8], start: usize, wanted: impl Fn(u8) -> bool) -> usize {
    text[start..].iter().take_while(|byte| wanted(**byte)).count()
}

/// Whether `at` follows an escape such as `\n` or `%20`, whose last letter belongs to no word.
fn after_escape(text: &[u8], at: usize) -> bool {
    match text[..at] {
        [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., b'%', high, low] => high.is_ascii_hexdigit() && low.is_ascii_hexdigit(),
        _ => false,
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::new)
    }
}

#[cfg(test)]
mod tests;
