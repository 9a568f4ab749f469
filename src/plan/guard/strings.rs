//! Where a string ends, and whether it is well formed. The parser works out its value.

use super::{Mistake, Version, is_newline};

pub const UNCLOSED: &str = "this string is never closed";

/// The length of the string that `text` starts with, and its first mistake. `None` if it starts with no string.
pub fn read(text: &str, version: Version) -> Option<(usize, Option<Mistake>)> {
    let v1_raw = version == Version::V1 && text.starts_with('r');
    let marked = &text[usize::from(v1_raw)..];
    let quoted = Some(marked.trim_start_matches('#')).filter(|quoted| quoted.starts_with('"'))?;
    let hashes = &marked[..marked.len() - quoted.len()];
    let quotes = if version == Version::V2 && quoted.starts_with("\"\"\"") { "\"\"\"" } else { "\"" };
    let (one_line, escapes) = (version == Version::V2 && quotes.len() == 1, !v1_raw && hashes.is_empty());

    let start = text.len() - quoted.len() + quotes.len();
    let (mut at, mut first_mistake) = (start, None);
    while let Some(c) = text[at..].chars().next().filter(|c| !(one_line && is_newline(*c))) {
        if text[at..].strip_prefix(quotes).is_some_and(|after| after.starts_with(hashes)) {
            let layout = || (quotes.len() > 1).then(|| check_layout(&text[start..at], start, escapes)).flatten();
            return Some((at + quotes.len() + hashes.len(), first_mistake.or_else(layout)));
        }
        let escaped = (escapes && c == '\\').then(|| escape(&text[at + 1..], version));
        let end = at + c.len_utf8() + escaped.map_or(0, |(length, _)| length);
        if first_mistake.is_none() && escaped.is_some_and(|(_, valid)| !valid) {
            let remedy = "double the backslash, or use a raw string: #\"…\"#";
            first_mistake = Some(Mistake::new(at..end, format!("`{}` is not an escape", &text[at..end]), remedy));
        } else if first_mistake.is_none() && version == Version::V2 && is_forbidden(c) {
            let remedy = format!("remove it, or write it as \\u{{{:x}}}", c as u32);
            first_mistake = Some(Mistake::new(at..end, "KDL forbids this invisible character", remedy));
        }
        at = end;
    }
    let remedy = format!("end it with {quotes}{hashes}; text of several lines goes between two lines of \"\"\"");
    Some((at, Some(Mistake::new(0..1, UNCLOSED, remedy))))
}

/// The length of what follows a backslash, and whether it is an escape.
fn escape(text: &str, version: Version) -> (usize, bool) {
    match text.chars().next() {
        None => (0, true),
        Some(c) if c.is_whitespace() => (text.len() - text.trim_start().len(), true),
        Some('u') => {
            let head = &text[..text.floor_char_boundary("u{10ffff}".len())];
            let digits = head.strip_prefix("u{").and_then(|rest| Some(rest.split_once('}')?.0));
            let is_char = |digits: &&str| u32::from_str_radix(digits, 16).ok().and_then(char::from_u32).is_some();
            digits.filter(is_char).filter(|it| !it.starts_with('+')).map_or((1, false), |it| (it.len() + 3, true))
        }
        Some(c) => (c.len_utf8(), "nrt\\\"bf".contains(c) || c == if version == Version::V1 { '/' } else { 's' }),
    }
}

pub fn is_forbidden(c: char) -> bool {
    matches!(c, '\0'..='\u{8}' | '\u{e}'..='\u{1f}' | '\u{7f}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Checks what lies between two `"""`, which starts at `start`.
fn check_layout(body: &str, start: usize, escapes: bool) -> Option<Mistake> {
    let remedy = "each \"\"\" ends or starts its line, and no line of the text is indented less than the closing one";
    let mistake = |at: usize, cause: &str| Some(Mistake::new(start + at..start + at + 1, cause, remedy));
    if !body.starts_with(is_newline) {
        return mistake(0, "text follows the opening quotes on their line");
    }
    let mut lines = joined_lines(body, escapes);
    let (last, indent) = lines.pop()?;
    if !indent.trim().is_empty() {
        return match body[last..].contains(is_newline) {
            true => mistake(body.len(), "a backslash joins the closing quotes to the text"),
            false => mistake(body.len(), "text comes before the closing quotes on their line"),
        };
    }
    let (at, _) = lines.iter().find(|(_, line)| !line.trim().is_empty() && !line.starts_with(&indent))?;
    mistake(*at, "this line is not indented as the closing quotes are")
}

/// Each line and its offset, once every backslash before white space has been dropped with that space.
fn joined_lines(body: &str, escapes: bool) -> Vec<(usize, String)> {
    let (mut lines, mut line) = (Vec::new(), (0, String::new()));
    let mut chars = body.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        if is_newline(c) {
            lines.push(std::mem::replace(&mut line, (at + c.len_utf8(), String::new())));
        } else if !escapes || c != '\\' {
            line.1.push(c);
        } else if let Some((_, escaped)) = chars.next_if(|(_, next)| !next.is_whitespace()) {
            line.1.extend([c, escaped]);
        } else {
            while chars.next_if(|(_, next)| next.is_whitespace()).is_some() {}
        }
    }
    lines.push(line);
    lines
}
