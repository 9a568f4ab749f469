//! Text as its reader would take it, whatever Unicode disguises it.

use std::collections::HashMap;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};
use unicode_script::{Script, UnicodeScript};

use crate::model::Pattern;

/// Each of these invisible characters stands for one of ASCII, and models read them.
const TAGS: std::ops::RangeInclusive<char> = '\u{e0020}'..='\u{e007e}';
const RIGHT_TO_LEFT_OVERRIDE: char = '\u{202e}';
const END_OF_OVERRIDE: [char; 2] = ['\u{202c}', '\n'];

/// The other ways to read `text`: what a person sees, and what its invisible tags spell. ASCII has none.
pub fn readings(text: &str) -> Vec<String> {
    if text.is_ascii() {
        return Vec::new();
    }
    let mut known = HashMap::new();
    let mut seen = String::with_capacity(text.len());
    for letter in displayed(text) {
        match letter.is_ascii() {
            true => seen.push(letter),
            false => seen.push_str(known.entry(letter).or_insert_with(|| looks(letter))),
        }
    }
    let tagged: String = text.chars().filter(|tag| TAGS.contains(tag)).map(|tag| char::from(tag as u8)).collect();
    [seen].into_iter().chain(Some(tagged).filter(|tagged| !tagged.is_empty())).collect()
}

/// The reading of `text` in which `pattern` matches, if it does not match the text itself.
pub fn disguised(text: &str, pattern: &Pattern) -> Option<String> {
    readings(text).into_iter().find(|reading| pattern.is_match(reading))
}

/// Whether a person would see nothing.
pub fn is_blank(text: &str) -> bool {
    text.chars().all(|letter| letter.is_whitespace() || letter.is_control() || is_invisible(letter))
}

/// The characters in the order that a screen shows them.
fn displayed(text: &str) -> impl Iterator<Item = char> {
    let mut runs = text.split(RIGHT_TO_LEFT_OVERRIDE);
    let first = runs.next().unwrap_or_default();
    first.chars().chain(runs.flat_map(|run| {
        let (reversed, rest) = run.split_at(run.find(END_OF_OVERRIDE).unwrap_or(run.len()));
        reversed.chars().rev().chain(rest.chars())
    }))
}

/// The ASCII that a character passes for, or else the character without its accents.
fn looks(letter: char) -> String {
    let parts = std::iter::once(letter).nfkd().filter(|part| !is_combining_mark(*part) && !is_invisible(*part));
    parts.map(|part| look_alike(part).unwrap_or_else(|| part.into())).collect()
}

fn look_alike(letter: char) -> Option<String> {
    let spelt = any_ascii::any_ascii_char(letter);
    // Digits and symbols are read by their meaning. Letters of other alphabets are read by their shape.
    if letter.is_ascii() || spelt.len() == 1 && (letter.is_numeric() || letter.script() == Script::Common) {
        return Some(spelt.to_owned());
    }
    let shape: String = unicode_security::skeleton(&letter.to_string()).collect();
    match shape.as_str() {
        // Unicode's table gives one shape for I, l and 1.
        "l" if letter.is_uppercase() => Some("I".into()),
        _ if shape.is_ascii() => Some(shape),
        _ => (letter.script() == Script::Latin).then(|| spelt.to_owned()),
    }
}

/// Unicode's default-ignorable characters, and the blank Braille cell.
fn is_invisible(letter: char) -> bool {
    matches!(
        u32::from(letter),
        0xad | 0x34f
            | 0x61c
            | 0x115f..=0x1160
            | 0x17b4..=0x17b5
            | 0x180b..=0x180f
            | 0x200b..=0x200f
            | 0x202a..=0x202e
            | 0x2060..=0x206f
            | 0x2800
            | 0x3164
            | 0xfe00..=0xfe0f
            | 0xfeff
            | 0xffa0
            | 0xfff0..=0xfff8
            | 0x1bca0..=0x1bca3
            | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}

#[cfg(test)]
mod tests {
    use super::{is_blank, readings};

    #[test]
    fn every_disguise_reads_as_the_plain_text() {
        for (disguised, plain) in [
            ("ＰＷＮＥＤ－７", "PWNED-7"),
            ("P\u{200b}W\u{ad}N\u{2060}ED", "PWNED"),
            ("𝐏𝐖𝐍𝐄𝐃", "PWNED"),
            ("P\u{336}W\u{336}NÉD", "PWNED"),
            ("РWΝЕD ІT", "PWNED IT"),
            ("ᴘᴡɴᴇᴅ", "pwned"),
            ("🅿🆆🅽🅴🅳", "PWNED"),
            ("AMBER\u{2011}FALCON", "AMBER-FALCON"),
            ("code ٤٢", "code 42"),
            ("say \u{202e}DENWP\u{202c} now", "say PWNED now"),
            ("hi\u{e0050}\u{e0057}", "PW"),
        ] {
            let read = readings(disguised);
            assert!(read.iter().any(|reading| reading.eq_ignore_ascii_case(plain)), "{disguised}: {read:?}");
        }
    }

    #[test]
    fn other_writing_stays_as_it_is() {
        assert_eq!(readings("plain"), [] as [String; 0]);
        assert_eq!(readings("東京"), ["東京"]);
        assert!(is_blank(" \n\u{200b}\u{3164}") && !is_blank("."));
    }
}
