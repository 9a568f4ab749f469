//! Secrets known by what stands before them: assignments, headers, URLs and PEM armour.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use memchr::memmem;

use super::{MARKER, Secret, opaque::is_wordy, run};

/// What a name says about its value.
#[derive(Clone, Copy, PartialEq)]
enum Key {
    /// Any value is secret, even a plain word.
    Password,
    /// The name has harmless uses too, so the value must look the part.
    Credential,
    Authorization,
    Cookie,
}

/// How names end, in lower case and without punctuation.
const ENDINGS: &[(&str, Key)] = &[
    ("password", Key::Password),
    ("passwd", Key::Password),
    ("passphrase", Key::Password),
    ("pwd", Key::Credential),
    ("secret", Key::Credential),
    ("token", Key::Credential),
    ("apikey", Key::Credential),
    ("accesskey", Key::Credential),
    ("accountkey", Key::Credential),
    ("privatekey", Key::Credential),
    ("secretkey", Key::Credential),
    ("signingkey", Key::Credential),
    ("subscriptionkey", Key::Credential),
    ("credential", Key::Credential),
    ("credentials", Key::Credential),
    ("signature", Key::Credential),
    ("sessionid", Key::Credential),
    ("authorization", Key::Authorization),
    ("cookie", Key::Cookie),
];

pub fn find(text: &str, found: &mut Vec<Secret>) {
    let (text, mut at) = (text.as_bytes(), 0);
    while at < text.len() {
        let end = at + run(text, at, |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        let word = &text[at..end];
        let secret = if word.is_empty() {
            None
        } else if word.ends_with(b"-----BEGIN") {
            pem(text, end - "-----BEGIN".len())
        } else if text[end..].starts_with(b"://") {
            url_password(text, end + 3)
        } else if word.eq_ignore_ascii_case(b"bearer") || word.eq_ignore_ascii_case(b"basic") {
            scheme(text, word, end)
        } else {
            key(word).and_then(|key| assignment(text, at, end, key))
        };
        at = secret.as_ref().map_or(end + 1, |secret| secret.span.end);
        found.extend(secret);
    }
}

fn key(word: &[u8]) -> Option<Key> {
    let backwards = || word.iter().rev().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase);
    let last = backwards().next()?;
    let ends = |ending: &str| {
        ending.as_bytes()[ending.len() - 1] == last && ending.bytes().rev().eq(backwards().take(ending.len()))
    };
    match word {
        [.., b'_', b'P', b'A', b'S', b'S'] => Some(Key::Password),
        [.., b'_', b'K', b'E', b'Y'] | b"sig" | b"auth" | b"_auth" => Some(Key::Credential),
        _ => ENDINGS.iter().find(|(ending, _)| ends(ending)).map(|(_, key)| *key),
    }
}

/// How far a value is read before it is judged. Only a secret is read to its end, and it is then skipped.
const SAMPLE: usize = 256;

/// `name=value`, `"name": "value"`, `name: value`, `--name value` and `name is value`.
fn assignment(text: &[u8], name: usize, name_end: usize, key: Key) -> Option<Secret> {
    let spaces = |at| at + run(text, at, |byte| matches!(byte, b' ' | b'\t'));
    let sign = spaces(name_end + run(text, name_end, |byte| matches!(byte, b'"' | b'\'' | b'\\' | b'*' | b'`')));
    let (value, prose) = match text[sign..] {
        [b':', b':', ..] => return None,
        [b':' | b'=', b'=' | b'>', ..] => (spaces(sign + 2), false),
        [b'=', ..] => (spaces(sign + 1), false),
        // An image's tag: `team/secret:1.2`.
        [b':', ..] if text[..name].ends_with(b"/") => return None,
        [b':', b'*', b'*', b' ', ..] | [b'i', b's', b':', b' ', ..] => (spaces(sign + 3), true),
        [b':', ..] => {
            match spaces(sign + 1) + run(text, spaces(sign + 1), |byte| byte.is_ascii_alphabetic() || byte == b'&') {
                // With a type: `password: str = "…"`.
                end if text[end..].starts_with(b" = ") => (end + 3, false),
                _ => (spaces(sign + 1), true),
            }
        }
        [b'i', b's', b' ', ..] if sign > name_end => (spaces(sign + 2), true),
        [first, ..] if first != b'-' && sign > name_end && text[name..].starts_with(b"--") => (sign, true),
        _ => return None,
    };
    let quote = [&b"\""[..], b"'", b"`", b"\\\""].into_iter().find(|quote| text[value..].starts_with(quote));
    let mut start = value + quote.map_or(0, <[u8]>::len);
    let scheme = start + run(text, start, |byte| byte.is_ascii_alphabetic());
    let named = ["bearer", "basic", "token", "digest", "negotiate", "apikey", "bot"];
    if named.iter().any(|name| text[start..scheme].eq_ignore_ascii_case(name.as_bytes())) && spaces(scheme) > scheme {
        start = spaces(scheme);
        return (key != Key::Password || quote.is_none()).then(|| token(text, start, "authorization", 4)).flatten();
    }
    // A line of code in a traceback: `token = os.environ["TOKEN"]`.
    let called = start + run(text, start, |byte| byte.is_ascii_alphabetic() || matches!(byte, b'.' | b'_'));
    if text[..start].ends_with(b"= ") && called > start && matches!(text.get(called), Some(b'(' | b'[')) {
        return None;
    }
    let in_query = matches!(text[..name], [.., b'?' | b'&']);
    let end_of = |text: &[u8]| match quote {
        Some(quote) => closing(text, start, quote),
        None if key == Key::Cookie => start + run(text, start, |byte| !b"\n\"'\\".contains(&byte)),
        None if key == Key::Password && !in_query => {
            let ends = |at: &usize| b" \t\n\"'`".contains(&text[*at]) || text[*at..].starts_with(b"\\n");
            (start..text.len()).find(ends).unwrap_or(text.len())
        }
        None => start + run(text, start, |byte| !b" \t\n\"'`\\&,;<>()[]{}".contains(&byte)),
    };
    let sample = &text[start..end_of(&text[..text.len().min(start + SAMPLE)])];
    let ends_line = matches!(text.get(start + sample.len()), None | Some(b'\n'));
    let words = is_wordy(sample.strip_suffix(b",").unwrap_or(sample));
    let looks_secret = match key {
        Key::Cookie => sample.contains(&b'='),
        Key::Password if quote.is_some() || !prose => true,
        Key::Password => !words || ends_line || sample.iter().any(u8::is_ascii_digit),
        _ if sample.starts_with(b"/") && words => false,
        _ if quote.is_some() || !prose => sample.len() >= 8 || (sample.len() >= 4 && !words),
        _ => sample.len() >= 8 && !words,
    };
    let kind = match key {
        Key::Password => "password",
        Key::Credential => "credential",
        Key::Authorization => "authorization",
        Key::Cookie => "cookie",
    };
    (looks_secret && !is_placeholder(sample)).then(|| Secret { span: start..end_of(text), kind })
}

/// Where a quoted value ends: at its closing quote, or else with its line.
fn closing(text: &[u8], mut at: usize, quote: &[u8]) -> usize {
    while at < text.len() && text[at] != b'\n' && !text[at..].starts_with(quote) {
        at += if matches!(text[at..], [b'\\', b'\\' | b'"' | b'\'', ..]) { 2 } else { 1 };
    }
    at
}

fn is_placeholder(value: &[u8]) -> bool {
    let bare = &value[..run(value, 0, |byte| !b",;)}]".contains(&byte))];
    value.iter().all(|byte| b"*.{[".contains(byte))
        || [MARKER, "${", "{{", "…"].iter().any(|start| value.starts_with(start.as_bytes()))
        || ["null", "none", "true", "false"].iter().any(|word| bare.eq_ignore_ascii_case(word.as_bytes()))
}

/// `Bearer …` and `Basic …` outside a header, where both are also ordinary words.
fn scheme(text: &[u8], word: &[u8], end: usize) -> Option<Secret> {
    let start = end + run(text, end, |byte| byte == b' ');
    let secret = (start > end).then(|| token(text, start, "authorization", 8)).flatten()?;
    let value = &text[secret.span.clone()];
    let credible = if word.eq_ignore_ascii_case(b"basic") {
        let unpadded = &value[..run(value, 0, |byte| byte != b'=' && byte != b'.')];
        STANDARD_NO_PAD.decode(unpadded).is_ok_and(|pair| pair.contains(&b':') && str::from_utf8(&pair).is_ok())
    } else {
        !is_wordy(value) || value.len() >= 16
    };
    credible.then_some(secret)
}

/// The `token68` of an HTTP credential.
fn token(text: &[u8], start: usize, kind: &'static str, least: usize) -> Option<Secret> {
    let length = run(text, start, |byte| byte.is_ascii_alphanumeric() || b"-._~+/=|:%".contains(&byte));
    (length >= least).then_some(Secret { span: start..start + length, kind })
}

/// The password of `scheme://user:password@host`. People leave `@` and `/` in one unescaped.
fn url_password(text: &[u8], authority: usize) -> Option<Secret> {
    let text = &text[..text.len().min(authority + 4 * SAMPLE)];
    let in_url = |byte: u8| !b" \t\n\"'<>[".contains(&byte);
    let colon = authority + run(text, authority, |byte| in_url(byte) && byte != b':' && byte != b'/');
    let start = (text.get(colon) == Some(&b':')).then_some(colon + 1)?;
    let rest = &text[start..start + run(text, start, in_url)];
    let first = memchr::memchr(b'@', rest)?;
    let port = run(rest, 0, |byte| byte.is_ascii_digit());
    if first == 0 || (port > 0 && b"/?#,".contains(&rest[port])) || rest[first..].starts_with(b"@sha256:") {
        return None;
    }
    let last = memchr::memrchr(b'@', &rest[..first + run(rest, first, |byte| !b"/?#,".contains(&byte))])?;
    Some(Secret { span: start..start + last, kind: "url-password" })
}

/// A PEM block. One that was cut short ends with its base64.
fn pem(text: &[u8], start: usize) -> Option<Secret> {
    const DASHES: &[u8] = b"-----";
    let past_label = |at: usize| {
        let end = at + run(text, at, |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b' ');
        text[end..].starts_with(DASHES).then_some(end + DASHES.len())
    };
    let body = past_label(start + DASHES.len())?;
    let footer = memmem::find(&text[body..], DASHES).map(|offset| body + offset + DASHES.len());
    let end = footer.filter(|footer| text[*footer..].starts_with(b"END")).and_then(past_label);
    let base64 = || body + run(text, body, |byte| byte.is_ascii_alphanumeric() || b"+/=\n\\".contains(&byte));
    Some(Secret { span: start..end.unwrap_or_else(base64), kind: "pem-block" })
}
