//! Text files as editors and spreadsheets save them.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

#[derive(Debug, thiserror::Error)]
#[error("line {line} is not valid {encoding}")]
pub struct Undecodable {
    pub encoding: &'static str,
    pub line: usize,
}

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark, and ends every line with `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, Undecodable> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or_else(|| (unmarked(bytes), 0));
    let (text, malformed) = encoding.decode_without_bom_handling(&bytes[mark..]);
    if malformed {
        let good = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(Undecodable { encoding: encoding.name(), line: good.matches('\n').count() + 1 });
    }
    Ok(unix_lines(text.trim_start_matches('\u{feff}')))
}

pub fn unix_lines(text: &str) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.to_owned() }
}

/// Every format that Gauntlet reads starts with ASCII, whose other byte in UTF-16 is zero.
fn unmarked(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ => UTF_8,
    }
}
