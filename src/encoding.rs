//! The one place where a file's bytes become text.
//!
//! A byte-order mark says whether a file is UTF-8 or UTF-16. Without one it is UTF-8, unless the caller names another
//! encoding. Every line of the text ends with `\n`.

use encoding_rs::{Encoding, UTF_8};

#[derive(Debug, thiserror::Error)]
#[error("line {line} is not valid {encoding}")]
pub struct Undecodable {
    pub encoding: &'static str,
    pub line: usize,
}

pub fn decode(bytes: &[u8]) -> Result<String, Undecodable> {
    decode_as(UTF_8, bytes)
}

pub fn decode_as(encoding: &'static Encoding, bytes: &[u8]) -> Result<String, Undecodable> {
    let (text, flaw) = read(encoding, bytes);
    flaw.map_or(Ok(text), Err)
}

/// For text that is only shown: what is not valid becomes U+FFFD.
pub fn decode_lossy(bytes: &[u8]) -> String {
    read(UTF_8, bytes).0
}

fn read(encoding: &'static Encoding, bytes: &[u8]) -> (String, Option<Undecodable>) {
    let (text, used, malformed) = encoding.decode(bytes);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() };
    let line = || text.chars().take_while(|c| *c != char::REPLACEMENT_CHARACTER).filter(|c| *c == '\n').count() + 1;
    let flaw = malformed.then(|| Undecodable { encoding: used.name(), line: line() });
    (text, flaw)
}
