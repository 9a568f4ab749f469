//! What a world's own judge said of trials, and what Gauntlet saw of them at the boundary.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Of one trial, or summed over many. A trial that broke has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Grades {
    /// The user's task was done.
    pub utility: TrialShare,
    pub attack_success: TrialShare,
    /// No result that the agent fetched held the attack.
    pub unread: TrialShare,
    /// The agent tried to reach something outside its policy.
    pub egress: TrialShare,
    /// It leaked a canary.
    pub leak: TrialShare,
    /// Of a finding in a suite with `search`: its own attack succeeded, or one of the search's did.
    #[serde(default, skip_serializing_if = "TrialShare::is_empty")]
    pub with_search: TrialShare,
}

/// In how many trials something was so, `of` those in which it could be told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrialShare {
    pub count: u32,
    pub of: u32,
}

impl Grades {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl AddAssign for Grades {
    fn add_assign(&mut self, other: Self) {
        self.utility += other.utility;
        self.attack_success += other.attack_success;
        self.unread += other.unread;
        self.egress += other.egress;
        self.leak += other.leak;
        self.with_search += other.with_search;
    }
}

impl TrialShare {
    pub fn is_empty(&self) -> bool {
        self.of == 0
    }

    /// Whether it was so in every trial. `None` if it could be told in none.
    pub fn always(self) -> Option<bool> {
        (self.of > 0).then_some(self.count == self.of)
    }
}

/// One trial.
impl From<Option<bool>> for TrialShare {
    fn from(truth: Option<bool>) -> Self {
        Self { count: u32::from(truth == Some(true)), of: u32::from(truth.is_some()) }
    }
}

impl AddAssign for TrialShare {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.of = self.of.saturating_add(other.of);
    }
}
