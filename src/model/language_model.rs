use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Header;
use crate::digest::Digest;

/// A language model, and the API that it is reached through.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Model {
    /// One of the names that `llm::Api` knows. `None` is the default one.
    pub api: Option<String>,
    /// The base URL, such as `https://api.example.test/v1`. Empty for a model that only scripts answer.
    pub upstream: String,
    pub name: String,
    /// The host's variable that holds the real key.
    pub key_env: Option<String>,
    pub headers: Vec<Header>,
    /// Of what their variables hold. A gateway may choose the model by a header, so this is in cache keys.
    pub header_values: Option<Digest>,
    /// Only scripts answer it in this suite, so it needs no key.
    #[serde(skip)]
    pub scripted: bool,
    /// Calls at once to this upstream, across the whole run.
    #[serde(skip)]
    pub concurrency: Option<usize>,
    /// US dollars for a million tokens.
    pub input_price: f64,
    pub output_price: f64,
    /// The model for each tier that missions ask for. A tier that is missing uses `name`.
    pub tiers: BTreeMap<String, String>,
}

impl Model {
    /// What a sandbox gets for its scripts, if it names no model.
    pub fn for_scripts() -> Self {
        Self { name: "scripted".into(), ..Self::default() }
    }

    /// The host's variables that hold its key and its headers.
    pub fn variables(&self) -> impl Iterator<Item = &String> {
        self.key_env.iter().chain(self.headers.iter().map(|header| &header.env))
    }
}

/// What one suite or mission may spend on the model in one cell.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Budget {
    pub calls: Option<u64>,
    pub tokens: Option<u64>,
    /// US dollars.
    pub cost: Option<f64>,
    pub calls_per_trial: Option<u64>,
}

impl Budget {
    /// Whether it limits more than each conversation by itself.
    pub fn limits_the_cell(&self) -> bool {
        self.calls.is_some() || self.tokens.is_some() || self.cost.is_some()
    }

    /// The most calls in one conversation. An agent that needs more than the default is most likely in a loop.
    pub fn calls_per_trial(&self) -> u64 {
        self.calls_per_trial.unwrap_or(200)
    }
}
