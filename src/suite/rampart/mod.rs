use super::Stage;
use crate::{
    backend::Host,
    cache::Ingredients,
    model::{Rampart, Suite},
    record::Outcome,
};

/// What RAMPART suites keep for the length of a run.
#[derive(Default)]
pub struct Shared {}

/// Installs nothing. The engine hashes the suite's own files.
pub async fn fingerprint(_stage: &Stage, _rampart: &Rampart, _ingredients: &mut Ingredients) -> Result<(), String> {
    unimplemented!()
}

pub async fn run(_stage: &Stage, _suite: &Suite, _rampart: &Rampart) -> Outcome {
    unimplemented!()
}

/// Really tries the Python set-up, for `gauntlet doctor`, and describes what works.
pub async fn check(_host: &Host) -> Result<String, String> {
    unimplemented!()
}
