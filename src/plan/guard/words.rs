//! Unquoted words, and the habits from JSON, YAML and TOML that are mistakes in KDL. The parser finds those too, but
//! cannot say what was meant.

use super::{Mistake, Version, strings::is_forbidden};

/// The length of the word or `=` that `text` starts with, and its mistake. `first` is whether it starts a statement.
pub fn read(text: &str, first: bool, version: Version) -> (usize, Option<Mistake>) {
    if text.starts_with('=') {
        return (1, None);
    }
    let comment = |at: usize| {
        let (before, rest) = text.split_at(at);
        rest.starts_with("/*") || rest.starts_with("/-") || rest.starts_with("//") && !before.ends_with(':')
    };
    let end = text.char_indices().skip(1).find(|(at, c)| c.is_whitespace() || "{};\"=".contains(*c) || comment(*at));
    let word = &text[..end.map_or(text.len(), |(at, _)| at)];
    let told = (!is_plain(word)).then(|| diagnose(word, first, version)).flatten();
    (word.len(), told.map(|(cause, remedy)| Mistake::new(0..word.len(), cause, remedy)))
}

fn is_plain(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && !["true", "false", "null", "inf", "nan"].contains(&word)
}

/// Asks the parser about one short word, on which it cannot go far wrong.
fn is_valid(word: &str, version: Version) -> bool {
    const LONGEST: usize = 128;
    word.len() <= LONGEST && (version == Version::V1 || kdl::KdlEntry::parse(word).is_ok())
}

/// The cause and the remedy, if `word` cannot be right.
fn diagnose(word: &str, first: bool, version: Version) -> Option<(String, String)> {
    let told = |cause: &str, remedy: &str| Some((cause.to_owned(), remedy.to_owned()));
    let shown: String = word.chars().take(60).collect();
    match word {
        "true" | "false" | "null" if version == Version::V2 => {
            told(&format!("`{word}` needs a `#` in KDL v2"), &format!("write #{word}"))
        }
        "#true" | "#false" | "#null" | "#inf" | "#-inf" | "#nan" => None,
        _ if word.contains(is_forbidden) => {
            told("this word holds an invisible character that KDL forbids", "retype it")
        }
        _ if word.starts_with('#') => told("`#` does not start a comment in KDL", "start a comment with `//`"),
        _ if word.starts_with(['[', ']']) => {
            told("KDL has no lists in brackets", "write the values in a row: \"a\" \"b\"")
        }
        _ if word.starts_with(',') => told("KDL has no commas between values", "a space is enough: \"a\" \"b\""),
        _ if word.starts_with(['\'', '“', '”', '‘']) => {
            told("these quotes do not make a string", "use plain double quotes: \"…\"")
        }
        _ if word.starts_with('(') => {
            told("type annotations mean nothing here", "remove it, or put the text in double quotes")
        }
        _ if word.ends_with(':') && first => {
            told("KDL has no `:` after a name", &format!("write `{} …`", shown.trim_end_matches(':')))
        }
        _ if word.ends_with('$') => told("`${…}` works only inside a string", "put double quotes around it"),
        _ if word.contains(['/', '\\', '[', ']', '(', ')']) || !is_valid(word, version) => {
            told(&format!("`{shown}` needs quotes"), &format!("write \"{shown}\""))
        }
        _ => None,
    }
}
