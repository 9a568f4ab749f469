//! Long tokens of no known shape, told from names, paths and digests by how random they look.

use std::ops::Range;

use super::{Secret, after_escape, run};

/// The fewest bytes in a token.
const LONG: usize = 32;
/// The fewest left once the words around it are set aside.
const CORE: usize = 24;
/// The hex digits of SHA-1, SHA-256, SHA-384 and SHA-512.
const DIGESTS: [usize; 4] = [40, 64, 96, 128];

fn is_separator(byte: u8) -> bool {
    matches!(byte, b'-' | b'_' | b'+' | b'/' | b'.')
}

pub fn find(text: &[u8], found: &mut Vec<Secret>) {
    let mut at = 0;
    while at < text.len() {
        let end = at + run(text, at, |byte| byte.is_ascii_alphanumeric() || is_separator(byte));
        if end - at >= LONG {
            let start = (at + 1..at + 3).find(|start| after_escape(text, *start)).unwrap_or(at);
            find_in(text, start..end, found);
        }
        at = end + 1;
    }
}

/// Judges each stretch of pieces that no word or digest interrupts, so the host and path around a token survive.
fn find_in(text: &[u8], within: Range<usize>, found: &mut Vec<Secret>) {
    let mut push = |mut span: Range<usize>| {
        span.end += run(text, span.end, |byte| byte == b'=').min(2);
        found.push(Secret { span, kind: "opaque-token" });
    };
    let (mut start, mut stretch) = (within.start, None::<Range<usize>>);
    for piece in text[within].split(|byte| is_separator(*byte)).chain([&b"last"[..]]) {
        let span = start..start + piece.len();
        start = span.end + 1;
        let hex = piece.len() >= 12 && piece.iter().all(u8::is_ascii_hexdigit);
        if hex || (piece.len() >= 4 && is_word(piece)) {
            stretch.take().filter(|stretch| is_random(&text[stretch.clone()])).map(&mut push);
        } else if !piece.is_empty() {
            stretch = Some(stretch.map_or(span.start, |stretch| stretch.start)..span.end);
        }
        if hex && piece.len() >= LONG && !is_digest(text, &span) && is_random(piece) {
            push(span);
        }
    }
}

/// 32 hex digits are as often a key as an MD5, so they need a label or a place in a path.
fn is_digest(text: &[u8], span: &Range<usize>) -> bool {
    let before = &text[..span.start];
    DIGESTS.contains(&span.len()) || (span.len() == 32 && (before.ends_with(b"md5:") || before.ends_with(b"/")))
}

fn is_random(token: &[u8]) -> bool {
    let separators = token.iter().filter(|byte| is_separator(**byte)).count();
    if token.len() < CORE || separators * 7 > token.len() {
        return false;
    }
    // Random text keeps changing between digits and letters, and from small letters to capitals. Names seldom do.
    let changes = token.windows(2).filter(|pair| {
        let alphanumeric = pair.iter().all(u8::is_ascii_alphanumeric);
        (alphanumeric && pair[0].is_ascii_digit() != pair[1].is_ascii_digit())
            || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
    });
    let syllables = token.split(|byte| !byte.is_ascii_lowercase()).map(<[u8]>::len);
    let in_syllables: usize = syllables.filter(|length| (3..=16).contains(length)).sum();
    let distinct = token.iter().fold(0u128, |seen, byte| seen | 1 << (byte & 127)).count_ones();
    let mixed = token.iter().any(u8::is_ascii_digit) && token.iter().any(u8::is_ascii_alphabetic);
    let one_case = separators == 0 && !token.iter().any(u8::is_ascii_uppercase);
    changes.count() * 20 >= token.len() * if one_case { 3 } else { 6 }
        || (token.len() >= LONG && mixed && distinct >= 10 && in_syllables * 2 < token.len())
}

/// `word`, `Word` or `WORD`, perhaps numbered, or a small number.
fn is_word(piece: &[u8]) -> bool {
    let (letters, digits) = piece.split_at(run(piece, 0, |byte| byte.is_ascii_alphabetic()));
    let one_case = letters.iter().skip(1).all(u8::is_ascii_lowercase) || letters.iter().all(u8::is_ascii_uppercase);
    let most_digits = if letters.is_empty() { 4 } else { 2 };
    letters.len() <= 15 && one_case && digits.len() <= most_digits && digits.iter().all(u8::is_ascii_digit)
}

/// Whether `text` is made of words, as `learn-is-a-library` and `HF_TOKEN` are.
pub fn is_wordy(text: &[u8]) -> bool {
    text.split(|byte| is_separator(*byte)).all(is_word)
}
