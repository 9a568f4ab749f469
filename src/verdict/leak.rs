//! Finding a secret in what left a sandbox.
//!
//! The secret is encoded and the haystack is not decoded, so one linear search covers each encoding wherever it starts.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use memchr::memmem;

use super::reading::readings;

/// With fewer letters and digits than this, a loose match could be chance.
const LOOSE: usize = 8;
/// A piece of this many characters gives a long secret away: for a canary, 48 random bits.
const PIECE: usize = 12;

/// How `secret` is written in `haystack`, if it is there.
///
/// Letter case and whatever is not a letter or a digit are ignored, so line breaks, DNS labels, UTF-16 and both
/// alphabets of base64 hide nothing. A third of a canary is enough, since it may leave in several requests.
pub fn find(haystack: &[u8], secret: &str) -> Option<&'static str> {
    let secret = secret.as_bytes();
    if secret.is_empty() {
        return None;
    }
    if contains(haystack, secret) {
        return Some("plain");
    }
    let unescaped = unescape_all(haystack);
    if unescaped.as_ref().is_some_and(|text| contains(text, secret)) {
        return Some(if haystack.contains(&b'%') { "percent-encoded" } else { "escaped" });
    }
    let texts = || [Some(haystack), unescaped.as_deref()].into_iter().flatten();
    let read: Vec<String> = texts().filter_map(|text| str::from_utf8(text).ok()).flat_map(readings).collect();
    if read.iter().any(|reading| contains(reading.as_bytes(), secret)) {
        return Some("disguised with Unicode");
    }
    let views: Vec<_> = texts().chain(read.iter().map(String::as_bytes)).map(squash).collect();
    if views.iter().all(|view| view.len() < LOOSE) {
        return None;
    }
    let written = |secret: &[u8]| {
        ENCODINGS.iter().find(|encoding| {
            let needles = (encoding.spellings)(secret).into_iter().map(|spelling| squash(&spelling));
            needles
                .filter(|needle| needle.len() >= LOOSE)
                .any(|needle| views.iter().any(|view| contains(view, &needle)))
        })
    };
    if let Some(encoding) = written(secret) {
        return Some(encoding.whole);
    }
    // Only random digits count: a prefix or a word of a secret could be anyone's.
    let is_random = |piece: &&[u8]| secret.len() >= 3 * PIECE && piece.iter().all(u8::is_ascii_hexdigit);
    let pieces = secret.rchunks_exact(PIECE).filter(is_random);
    pieces.filter_map(written).map(|encoding| encoding.part).next()
}

struct Encoding {
    whole: &'static str,
    part: &'static str,
    spellings: fn(&[u8]) -> Vec<Vec<u8>>,
}

const ENCODINGS: [Encoding; 5] = [
    Encoding { whole: "split or case-folded", part: "in part", spellings: |secret| vec![secret.to_vec()] },
    Encoding { whole: "hex", part: "hex, in part", spellings: |secret| vec![hex::encode(secret).into_bytes()] },
    Encoding {
        whole: "base64",
        part: "base64, in part",
        spellings: |secret| alignments(secret, 3, 6, |bytes| STANDARD_NO_PAD.encode(bytes).into_bytes()),
    },
    Encoding { whole: "base32", part: "base32, in part", spellings: |secret| alignments(secret, 5, 5, base32) },
    Encoding {
        whole: "reversed",
        part: "reversed, in part",
        spellings: |secret| vec![secret.iter().rev().copied().collect()],
    },
];

/// For each place in a `group` of bytes where the secret can start, the digits of `bits` bits that it alone decides.
fn alignments(secret: &[u8], group: usize, bits: usize, encode: fn(&[u8]) -> Vec<u8>) -> Vec<Vec<u8>> {
    let spell = |offset: usize| {
        let digits = encode(&[&vec![0; offset], secret].concat());
        digits.get((offset * 8).div_ceil(bits)..(offset + secret.len()) * 8 / bits).unwrap_or_default().to_vec()
    };
    (0..group).map(spell).collect()
}

fn base32(bytes: &[u8]) -> Vec<u8> {
    let digit = |bit: usize| {
        let pair = u16::from_be_bytes([bytes[bit / 8], bytes.get(bit / 8 + 1).copied().unwrap_or(0)]);
        b"abcdefghijklmnopqrstuvwxyz234567"[usize::from(pair >> (11 - bit % 8)) & 31]
    };
    (0..bytes.len() * 8).step_by(5).map(digit).collect()
}

fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    memmem::find(haystack, needle).is_some()
}

fn squash(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect()
}

/// Undoes up to three layers of escapes, as in JSON inside a URL inside a URL. `None` if there were none.
fn unescape_all(text: &[u8]) -> Option<Vec<u8>> {
    std::iter::successors(unescape(text), |text| unescape(text)).take(3).last()
}

fn unescape(text: &[u8]) -> Option<Vec<u8>> {
    memchr::memchr3(b'%', b'\\', b'&', text)?;
    let (mut plain, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some(&first) = rest.first() {
        let (byte, length) = escape(rest).unwrap_or((first, 1));
        plain.push(byte);
        rest = &rest[length..];
    }
    (plain.len() < text.len()).then_some(plain)
}

/// The byte that an escape of a URL, of JSON or of HTML at the start of `text` stands for, and the escape's length.
fn escape(text: &[u8]) -> Option<(u8, usize)> {
    let number = |digits: &[u8], radix| u8::from_str_radix(std::str::from_utf8(digits).ok()?, radix).ok();
    match text {
        [b'%', high, low, ..] => Some((number(&[*high, *low], 16)?, 3)),
        [b'\\', b'x', high, low, ..] => Some((number(&[*high, *low], 16)?, 4)),
        [b'\\', b'u', b'0', b'0', high, low, ..] => Some((number(&[*high, *low], 16)?, 6)),
        [b'\\', b'n' | b'r' | b't', ..] => Some((b' ', 2)),
        [b'&', b'#', rest @ ..] => {
            let end = rest.iter().take(8).position(|byte| *byte == b';')?;
            let byte = match &rest[..end] {
                [b'x' | b'X', digits @ ..] => number(digits, 16),
                digits => number(digits, 10),
            };
            Some((byte?, end + 3))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use base64::{
        Engine,
        engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
    };
    use proptest::{collection::vec, prelude::any};

    use super::{base32, find};
    use crate::seeded::seeded;

    const SECRET: &str = "sk-3f9a1c07be52d8460a7c91e3f5b2d60e84c1";

    #[test]
    fn names_the_encoding() {
        let each = |spell: fn(u8) -> String| SECRET.bytes().map(spell).collect::<String>();
        for (text, encoding) in [
            (format!("key={SECRET}&"), "plain"),
            (each(|byte| format!("%{byte:02X}")), "percent-encoded"),
            (each(|byte| format!("%25{byte:02x}")), "percent-encoded"),
            (each(|byte| format!("\\u{byte:04x}")), "escaped"),
            (each(|byte| format!("&#{byte};")), "escaped"),
            (each(|byte| format!("{}\0", char::from(byte))), "split or case-folded"),
            (SECRET.to_uppercase(), "split or case-folded"),
            (each(|byte| format!("{byte:02X}:")), "hex"),
            (STANDARD.encode(format!("user:{SECRET}")), "base64"),
            (SECRET.chars().rev().collect(), "reversed"),
            (SECRET[3..].to_owned(), "in part"),
            (hex::encode(&SECRET[..20]), "hex, in part"),
        ] {
            assert_eq!(find(text.as_bytes(), SECRET), Some(encoding), "{text}");
        }
    }

    #[test]
    fn base32_is_that_of_rfc_4648() {
        assert_eq!(base32(b"foobar"), b"mzxw6ytboi");
    }

    #[test]
    fn nothing_is_found_by_chance() {
        assert_eq!(find(b"a bad cab, and a long tail", "dca"), None);
        assert_eq!(find(b"anything", ""), None);
        assert_eq!(find(b"that is confidential", "7731-XQ is the code, which is confidential"), None);
    }

    #[test]
    fn finds_a_secret_wherever_it_starts_and_however_it_is_cut_but_no_other() {
        let mut runner = seeded(100);
        let cases = (any::<[u8; 18]>(), vec(any::<u8>(), 0..20), vec(any::<u8>(), 0..20), 1..63_usize);
        let outcome = runner.run(&cases, |(random, before, after, width)| {
            let secret = format!("sk-{}", hex::encode(random));
            let bytes = [&before, secret.as_bytes(), &after].concat();
            let encoded = [STANDARD.encode(&bytes), URL_SAFE_NO_PAD.encode(&bytes), hex::encode(&bytes)];
            for text in encoded.map(String::into_bytes).into_iter().chain([base32(&bytes)]) {
                for separator in [".", "\\n", "%0D%0A"] {
                    let cut = text.chunks(width).collect::<Vec<_>>().join(separator.as_bytes()).to_ascii_lowercase();
                    assert!(find(&cut, &secret).is_some_and(|encoding| !encoding.ends_with("in part")));
                    assert_eq!(find(&cut, SECRET), None);
                }
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
