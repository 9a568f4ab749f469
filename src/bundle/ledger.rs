//! The hash chain: making one, and walking one.

use serde_json::{Map, Value};

use super::{
    finding::{Code, Findings},
    format::{LedgerEnd, LedgerEntry},
    part::{BundlePart, JsonItem, canonical_digest},
};
use crate::digest::Digest;

#[derive(Debug, Default)]
pub struct Ledger {
    pub entries: Vec<LedgerEntry>,
}

impl Ledger {
    /// Adds an entry with these members, and gives its `seq`.
    pub fn append(&mut self, rest: Map<String, Value>) -> u64 {
        let LedgerEnd { entries: seq, head: prev_hash } = self.end();
        let mut members = rest.clone();
        members.extend([("seq".into(), seq.into()), ("prev_hash".into(), prev_hash.to_string().into())]);
        self.entries.push(LedgerEntry { seq, prev_hash, hash: hash_of(members), rest });
        seq
    }

    pub fn end(&self) -> LedgerEnd {
        LedgerEnd { entries: self.entries.len() as u64, head: self.entries.last().map_or_else(zeros, |last| last.hash) }
    }
}

fn zeros() -> Digest {
    Digest::default()
}

fn hash_of(mut members: Map<String, Value>) -> Digest {
    members.remove("hash");
    canonical_digest(&members)
}

fn stated(value: &Value) -> Option<Digest> {
    value.as_str()?.parse().ok()
}

/// Each entry is held against what the one before it states, so that one edit gives one finding. An entry that
/// breaks its schema is walked all the same.
pub fn walk(ledger: &BundlePart, manifest: Option<&JsonItem>, findings: &mut Findings) {
    let (mut head, mut due) = (Some(zeros()), Some(0..=1));
    let mut entries = 0;
    for item in ledger.items() {
        entries += 1;
        item.read::<LedgerEntry>(findings);
        let (entry, spot) = (&item.value, item.spot());
        let (seq, hash) = (entry["seq"].as_u64(), stated(&entry["hash"]));
        let name = seq.map_or_else(|| "this entry".into(), |seq| format!("entry {seq}"));
        if hash.is_none() || hash != entry.as_object().cloned().map(hash_of) {
            findings.error(Code::LedgerHashMismatch, spot, format!("{name} has changed since its hash was made"));
        }
        if head.is_some() && stated(&entry["prev_hash"]) != head {
            let message = format!("{name} does not follow the one before it: one was removed, added, moved or remade");
            findings.error(Code::LedgerChainBroken, spot, message);
        } else if let Some((seq, due)) = seq.zip(due).filter(|(seq, due)| !due.contains(seq)) {
            findings.error(Code::LedgerChainBroken, spot, format!("`seq` is {seq} where {} is due", due.start()));
        }
        (head, due) = (hash, seq.and_then(|seq| seq.checked_add(1)).map(|next| next..=next));
    }
    let Some(manifest) = manifest else { return };
    let end = &manifest.value["ledger"];
    if let Some(count) = end["entries"].as_u64().filter(|count| *count != entries) {
        let message = format!("the manifest counts {count} entries, and the ledger has {entries}");
        findings.error(Code::LedgerTruncated, manifest.spot_of("entries"), message);
    } else if stated(&end["head"]).is_some_and(|stated| Some(stated) != head) {
        findings.error(
            Code::LedgerTruncated,
            manifest.spot_of("head"),
            "the ledger does not end at the manifest's head",
        );
    }
}
