//! All that has been seen of one agent under one set of conditions: a record for each trial, under a key of its own.

mod joined;

use std::{
    collections::{BTreeSet, HashMap},
    io,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
pub use joined::HistoryCopy;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{Notify, watch};

use super::{
    entry::CacheEntry,
    precedent::{Assertion, Precedent, Precedents},
    segments::{Segment, SegmentFile},
};
use crate::{digest::Digest, sync::lock};

/// A file is compacted when that would free this much.
const WORTH_COMPACTING: usize = 1 << 20;

/// A pause between two saves is at least this long, and this many times as long as the first.
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const PAUSE_FOR_SAVE: u32 = 5;
/// Saving looks at each of the agent's files, so it takes longer than this only if there are thousands.
const QUICK_SAVE: Duration = Duration::from_millis(40);

/// What a run does with the results of earlier ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReusePolicy {
    /// Nothing is reused. Failures stay on record.
    pub force: bool,
    /// Each failure that is asked for is annulled, so that its trial runs again.
    pub forget_failures: bool,
    pub max_age: Option<Duration>,
}

/// The default one remembers nothing, and keeps nothing.
#[derive(Default)]
pub struct History {
    file: Option<SegmentFile>,
    policy: ReusePolicy,
    /// What earlier runs left. Most often only its [`History::state`] is needed, so it is parsed on first use.
    segments: Mutex<Vec<Segment>>,
    records: OnceLock<HashMap<Digest, Precedents>>,
    /// What other machines have added in this run, if this is a [copy](History::joined) for one of them.
    this_run: Option<HashMap<Digest, Precedents>>,
    ids: Mutex<BTreeSet<(Digest, bool)>>,
    unsaved: Mutex<Unsaved>,
    /// How many records have left `unsaved`.
    saved: watch::Sender<usize>,
    news: Notify,
    hurry: Notify,
    /// How long the last save took.
    save_time: Mutex<Duration>,
    disputed: AtomicBool,
}

#[derive(Default)]
struct Unsaved {
    records: Vec<Precedent>,
    /// How many this run has made.
    count: usize,
    latest: Timestamp,
}

impl History {
    /// `segments` are those of the `file`, and of the shared cache.
    pub fn new(file: SegmentFile, segments: Vec<Segment>, policy: ReusePolicy) -> Self {
        let ids = Mutex::new(segments.iter().map(|segment| (segment.id, segment.doubtful)).collect());
        Self { file: Some(file), policy, segments: segments.into(), ids, ..Self::default() }
    }

    fn is_kept(&self) -> bool {
        self.file.is_some() || self.is_joined()
    }

    /// Changes with each saved record, so a summary of this history can say what it has taken into account.
    pub fn state(&self) -> Digest {
        Digest::of_value(&*lock(&self.ids))
    }

    /// Whether a failure that was asked about outranks a later verdict.
    pub fn is_disputed(&self) -> bool {
        self.disputed.load(Relaxed)
    }

    /// For a run that reuses nothing: parses the records in the background, while its agent starts.
    pub fn parse_ahead(self: &Arc<Self>) {
        if self.is_blind() && !lock(&self.segments).is_empty() {
            let history = self.clone();
            rayon::spawn(move || _ = history.records());
        }
    }

    /// Whether nothing on record changes what this run tries.
    fn is_blind(&self) -> bool {
        self.policy.force && !self.policy.forget_failures
    }

    fn records(&self) -> &HashMap<Digest, Precedents> {
        self.records.get_or_init(|| {
            let (mut records, mut contents) = (HashMap::<_, Precedents>::new(), Vec::new());
            for Segment { id, body, doubtful } in std::mem::take(&mut *lock(&self.segments)) {
                let parsed: Vec<Precedent> = serde_json::from_slice(&body).unwrap_or_default();
                contents.push((id, body.len(), Vec::from_iter(parsed.iter().map(|record| (record.key, record.at)))));
                for record in parsed.into_iter().filter(|record| !CacheEntry::expired(record.at, self.policy.max_age)) {
                    records.entry(record.key).or_default().0.push(Precedent { doubtful, ..record });
                }
            }
            let is_replaced =
                |(key, at): &(Digest, Timestamp)| records.get(key).is_some_and(|known| known.replaces(*at));
            let needless = contents.into_iter().filter(|(_, _, names)| names.iter().all(is_replaced));
            let needless: HashMap<Digest, usize> = needless.map(|(id, bytes, _)| (id, bytes)).collect();
            if let Some(file) = self.file.as_ref().filter(|_| needless.values().sum::<usize>() >= WORTH_COMPACTING) {
                // Without it the next run is only slower.
                let _ = file.compact(|id| needless.contains_key(&id));
            }
            records
        })
    }

    /// The failure that stands under `key`, or else its verdict.
    pub fn recall<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        if let Some(known) = self.of_this_run(key) {
            return read(known.failure().or(known.verdict())?.1);
        }
        if self.is_blind() {
            return None;
        }
        let known = self.records().get(&key)?;
        if known.failure().is_some() {
            return self.failure(key);
        }
        read(known.verdict().filter(|_| !self.policy.force)?.1)
    }

    /// The failure that stands under `key`, if this run is to reuse it.
    pub fn failure<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        if let Some((_, value)) = self.of_this_run(key).and_then(Precedents::failure) {
            return read(value);
        }
        let known = self.records().get(&key)?;
        let (at, value) = known.failure()?;
        if self.policy.forget_failures {
            self.add(key, Assertion::Annulment(known.failures().map(|(at, _)| at).collect()));
            self.add(key, Assertion::Withdrawal);
        }
        if self.policy.forget_failures || self.policy.force {
            return None;
        }
        self.disputed.fetch_or(known.verdict().is_some_and(|(later, _)| later > at), Relaxed);
        read(value)
    }

    /// Whether a failure stood under `key` when this run began.
    pub fn has_failure(&self, key: Digest) -> bool {
        self.records().get(&key).is_some_and(|known| known.failure().is_some())
    }

    /// Says that `key` has been seen not to fail.
    pub fn contest(&self, key: Digest) {
        self.disputed.fetch_or(self.has_failure(key) && !self.policy.forget_failures, Relaxed);
    }

    pub fn add_verdict(&self, key: Digest, value: &impl Serialize) {
        if self.is_kept() {
            self.contest(key);
            self.add(key, Assertion::Verdict(written(value)));
        }
    }

    pub fn add_failure(&self, key: Digest, value: &impl Serialize) {
        if self.is_kept() {
            self.add(key, Assertion::Failure(written(value)));
        }
    }

    pub fn add_error(&self, key: Digest, value: &impl Serialize) {
        self.add(key, if self.is_joined() { Assertion::Error(written(value)) } else { Assertion::Withdrawal });
    }

    /// Makes the next run try `key` again, unless it has failed. [`History::annul`] takes that back.
    pub fn withdraw(&self, key: Digest) -> Timestamp {
        self.add(key, Assertion::Withdrawal)
    }

    pub fn annul(&self, key: Digest, withdrawal: Timestamp) {
        self.add(key, Assertion::Annulment(vec![withdrawal]));
    }

    fn add(&self, key: Digest, says: Assertion) -> Timestamp {
        let known = self.records().get(&key).into_iter().chain(self.of_this_run(key));
        let known = known.flat_map(|known| &known.0).map(|record| record.at).max();
        let mut unsaved = lock(&self.unsaved);
        let after = known.unwrap_or_default().max(unsaved.latest).saturating_add(SignedDuration::from_nanos(1));
        let at = Timestamp::now().max(after.unwrap_or(Timestamp::MAX));
        if self.is_kept() {
            unsaved.records.push(Precedent { key, at, says, doubtful: false });
            (unsaved.count, unsaved.latest) = (unsaved.count + 1, at);
            self.news.notify_one();
        }
        at
    }

    /// Waits until all that has been added so far has been [saved](History::save).
    pub async fn saved(&self) {
        let count = lock(&self.unsaved).count;
        if *self.saved.borrow() < count {
            self.hurry.notify_one();
            _ = self.saved.subscribe().wait_for(|saved| *saved >= count).await;
        }
    }

    /// The same, unless saving would take much longer than the work that it keeps, which `took` so long.
    pub async fn saved_if_worthwhile(&self, took: Duration) {
        if *lock(&self.save_time) <= took.max(QUICK_SAVE) {
            self.saved().await;
        }
    }

    /// Waits until there is something to save, given how long the `last` save took. It pauses first, so that quick
    /// trials are saved together, unless someone is waiting.
    pub async fn due(&self, last: Option<Duration>) {
        *lock(&self.save_time) = last.unwrap_or_default();
        let pause = last.map_or(Duration::ZERO, |last| SHORTEST_PAUSE.max(last * PAUSE_FOR_SAVE));
        _ = tokio::time::timeout(pause, self.hurry.notified()).await;
        while self.unsaved() == 0 {
            self.news.notified().await;
        }
    }

    pub fn unsaved(&self) -> usize {
        lock(&self.unsaved).records.len()
    }

    /// Writes the oldest `count` unsaved records. Unless they are `vouched` for, they only withdraw earlier verdicts.
    pub fn save(&self, count: usize, vouched: bool) -> Option<(Segment, io::Result<()>)> {
        let file = self.file.as_ref().filter(|_| count > 0)?;
        let mut records: Vec<_> = lock(&self.unsaved).records.drain(..count).collect();
        records.iter_mut().filter(|_| !vouched).for_each(|record| record.says = Assertion::Withdrawal);
        let segment = Segment::new(file.history, serde_json::to_vec(&records).expect("records serialise").into());
        let written = file.append(std::slice::from_ref(&segment));
        if written.is_err() && records.iter().any(|record| !matches!(record.says, Assertion::Verdict(_))) {
            // An older pass must not outlive what has just been seen.
            file.remove();
        }
        lock(&self.ids).insert((segment.id, false));
        self.saved.send_modify(|saved| *saved += count);
        Some((segment, written))
    }
}

fn read<T: DeserializeOwned>(value: &RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

fn written(value: &impl Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("Gauntlet's own types serialise")
}
