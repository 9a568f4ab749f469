//! Characters and phrases that a terminal, an XML parser or a CI runner would act on instead of showing.

use std::{borrow::Cow, iter::Peekable, str::Chars};

/// Borrows if, and only if, `text` is already harmless.
pub fn clean(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    if !text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t')) {
        let visible = visible(&text);
        if visible != text {
            text = visible.into();
        }
    }
    defuse(&text).map_or(text, Cow::Owned)
}

fn visible(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(char) = chars.next() {
        match char {
            '\n' | '\t' => kept.push(char),
            '\r' if chars.peek() == Some(&'\n') => {}
            '\r' | '\u{b}' | '\u{c}' | '\u{85}' | '\u{2028}' | '\u{2029}' => kept.push('\n'),
            '\x1b' => skip_style(&mut chars),
            // Emoji and several scripts need the joiners. After ASCII they can only hide something.
            '\u{200c}' | '\u{200d}' if kept.ends_with(|last: char| !last.is_ascii()) => kept.push(char),
            _ if is_invisible(char) => {}
            // Tag characters spell ASCII that a model reads and a person cannot see, so they are evidence.
            _ => match untag(char) {
                Some(first) => {
                    kept.extend(['⟦', first]);
                    kept.extend(std::iter::from_fn(|| chars.next_if(|next| untag(*next).is_some()).and_then(untag)));
                    kept.push('⟧');
                }
                None => kept.push(char),
            },
        }
    }
    kept
}

/// Skips the rest of a sequence such as `ESC [ 31 m`. What other sequences carry stays, as text.
fn skip_style(chars: &mut Peekable<Chars>) {
    if chars.next_if_eq(&'[').is_some() {
        while chars.next_if(|char| matches!(char, '0'..='?')).is_some() {}
        chars.next_if(char::is_ascii_alphabetic);
    }
}

fn untag(char: char) -> Option<char> {
    matches!(char, '\u{e0020}'..='\u{e007e}').then(|| char::from(char as u8))
}

fn is_invisible(char: char) -> bool {
    let format = matches!(char,
        '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}'
        | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e001f}' | '\u{e007f}');
    let noncharacter = matches!(char, '\u{fdd0}'..='\u{fdef}') || u32::from(char) & 0xfffe == 0xfffe;
    char.is_control() || format || noncharacter
}

/// Puts a backslash into Gauntlet's verdict line and into the log commands of GitHub Actions, Azure Pipelines and
/// TeamCity. Indenting them would not do: runners look past spaces for `::error`, and anywhere for `##[error]`.
fn defuse(text: &str) -> Option<String> {
    let (mut kept, mut done) = (String::new(), 0);
    for at in memchr::memchr2_iter(b':', b'#', text.as_bytes()) {
        let (before, rest) = text.split_at(at);
        let command = || rest.strip_prefix("::").is_some_and(|name| name.starts_with(char::is_alphabetic));
        let starts_line = || before.chars().rev().find(|c| *c == '\n' || !c.is_whitespace()).is_none_or(|c| c == '\n');
        let posing = (rest.starts_with(':') && before.ends_with("VERDICT"))
            || (before.ends_with('#') && ["#[", "#vso[", "#teamcity["].iter().any(|tail| rest.starts_with(tail)))
            || (command() && starts_line());
        if posing {
            kept.extend([&text[done..at], "\\"]);
            done = at;
        }
    }
    (!kept.is_empty()).then(|| kept + &text[done..])
}
