use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::key::Ingredients;
use crate::{digest::Digest, record::Outcome};

/// A finished result. There is no way to make one of an error, so the cache cannot hold one.
#[derive(Debug, Serialize, Deserialize)]
pub struct CacheEntry {
    node: String,
    created: Timestamp,
    result: StoredResult,
    ingredients: Ingredients,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredResult {
    Task {
        outputs: Digest,
    },
    Cell {
        outcome: Box<Outcome>,
        bundle: Option<serde_json::Value>,
        /// The state of the history that it sums up.
        #[serde(default)]
        history: Option<Digest>,
    },
}

impl CacheEntry {
    /// A task that succeeded, with the digest of what it made.
    pub fn of_task(node: &str, ingredients: Ingredients, outputs: Digest) -> Self {
        Self { node: node.to_owned(), created: Timestamp::now(), result: StoredResult::Task { outputs }, ingredients }
    }

    /// `None` unless every trial reached a verdict.
    pub fn of_cell(node: &str, ingredients: Ingredients, outcome: &Outcome, history: Option<Digest>) -> Option<Self> {
        let mut outcome = outcome.is_complete().then(|| Box::new(outcome.clone()))?;
        let result = StoredResult::Cell { bundle: outcome.bundle.take(), outcome, history };
        Some(Self { node: node.to_owned(), created: Timestamp::now(), result, ingredients })
    }

    pub fn node(&self) -> &str {
        &self.node
    }

    pub fn created(&self) -> Timestamp {
        self.created
    }

    pub fn ingredients(&self) -> &Ingredients {
        &self.ingredients
    }

    pub fn outputs(&self) -> Option<Digest> {
        match self.result {
            StoredResult::Task { outputs } => Some(outputs),
            StoredResult::Cell { .. } => None,
        }
    }

    /// Whether nothing has been added to a cell's history since.
    pub fn sums_up(&self, state: Digest) -> bool {
        matches!(self.result, StoredResult::Cell { history, .. } if history == Some(state))
    }

    pub fn into_outcome(self) -> Option<Outcome> {
        match self.result {
            StoredResult::Cell { outcome, bundle, .. } => Some(Outcome { bundle, ..*outcome }),
            StoredResult::Task { .. } => None,
        }
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an entry serialises")
    }

    /// `None` for anything but a finished result of the node with this key.
    pub(super) fn from_bytes(key: Digest, bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(bytes).ok().filter(|entry| entry.ingredients.key() == key)
    }

    /// Whether a result made at `created` is too old. One from the future cannot be shown to be young.
    pub fn expired(created: Timestamp, max_age: Option<Duration>) -> bool {
        max_age.is_some_and(|max_age| Timestamp::now().duration_since(created).unsigned_abs() > max_age)
    }
}
