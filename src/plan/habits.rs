//! Habits from JSON, YAML and TOML that are mistakes in KDL. The parser finds them too, but cannot say what was meant.

use super::guard::Version;

/// The cause and the remedy, if the unquoted `word` cannot be right. `first` is whether it starts its statement.
pub fn diagnose(word: &str, first: bool, version: Version) -> Option<(String, String)> {
    let told = |cause: &str, remedy: &str| Some((cause.to_owned(), remedy.to_owned()));
    let shown: String = word.chars().take(60).collect();
    let digits = word.trim_start_matches(['+', '-']);
    let is_number =
        digits.replace('_', "").parse::<f64>().is_ok() || ["0x", "0o", "0b"].iter().any(|r| digits.starts_with(r));
    match word {
        "true" | "false" | "null" if version == Version::V2 => {
            told(&format!("`{word}` needs a `#` in KDL v2"), &format!("write #{word}"))
        }
        "#true" | "#false" | "#null" | "#inf" | "#-inf" | "#nan" => None,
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
        _ if word.contains(['/', '\\', '[', ']', '(', ')'])
            || (digits.starts_with(|c: char| c.is_ascii_digit()) && !is_number) =>
        {
            told(&format!("`{shown}` needs quotes"), &format!("write \"{shown}\""))
        }
        _ => None,
    }
}
