//! JSON as real runtimes write it, and edits that leave every other byte alone.

use std::{collections::HashMap, fmt, ops::Range};

use serde::{
    Deserializer,
    de::{self, MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(&standard(bytes))
}

/// `bytes` as standard JSON of the same length, so that a place in one is the same place in the other.
///
/// .NET writes a byte-order mark, Python writes `NaN` and `Infinity`, and JavaScript writes half of a surrogate pair
/// when it cuts a string inside an emoji.
pub fn standard(bytes: &[u8]) -> Vec<u8> {
    const WORDS: [(&str, &str); 4] =
        [("\u{feff}", "   "), ("NaN", "0  "), ("Infinity", "null    "), ("-Infinity", "null     ")];
    let (mut text, mut quoted, mut at) = (bytes.to_vec(), false, 0);
    while at < text.len() {
        let rest = &mut text[at..];
        at += match (rest[0], quoted) {
            (b'"', _) => {
                quoted = !quoted;
                1
            }
            (b'\\', true) => match (code_unit(rest), rest.get(6..).and_then(code_unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
                (Some(0xd800..0xe000), _) => overwrite(rest, "\\ufffd"),
                _ => 2,
            },
            (_, true) => 1,
            (_, false) => match WORDS.iter().find(|(word, _)| rest.starts_with(word.as_bytes())) {
                Some((_, plain)) => overwrite(rest, plain),
                None => 1,
            },
        };
    }
    text
}

/// The value of a `\uXXXX` at the start of `text`.
fn code_unit(text: &[u8]) -> Option<u16> {
    u16::from_str_radix(str::from_utf8(text.strip_prefix(b"\\u")?.get(..4)?).ok()?, 16).ok()
}

fn overwrite(text: &mut [u8], with: &str) -> usize {
    text[..with.len()].copy_from_slice(with.as_bytes());
    with.len()
}

/// The items of a list. Anything else has none.
pub fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// The items of the list at the JSON pointer `at`, each with its own pointer.
pub fn items_at<'a>(root: &'a Value, at: &str) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
    let (list, at) = (root.pointer(at).unwrap_or(&Value::Null), at.to_owned());
    items(list).enumerate().map(move |(index, item)| (format!("{at}/{index}"), item))
}

/// The text of a string. Anything else has none.
pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A key as a step of a JSON pointer.
pub fn step(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// One change to a [`Document`], at a JSON pointer.
#[derive(Debug)]
pub enum Edit {
    /// Replaces a value, or adds a member to an object that lacks it.
    Set(String, Value),
    /// Adds to the end of a string.
    Extend(String, String),
    /// Adds a first item to a list.
    Prepend(String, Value),
    /// Adds a last item to a list.
    Push(String, Value),
}

/// A JSON object, with the bytes that it was read from.
#[derive(Clone, Debug)]
pub struct Document {
    bytes: Vec<u8>,
    value: Value,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Self> {
        let text = standard(bytes);
        serde_json::Deserializer::from_slice(&text).deserialize_map(OneMeaning)?;
        Ok(Self { value: serde_json::from_slice(&text)?, bytes: bytes.to_vec() })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Makes all of `edits`, which must not overlap. It fails, and changes nothing, if one does not fit the document.
    pub fn edit(&mut self, edits: &[Edit]) -> serde_json::Result<()> {
        if edits.is_empty() {
            return Ok(());
        }
        let text = standard(&self.bytes);
        let mut places = Spans { text: &text, children: HashMap::new() };
        let misfit = || de::Error::custom("an edit does not fit it");
        let mut splices =
            edits.iter().map(|edit| places.splice(edit)).collect::<Option<Vec<_>>>().ok_or_else(misfit)?;
        splices.sort_by_key(|(span, _)| span.start);
        let (mut bytes, mut copied) = (Vec::with_capacity(self.bytes.len()), 0);
        for (span, new) in splices {
            bytes.extend(self.bytes.get(copied..span.start).ok_or_else(misfit)?);
            bytes.extend(new.as_bytes());
            copied = span.end;
        }
        bytes.extend(&self.bytes[copied..]);
        *self = Self { value: parse(&bytes)?, bytes };
        Ok(())
    }
}

/// Refuses an object that gives one member two values: the broker could read one, and the server the other.
struct OneMeaning;

impl<'de> Visitor<'de> for OneMeaning {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut members = HashMap::new();
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            if members.insert(key.clone(), value.get()).is_some_and(|earlier| earlier != value.get() || key == "model")
            {
                return Err(de::Error::custom(format_args!("{key:.40?} is given twice")));
            }
        }
        Ok(())
    }
}

/// Finds where values lie in a text. Each list or object is read once, however many edits fall inside it.
struct Spans<'a> {
    text: &'a [u8],
    children: HashMap<String, HashMap<String, &'a RawValue>>,
}

impl<'a> Spans<'a> {
    /// The bytes to replace, and what to put there.
    fn splice(&mut self, edit: &Edit) -> Option<(Range<usize>, String)> {
        let before_end = |span: Range<usize>| span.end - 1..span.end - 1;
        Some(match edit {
            Edit::Set(at, value) => match self.span(at) {
                Some(span) => (span, value.to_string()),
                None => {
                    let (parent, key) = at.rsplit_once('/')?;
                    let (span, comma) = self.container(parent, b'{')?;
                    (before_end(span), format!("{comma}{}:{value}", Value::from(key)))
                }
            },
            Edit::Extend(at, text) => {
                let quoted = Value::from(text.as_str()).to_string();
                (before_end(self.container(at, b'"')?.0), quoted[1..quoted.len() - 1].to_owned())
            }
            Edit::Prepend(at, value) => {
                let (span, comma) = self.container(at, b'[')?;
                (span.start + 1..span.start + 1, format!("{value}{comma}"))
            }
            Edit::Push(at, value) => {
                let (span, comma) = self.container(at, b'[')?;
                (before_end(span), format!("{comma}{value}"))
            }
        })
    }

    /// The span of a value that starts with `opening`, and the comma that one more item in it needs.
    fn container(&mut self, at: &str, opening: u8) -> Option<(Range<usize>, &'static str)> {
        let span = self.span(at).filter(|span| self.text[span.start] == opening)?;
        let empty = self.text[span.start + 1..span.end - 1].trim_ascii().is_empty();
        Some((span, if empty { "" } else { "," }))
    }

    fn span(&mut self, at: &str) -> Option<Range<usize>> {
        let text = self.find(at)?.get();
        let start = text.as_ptr().addr() - self.text.as_ptr().addr();
        Some(start..start + text.len())
    }

    fn find(&mut self, at: &str) -> Option<&'a RawValue> {
        let Some((parent, last)) = at.rsplit_once('/') else { return serde_json::from_slice(self.text).ok() };
        if !self.children.contains_key(parent) {
            let text = self.find(parent)?.get();
            let children = if text.starts_with('[') {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            } else {
                let members: HashMap<String, &RawValue> = serde_json::from_str(text).ok()?;
                members.into_iter().map(|(key, member)| (step(&key), member)).collect()
            };
            self.children.insert(parent.to_owned(), children);
        }
        self.children[parent].get(last).copied()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::any;
    use serde_json::json;

    use super::{Document, Edit, parse};
    use crate::seeded::seeded;

    #[test]
    fn what_runtimes_write_is_read() {
        let text =
            "\u{feff}{\"a\": \"\\ud83d \\ud83d\\ude00 \\ude00 \\\\ud83d NaN\", \"b\": [NaN, -Infinity, Infinity]}";
        let expected = json!({"a": "\u{fffd} \u{1f600} \u{fffd} \\ud83d NaN", "b": [0, null, null]});
        assert_eq!(parse(text.as_bytes()).unwrap(), expected);
    }

    #[test]
    fn an_edit_changes_no_other_byte() {
        let mut document =
            Document::parse(br#" {"z": 1.50, "s": "\ud83d", "l": [ ], "m": [NaN], "o": {"a/b": 1}} "#).unwrap();
        let edits = [
            Edit::Set("/new".into(), json!(true)),
            Edit::Extend("/s".into(), "\"".into()),
            Edit::Push("/l".into(), json!(1)),
            Edit::Prepend("/m".into(), json!(2)),
            Edit::Set("/o/a~1b".into(), json!([])),
        ];
        document.edit(&edits).unwrap();
        let expected = r#" {"z": 1.50, "s": "\ud83d\"", "l": [ 1], "m": [2,NaN], "o": {"a/b": []},"new":true} "#;
        assert_eq!(str::from_utf8(document.bytes()).unwrap(), expected);
        assert!(document.edit(&[Edit::Push("/z".into(), json!(1))]).is_err());
    }

    #[test]
    fn any_text_is_appended_as_text() {
        let outcome = seeded(200).run(&any::<(String, String)>(), |(old, new)| {
            let mut document = Document::parse(json!({"a": [old], "b": old}).to_string().as_bytes()).unwrap();
            document.edit(&[Edit::Extend("/a/0".into(), new.clone())]).unwrap();
            assert_eq!(*document.value(), json!({"a": [format!("{old}{new}")], "b": old}));
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn a_member_with_two_values_is_refused() {
        assert!(Document::parse(br#"{"tools": [1], "tools": []}"#).is_err());
        assert!(Document::parse(br#"{"n": 1, "n": 1}"#).is_ok());
    }
}
