//! A bundle's members as they were found, each value with the line that it stood on.
//!
//! Members stay text, and a value is parsed whenever it is looked at. So a bundle takes little more memory than its size.

use std::{collections::BTreeMap, io::Write, ops::Range, rc::Rc};

use serde::{Serialize, Serializer, de::DeserializeOwned};
use serde_json::Value;

use super::{
    finding::{Code, Findings, Spot},
    format::Member,
    json,
};
use crate::{
    digest::{Digest, Hasher},
    model::Keyword,
};

/// The most values that one list or log may hold.
const MOST_ITEMS: usize = 200_000;
/// The most that one of them may take, and any other member but the raw files.
const MOST_ITEM_BYTES: usize = 4 << 20;

/// A bundle's members by name: those of a payload, or the files of a folder.
#[derive(Debug, Default)]
pub struct Parts(pub BTreeMap<String, BundlePart>);

impl Parts {
    pub fn get(&self, member: Member) -> Option<&BundlePart> {
        self.0.get(member.word())
    }

    /// The items of a list. One that is missing or unreadable has been reported, and has none.
    pub fn items(&self, member: Member) -> impl Iterator<Item = JsonItem<'_>> {
        self.get(member).into_iter().flat_map(BundlePart::items)
    }

    pub fn count(&self, member: Member) -> usize {
        self.get(member).map_or(0, |part| part.slices.len())
    }

    pub fn item(&self, member: Member, index: usize) -> Option<JsonItem<'_>> {
        self.get(member).and_then(|part| Some(part.item(part.slices.get(index)?)))
    }

    pub fn single(&self, member: Member) -> Option<JsonItem<'_>> {
        self.item(member, 0)
    }

    pub fn digests(&self) -> BTreeMap<String, Digest> {
        self.0.iter().map(|(name, part)| (name.clone(), part.digest())).collect()
    }

    /// Splits a payload into its members.
    pub fn of_payload(file: &str, text: &Rc<String>, findings: &mut Findings) -> Option<Self> {
        let members = json::members(text).map_err(|error| unreadable(file, 1, &error, findings)).ok()?;
        let (mut source, mut parts) = (JsonText::new(file, text), Self::default());
        for (name, slice) in members.into_iter().filter(|(_, slice)| *slice != "null") {
            parts.0.extend(source.part(Member::from_word(&name), slice, findings).map(|part| (name, part)));
        }
        Some(parts)
    }
}

#[derive(Clone, Debug)]
pub struct BundlePart {
    file: String,
    text: Rc<String>,
    /// Just one, unless it is a list.
    slices: Vec<JsonSlice>,
    is_list: bool,
}

/// Where a value is in its file.
#[derive(Clone, Debug)]
struct JsonSlice {
    bytes: Range<usize>,
    line: usize,
}

impl BundlePart {
    pub fn of_file(member: Member, text: String, findings: &mut Findings) -> Option<Self> {
        let text = Rc::new(text);
        let mut source = JsonText::new(member.file(), &text);
        if member.is_lines() {
            let lines = text.lines().filter(|line| !line.trim().is_empty());
            source.list(&lines.take(MOST_ITEMS + 1).collect::<Vec<_>>(), findings)
        } else {
            source.part(Some(member), &text, findings)
        }
    }

    pub fn items(&self) -> impl Iterator<Item = JsonItem<'_>> {
        self.slices.iter().map(|slice| self.item(slice))
    }

    fn item(&self, slice: &JsonSlice) -> JsonItem<'_> {
        let text = &self.text[slice.bytes.clone()];
        JsonItem { file: &self.file, line: slice.line, text, value: json::parse(text).unwrap_or_default() }
    }

    /// The digest of its canonical JSON.
    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        hasher.update(if self.is_list { "[" } else { "" });
        for (index, item) in self.items().enumerate() {
            hasher.update(if index == 0 { "" } else { "," });
            write_canonical(&item.value, &mut hasher).expect("a hasher takes any JSON");
        }
        hasher.update(if self.is_list { "]" } else { "" });
        hasher.finish()
    }
}

impl Serialize for BundlePart {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut values = self.items().map(|item| item.value);
        if self.is_list { serializer.collect_seq(values) } else { values.next().serialize(serializer) }
    }
}

/// The canonicaliser holds a copy of each object to sort it, and the raw files are one object. So this sorts that one.
fn write_canonical(value: &Value, out: &mut impl Write) -> std::io::Result<()> {
    let Some(members) = value.as_object() else { return Ok(serde_json_canonicalizer::to_writer(value, out)?) };
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
    out.write_all(b"{")?;
    for (index, (name, member)) in members.into_iter().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        serde_json_canonicalizer::to_writer(name, out)?;
        out.write_all(b":")?;
        serde_json_canonicalizer::to_writer(member, out)?;
    }
    out.write_all(b"}")
}

/// For what came from JSON, and so can be written as JSON.
pub fn canonical_digest(value: &impl Serialize) -> Digest {
    Digest::of_canonical(value).expect("JSON has string keys and finite numbers")
}

#[derive(Debug)]
pub struct JsonItem<'a> {
    file: &'a str,
    line: usize,
    text: &'a str,
    /// Null if it is not JSON, which has been reported.
    pub value: Value,
}

impl<'a> JsonItem<'a> {
    pub fn spot(&self) -> Spot<'a> {
        Spot { file: self.file, line: self.line }
    }

    /// The first line of this item on which `key` stands.
    pub fn spot_of(&self, key: &str) -> Spot<'a> {
        let before = self.text.find(&format!("\"{key}\"")).map_or("", |at| &self.text[..at]);
        Spot { file: self.file, line: self.line + before.matches('\n').count() }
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

/// A file's text, which is cut into values from its start to its end.
struct JsonText<'a> {
    file: &'a str,
    text: &'a Rc<String>,
    /// Where the last value began, and on which line.
    offset: usize,
    line: usize,
}

impl<'a> JsonText<'a> {
    fn new(file: &'a str, text: &'a Rc<String>) -> Self {
        Self { file, text, offset: 0, line: 1 }
    }

    /// Moves on to a slice of the text.
    fn advance(&mut self, slice: &str) -> Spot<'a> {
        let offset = slice.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += memchr::memchr_iter(b'\n', &self.text.as_bytes()[self.offset..offset]).count();
        self.offset = offset;
        Spot { file: self.file, line: self.line }
    }

    fn part(&mut self, member: Option<Member>, slice: &str, findings: &mut Findings) -> Option<BundlePart> {
        if !member.is_some_and(Member::is_list) {
            let most = if member == Some(Member::Raw) { usize::MAX } else { MOST_ITEM_BYTES };
            let slices = vec![self.value(slice, most, findings)?];
            return Some(BundlePart { file: self.file.into(), text: self.text.clone(), slices, is_list: false });
        }
        let line = self.advance(slice).line;
        let items = json::elements(slice, MOST_ITEMS + 1);
        self.list(&items.map_err(|error| unreadable(self.file, line, &error, findings)).ok()?, findings)
    }

    fn list(&mut self, items: &[&str], findings: &mut Findings) -> Option<BundlePart> {
        if let Some(extra) = items.get(MOST_ITEMS) {
            findings.error(
                Code::FileRefused,
                self.advance(extra),
                format!("more than {MOST_ITEMS} entries; split the run"),
            );
            return None;
        }
        let slices = items.iter().map(|item| self.value(item, MOST_ITEM_BYTES, findings)).collect::<Option<_>>()?;
        Some(BundlePart { file: self.file.into(), text: self.text.clone(), slices, is_list: true })
    }

    fn value(&mut self, slice: &str, most: usize, findings: &mut Findings) -> Option<JsonSlice> {
        let spot = self.advance(slice);
        if slice.len() > most {
            findings.error(Code::FileRefused, spot, format!("one entry takes more than {} MiB; split it", most >> 20));
            return None;
        }
        if let Err(error) = json::parse(slice) {
            unreadable(self.file, spot.line, &error, findings);
        }
        Some(JsonSlice { bytes: self.offset..self.offset + slice.len(), line: spot.line })
    }
}

/// `first_line` is where the text that `error` is about begins.
fn unreadable(file: &str, first_line: usize, error: &serde_json::Error, findings: &mut Findings) {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let spot = Spot { file, line: first_line + error.line().saturating_sub(1) };
    findings.error(Code::SchemaInvalid, spot, format!("cannot read this JSON: {cause}"));
}
