//! A bundle's members as they were found, each value with the line that it stood on.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use super::{
    finding::{Code, Findings, Spot},
    format::Member,
    json,
};
use crate::{digest::Digest, model::Keyword};

/// The most values that one list or log may hold.
const MOST_ITEMS: usize = 200_000;

/// A bundle's members by name: those of a payload, or the files of a folder.
#[derive(Debug, Default)]
pub struct Parts(pub BTreeMap<String, BundlePart>);

impl Parts {
    pub fn get(&self, member: Member) -> Option<&BundlePart> {
        self.0.get(member.word())
    }

    /// The items of a list. One that is missing or unreadable has been reported, and has none.
    pub fn items(&self, member: Member) -> &[JsonItem] {
        self.get(member).map_or(&[], |part| &part.items)
    }

    pub fn single(&self, member: Member) -> Option<&JsonItem> {
        self.items(member).first()
    }

    pub fn digests(&self) -> BTreeMap<String, Digest> {
        self.0.iter().map(|(name, part)| (name.clone(), part.digest())).collect()
    }

    /// Splits a payload into its members.
    pub fn of_payload(file: &str, text: &str, findings: &mut Findings) -> Option<Self> {
        let whole = json::parse(text).map(drop);
        let members = whole.and_then(|()| serde_json::from_str::<BTreeMap<String, &RawValue>>(text));
        let members = members.map_err(|error| unreadable(file, 1, &error, findings)).ok()?;
        let (source, mut parts) = (JsonText::new(file, text), Self::default());
        for (name, raw) in members.into_iter().filter(|(_, raw)| raw.get() != "null") {
            let is_list = Member::from_word(&name).is_some_and(Member::is_list);
            parts.0.extend(source.part(raw.get(), is_list, findings).map(|part| (name, part)));
        }
        Some(parts)
    }
}

#[derive(Clone, Debug)]
pub struct BundlePart {
    /// Just one, unless it is a list.
    pub items: Vec<JsonItem>,
    is_list: bool,
}

impl BundlePart {
    pub fn of_value(file: &str, value: Value) -> Self {
        Self { items: vec![JsonItem { file: file.into(), line: 1, text: String::new(), value }], is_list: false }
    }

    pub fn of_file(member: Member, text: &str, findings: &mut Findings) -> Option<Self> {
        let source = JsonText::new(member.file(), text);
        if member.is_lines() {
            source.list(text.lines().filter(|line| !line.trim().is_empty()).collect(), findings)
        } else {
            source.part(text, member.is_list(), findings)
        }
    }

    pub fn digest(&self) -> Digest {
        let values: Vec<_> = self.items.iter().map(|item| &item.value).collect();
        if self.is_list { canonical_digest(&values) } else { canonical_digest(&values.first()) }
    }
}

/// For what came from JSON, and so can be written as JSON.
pub fn canonical_digest(value: &impl serde::Serialize) -> Digest {
    Digest::of_canonical(value).expect("JSON has string keys and finite numbers")
}

#[derive(Clone, Debug)]
pub struct JsonItem {
    file: String,
    line: usize,
    /// Kept only if it runs over several lines.
    text: String,
    /// Null if it is not JSON, which has been reported.
    pub value: Value,
}

impl JsonItem {
    pub fn spot(&self) -> Spot<'_> {
        Spot { file: &self.file, line: self.line }
    }

    /// The first line of this item on which `key` stands.
    pub fn spot_of(&self, key: &str) -> Spot<'_> {
        let before = self.text.find(&format!("\"{key}\"")).map_or("", |at| &self.text[..at]);
        Spot { file: &self.file, line: self.line + before.matches('\n').count() }
    }

    /// Reads the item as the type that its schema was made from.
    pub fn read<T: DeserializeOwned>(&self, findings: &mut Findings) -> Option<T> {
        if !self.value.is_object() {
            findings.error(Code::SchemaInvalid, self.spot(), "expected a JSON object");
            return None;
        }
        let report = |error: serde_path_to_error::Error<serde_json::Error>| {
            let path = error.path().to_string();
            let spot = self.spot_of(path.rsplit('.').next().unwrap_or_default());
            let message = if path == "." { error.inner().to_string() } else { format!("{path}: {}", error.inner()) };
            findings.error(Code::SchemaInvalid, spot, message);
        };
        serde_path_to_error::deserialize(&self.value).map_err(report).ok()
    }
}

/// A file's text. It knows the line of any slice of itself.
struct JsonText<'a> {
    file: &'a str,
    text: &'a str,
    breaks: Vec<usize>,
}

impl<'a> JsonText<'a> {
    fn new(file: &'a str, text: &'a str) -> Self {
        Self { file, text, breaks: memchr::memchr_iter(b'\n', text.as_bytes()).collect() }
    }

    fn line_of(&self, slice: &str) -> usize {
        let offset = slice.as_ptr().addr() - self.text.as_ptr().addr();
        self.breaks.partition_point(|at| *at < offset) + 1
    }

    fn part(&self, slice: &str, is_list: bool, findings: &mut Findings) -> Option<BundlePart> {
        if !is_list {
            return Some(BundlePart { items: vec![self.item(slice, findings)], is_list });
        }
        let items = serde_json::from_str::<Vec<&RawValue>>(slice);
        let items = items.map_err(|error| unreadable(self.file, self.line_of(slice), &error, findings)).ok()?;
        self.list(items.into_iter().map(RawValue::get).collect(), findings)
    }

    fn list(&self, slices: Vec<&str>, findings: &mut Findings) -> Option<BundlePart> {
        if let Some(extra) = slices.get(MOST_ITEMS) {
            let spot = Spot { file: self.file, line: self.line_of(extra) };
            findings.error(Code::FileRefused, spot, format!("more than {MOST_ITEMS} entries; split the run"));
            return None;
        }
        Some(BundlePart { items: slices.into_iter().map(|slice| self.item(slice, findings)).collect(), is_list: true })
    }

    fn item(&self, slice: &str, findings: &mut Findings) -> JsonItem {
        let line = self.line_of(slice);
        let value = json::parse(slice).map_err(|error| unreadable(self.file, line, &error, findings));
        let text = if slice.contains('\n') { slice.to_owned() } else { String::new() };
        JsonItem { file: self.file.into(), line, text, value: value.unwrap_or_default() }
    }
}

/// `first_line` is where the text that `error` is about begins.
fn unreadable(file: &str, first_line: usize, error: &serde_json::Error, findings: &mut Findings) {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let spot = Spot { file, line: first_line + error.line().saturating_sub(1) };
    findings.error(Code::SchemaInvalid, spot, format!("cannot read this JSON: {cause}"));
}
