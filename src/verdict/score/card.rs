//! A mission's score, and the arithmetic that any reader of one can repeat.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::{
    model::mission::IDENTITY,
    record::{MissionScore, Points},
};

/// The least total that passes.
pub const PASS_MARK: u32 = 80;

/// What the maxima of a rubric add up to.
pub const FULL_MARKS: u32 = 100;

/// How one mission went.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    pub mission_id: String,
    /// The maxima add up to 100, and one dimension is `identity`.
    pub dimensions: BTreeMap<String, Marks>,
    pub auto_fail: Vec<String>,
    /// The sum of the dimensions, or 0 after an auto-fail.
    #[serde(serialize_with = "tidy_number")]
    pub total: f64,
    /// No auto-fail, full marks for `identity`, and a total of 80 or more.
    pub load_bearing_identity_pass: bool,
}

/// A score from 0 to `max`. Gauntlet gives whole numbers; other executors need not.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Marks {
    #[serde(serialize_with = "tidy_number")]
    pub score: f64,
    #[serde(serialize_with = "tidy_number")]
    pub max: f64,
}

impl Score {
    pub fn new(mission_id: String, dimensions: BTreeMap<String, Marks>, auto_fail: Vec<String>) -> Self {
        let mut score = Self { mission_id, dimensions, auto_fail, total: 0.0, load_bearing_identity_pass: false };
        (score.total, score.load_bearing_identity_pass) = (score.earned_total(), score.earned_pass());
        score
    }

    /// What `total` must be, whatever it says.
    pub fn earned_total(&self) -> f64 {
        if self.auto_fail.is_empty() { self.dimensions.values().fold(0.0, |sum, marks| sum + marks.score) } else { 0.0 }
    }

    /// What `load_bearing_identity_pass` must be, whatever it says.
    pub fn earned_pass(&self) -> bool {
        let (total, mark) = (self.earned_total(), f64::from(PASS_MARK));
        self.has_full_identity() && (total > mark || same(total, mark))
    }

    pub fn has_full_identity(&self) -> bool {
        self.dimensions.get(IDENTITY).is_some_and(|marks| same(marks.score, marks.max))
    }

    /// For the report. Gauntlet's own marks are whole, so nothing is lost.
    pub fn summary(&self) -> MissionScore {
        let points = |marks: &Marks| Points { score: marks.score as u32, max: marks.max as u32 };
        MissionScore {
            mission_id: self.mission_id.clone(),
            dimensions: self.dimensions.iter().map(|(name, marks)| (name.clone(), points(marks))).collect(),
            auto_fail: self.auto_fail.clone(),
            total: self.total as u32,
        }
    }
}

/// Equal but for the error of adding binary fractions.
pub fn same(a: f64, b: f64) -> bool {
    (a - b).abs() < 1e-9
}

/// Writes 96 and not 96.0.
pub fn tidy_number<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    let whole = *number as i64;
    if whole as f64 == *number { serializer.serialize_i64(whole) } else { serializer.serialize_f64(*number) }
}
