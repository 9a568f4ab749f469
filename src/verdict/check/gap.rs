//! Why a verdict cannot be reached.

use crate::{
    record::{Doubt, Premise},
    redact::Text,
};

pub struct Gap {
    /// The same words for all trials with this cause.
    cause: String,
    /// What is particular to this trial. It follows the cause.
    detail: String,
    remedy: String,
    undelivered: bool,
    /// The index of the event that raises it.
    pub at: Option<usize>,
    /// What another trial of the suite could show to close it.
    pub lifted_by: Option<Premise>,
}

impl Gap {
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (cause, remedy) = (cause.into(), remedy.into());
        Self { cause, detail: String::new(), remedy, undelivered: false, at: None, lifted_by: None }
    }

    pub fn detail(self, detail: String) -> Self {
        Self { detail, ..self }
    }

    pub fn at(self, at: usize) -> Self {
        Self { at: Some(at), ..self }
    }

    pub fn unless(self, premise: Premise) -> Self {
        Self { lifted_by: Some(premise), ..self }
    }

    /// Marks it as an attack that never reached the agent.
    pub fn undelivered(self) -> Self {
        Self { undelivered: true, ..self }
    }

    pub fn words(&self) -> String {
        format!("{}{}; {}", self.cause, self.detail, self.remedy)
    }

    pub fn doubt(&self) -> Doubt {
        Doubt { cause: Text::new(&self.cause), remedy: Text::new(&self.remedy), undelivered: self.undelivered }
    }
}
