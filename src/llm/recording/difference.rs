//! Where a request differs from the recorded one that is most like it.

use serde_json::Value;

use crate::llm::error::Mismatch;

/// How many characters a message shows before a difference, and in all.
const BEFORE: usize = 30;
const SHOWN: usize = 120;

/// The place and the text of each string, number and boolean of a request, in order of place.
pub struct Outline(std::collections::BTreeMap<String, String>);

impl Outline {
    pub fn of(request: &Value) -> Self {
        let (mut leaves, mut open) = (Self(Default::default()), vec![(String::new(), request)]);
        while let Some((place, value)) = open.pop() {
            match value {
                Value::Array(items) => {
                    open.extend(items.iter().enumerate().map(|(at, item)| (format!("{place}/{at}"), item)))
                }
                Value::Object(members) => {
                    open.extend(members.iter().map(|(key, item)| (format!("{place}/{key}"), item)))
                }
                Value::String(text) => _ = leaves.0.insert(place, text.clone()),
                other => _ = leaves.0.insert(place, other.to_string()),
            }
        }
        leaves
    }

    /// `None` if nothing was recorded.
    pub fn against_nearest(&self, recorded: &[Self]) -> Option<Mismatch> {
        let distance = |other: &&Self| {
            let each = self.differences(other).map(|(_, now, then)| unshared(now.unwrap_or(""), then.unwrap_or("")));
            each.fold((0, 0), |(places, bytes), more| (places + 1, bytes + more))
        };
        let Some((place, now, then)) = self.differences(recorded.iter().min_by_key(distance)?).next() else {
            return Some(Mismatch::World);
        };
        let same = now.unwrap_or("").chars().zip(then.unwrap_or("").chars()).take_while(|(a, b)| a == b).count();
        let start = same.saturating_sub(BEFORE);
        let show = |text: Option<&str>| {
            let cut = if start > 0 { "…" } else { "" };
            text.map_or("nothing".into(), |text| {
                format!("\"{cut}{}\"", text.chars().skip(start).take(SHOWN).collect::<String>())
            })
        };
        let place = format!("`{}`", place.trim_start_matches("/body").trim_start_matches('/').replace('/', "."));
        Some(Mismatch::Part { place, now: show(now), recorded: show(then) })
    }

    fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a str, Option<&'a str>, Option<&'a str>)> {
        let places = self.0.keys().chain(other.0.keys().filter(|place| !self.0.contains_key(*place)));
        let both = |place: &'a String| {
            (place.as_str(), self.0.get(place).map(String::as_str), other.0.get(place).map(String::as_str))
        };
        places.map(both).filter(|(_, now, then)| now != then)
    }
}

/// How much of the longer text lies between the start and the end that the two share.
fn unshared(a: &str, b: &str) -> usize {
    let start = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let end = a.bytes().rev().zip(b.bytes().rev()).take_while(|(a, b)| a == b).count();
    a.len().max(b.len()).saturating_sub(start + end)
}
