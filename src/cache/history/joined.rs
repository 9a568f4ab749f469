//! One history on several machines. The machine that stores it gives each of the others a copy, and adopts what they add.

use std::{collections::HashMap, sync::atomic::Ordering::Relaxed};

use serde::{Deserialize, Serialize};

use super::{Assertion, History, Precedent, Precedents, ReusePolicy};
use crate::{digest::Digest, sync::lock};

#[derive(Serialize, Deserialize)]
pub struct HistoryCopy {
    policy: ReusePolicy,
    /// Each with whether it is doubtful.
    earlier: Vec<(Precedent, bool)>,
    this_run: Vec<Precedent>,
}

impl History {
    /// What earlier runs left, and the records that have been [adopted](History::adopt) in `this_run`.
    pub fn copy(&self, this_run: &[Precedent]) -> HistoryCopy {
        let earlier = self.records().values().flat_map(|known| &known.0).map(|it| (it.clone(), it.doubtful)).collect();
        HistoryCopy { policy: self.policy, earlier, this_run: this_run.to_vec() }
    }

    /// In it the records of this run hold whatever the policy, errors included, so that no trial is held twice.
    pub fn joined(HistoryCopy { policy, earlier, this_run }: HistoryCopy) -> Self {
        let earlier = by_key(earlier.into_iter().map(|(record, doubtful)| Precedent { doubtful, ..record }));
        Self { policy, records: earlier.into(), this_run: Some(by_key(this_run)), ..Self::default() }
    }

    pub fn is_joined(&self) -> bool {
        self.this_run.is_some()
    }

    pub fn is_of_this_run(&self, key: Digest) -> bool {
        self.of_this_run(key).is_some()
    }

    pub(super) fn of_this_run(&self, key: Digest) -> Option<&Precedents> {
        self.this_run.as_ref()?.get(&key)
    }

    /// Hands what has been added to `send`. It counts as saved when the future that this gives has resolved.
    pub async fn relay<F: Future>(&self, send: impl FnOnce(Vec<Precedent>) -> F) {
        let records = std::mem::take(&mut lock(&self.unsaved).records);
        let count = records.len();
        send(records).await;
        self.saved.send_modify(|saved| *saved += count);
    }

    /// Adds what a copy has relayed.
    pub fn adopt(&self, records: &[Precedent]) {
        for record in records.iter().filter(|_| self.is_kept()) {
            let says = match &record.says {
                Assertion::Error(_) => Assertion::Withdrawal,
                says => says.clone(),
            };
            if matches!(says, Assertion::Verdict(_)) {
                self.contest(record.key);
            }
            let mut unsaved = lock(&self.unsaved);
            unsaved.records.push(Precedent { says, ..*record });
            unsaved.count += 1;
            self.news.notify_one();
        }
    }

    /// Says that a copy has been [disputed](History::is_disputed).
    pub fn dispute(&self) {
        self.disputed.store(true, Relaxed);
    }
}

fn by_key(records: impl IntoIterator<Item = Precedent>) -> HashMap<Digest, Precedents> {
    let mut known = HashMap::<_, Precedents>::new();
    records.into_iter().for_each(|record| known.entry(record.key).or_default().0.push(record));
    known
}
