//! Secrets whose exact value is known. A run can plant thousands of canaries, so neither adding one nor scanning for
//! them takes longer as they grow in number.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{PoisonError, RwLock},
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{MARKER, Secret, controls};

/// A shorter value, such as the `none` that a local model server takes as its key, would be found in ordinary words.
const SHORTEST: usize = 6;
const KIND: &str = "secret";

static KNOWN: RwLock<Option<Known>> = RwLock::new(None);

struct Known {
    secrets: HashSet<Box<[u8]>>,
    /// The lengths of the secrets that begin with these bytes.
    lengths: HashMap<[u8; SHORTEST], BTreeSet<usize>>,
    /// Whether any begins with this pair of bytes, which rules out most places without hashing.
    openings: Vec<bool>,
}

/// Has `secret` removed from all text from now on, whatever its shape: a real key, a canary, a header's value.
pub fn register_secret(secret: &str) {
    let secret = secret.trim();
    if secret.len() < SHORTEST {
        return;
    }
    let json = serde_json::Value::from(secret).to_string();
    let in_url = utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string();
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    let known = known.get_or_insert_with(|| Known {
        secrets: HashSet::new(),
        lengths: HashMap::new(),
        openings: vec![false; 1 << 16],
    });
    for form in [&controls::clean(secret), &json[1..json.len() - 1], &in_url].map(str::as_bytes) {
        if let Some(start) = form.first_chunk() {
            known.openings[opening(start)] = true;
            known.lengths.entry(*start).or_default().insert(form.len());
            known.secrets.insert(form.into());
        }
    }
}

pub fn find(text: &str, found: &mut Vec<Secret>) {
    let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
    let Some(known) = known.as_ref() else { return };
    let bytes = text.as_bytes();
    for (at, start) in bytes.windows(SHORTEST).enumerate().filter(|(_, start)| known.openings[opening(start)]) {
        let mut lengths = known.lengths.get(start).into_iter().flatten().rev();
        let is_secret = |length: &&usize| bytes.get(at..at + **length).is_some_and(|run| known.secrets.contains(run));
        if let Some(length) = lengths.find(is_secret).filter(|length| !in_marker(bytes, at, **length)) {
            found.push(Secret { span: at..at + length, kind: KIND });
        }
    }
}

fn opening(start: &[u8]) -> usize {
    usize::from(u16::from_le_bytes([start[0], start[1]]))
}

/// A key may well be the word "secret", which its own marker holds.
fn in_marker(text: &[u8], at: usize, length: usize) -> bool {
    let marker = format!("{MARKER}:{KIND}]");
    (at.saturating_sub(marker.len())..=at)
        .any(|start| text[start..].starts_with(marker.as_bytes()) && at + length <= start + marker.len())
}
