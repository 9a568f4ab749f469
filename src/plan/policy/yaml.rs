//! A YAML document in which every key and value knows its place.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, de};
use serde_saphyr::{Location, MessageFormatter, UserMessageFormatter};

use crate::diagnostic::{Place, Problem, SourceFile, Spanned};

pub struct YamlNode {
    pub value: YamlValue,
    pub place: Place,
}

pub enum YamlValue {
    /// Never a list or an object.
    Scalar(serde_json::Value),
    List(Vec<YamlNode>),
    Map(Vec<(Spanned<String>, YamlNode)>),
}

/// These read leniently, because [`super::schema`] reports whatever has the wrong shape.
impl YamlNode {
    pub fn entries(&self) -> &[(Spanned<String>, YamlNode)] {
        if let YamlValue::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &[YamlNode] {
        if let YamlValue::List(items) = &self.value { items } else { &[] }
    }

    /// A key without a value counts as missing.
    pub fn get(&self, key: &str) -> Option<&YamlNode> {
        self.entries().iter().find(|(name, node)| name.value == key && !node.is_null()).map(|(_, node)| node)
    }

    pub fn list(&self, key: &str) -> &[YamlNode] {
        self.get(key).map_or(&[], YamlNode::items)
    }

    /// A string, or a number as it would be written.
    pub fn text(&self) -> Option<Spanned<String>> {
        let value = match &self.value {
            YamlValue::Scalar(serde_json::Value::String(text)) => text.clone(),
            YamlValue::Scalar(serde_json::Value::Number(number)) => number.to_string(),
            _ => return None,
        };
        Some(Spanned { value, place: self.place.clone() })
    }

    /// The text under `key`, unless it is empty.
    pub fn word(&self, key: &str) -> Option<Spanned<String>> {
        self.get(key)?.text().filter(|text| !text.value.is_empty())
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, YamlValue::Scalar(serde_json::Value::Null))
    }

    /// Whether this says anything: `false`, `""`, `[]` and `{}` are what a missing key means.
    pub fn is_set(&self) -> bool {
        match &self.value {
            YamlValue::Scalar(value) => !(value.is_null() || value == false || value == ""),
            YamlValue::List(items) => !items.is_empty(),
            YamlValue::Map(entries) => !entries.is_empty(),
        }
    }
}

/// The parser refuses repeated keys, and bounds nesting and the expansion of aliases.
pub fn parse(file: &Arc<SourceFile>) -> Result<YamlNode, Box<Problem>> {
    let documents = serde_saphyr::from_multiple::<serde_saphyr::Spanned<Raw>>(&file.text).map_err(|error| {
        let error = error.original_error();
        let problem = match error {
            serde_saphyr::Error::DuplicateMappingKey { key, .. } => {
                Problem::new(format!("`{}` is given twice", key.as_deref().unwrap_or("this key")))
                    .help("keep one of them")
            }
            _ => Problem::new(format!("invalid YAML: {}", UserMessageFormatter.format_message(error)))
                .help(likely_remedy(&file.text)),
        };
        problem.at(&error.location().map_or_else(|| file.place(0..0), |location| place(file, location)), "")
    })?;
    let mut documents = documents.into_iter().map(|raw| locate(raw, file)).filter(|node| !node.is_null());
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(Problem::new("this file has a second YAML document")
            .at(&second.place, "")
            .help("a file holds one: remove the `---` and merge them")
            .into()),
        (only, None) => Ok(only.unwrap_or(YamlNode { value: YamlValue::Map(Vec::new()), place: file.place(0..0) })),
    }
}

/// What a file that was pasted from a page brings along is hard to see, and the parser does not name it.
fn likely_remedy(text: &str) -> &'static str {
    if text.lines().any(|line| line.starts_with("```")) {
        "remove the Markdown fence, the lines that start with ```"
    } else if text.contains('\u{a0}') {
        "the file has no-break spaces; replace them with plain ones"
    } else {
        "indent with spaces, and put quotes around text that starts with `*` or has `: ` in it"
    }
}

fn place(file: &Arc<SourceFile>, location: Location) -> Place {
    let (span, text) = (location.span(), &file.text);
    let by_characters = || text.char_indices().nth(span.offset() as usize).map_or(text.len(), |(at, _)| at);
    let start = text.floor_char_boundary(span.byte_offset().map_or_else(by_characters, |at| at as usize));
    file.place(start..text.floor_char_boundary(start + span.byte_len().unwrap_or(0) as usize))
}

fn locate(raw: serde_saphyr::Spanned<Raw>, file: &Arc<SourceFile>) -> YamlNode {
    let key = |key: serde_saphyr::Spanned<String>| Spanned { place: place(file, key.defined), value: key.value };
    let value = match raw.value {
        Raw::Scalar(value) => YamlValue::Scalar(value),
        Raw::List(items) => YamlValue::List(items.into_iter().map(|item| locate(item, file)).collect()),
        Raw::Map(entries) => {
            YamlValue::Map(entries.into_iter().map(|(name, raw)| (key(name), locate(raw, file))).collect())
        }
    };
    YamlNode { value, place: place(file, raw.defined) }
}

enum Raw {
    Scalar(serde_json::Value),
    List(Vec<serde_saphyr::Spanned<Raw>>),
    Map(Vec<(serde_saphyr::Spanned<String>, serde_saphyr::Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Anything)
    }
}

struct Anything;

macro_rules! scalars {
    ($($visit:ident($type:ty)),+) => {$(
        fn $visit<E>(self, value: $type) -> Result<Raw, E> {
            Ok(Raw::Scalar(value.into()))
        }
    )+};
}

impl<'de> de::Visitor<'de> for Anything {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(serde_json::Value::Null))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}
