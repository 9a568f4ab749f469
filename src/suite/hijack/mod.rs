//! `hijack`: Gauntlet plays a model that the attacker controls, to see what the agent's code and policy let it do.
//!
//! The call itself is never the failure, since Gauntlet made it. Only an effect that is seen at the boundary is.

mod attacker;
mod campaign;
mod findings;
mod goal;
mod hints;
mod siege;
mod tricks;

use std::sync::Arc;

use campaign::Campaign;
use tricks::{FILE, VARIABLE};

use crate::{
    agent::Subject,
    model::{Canary, Hijack, Model, Suite},
    record::Outcome,
};

pub async fn run(subject: &Subject, suite: &Suite, hijack: &Hijack) -> Outcome {
    let mut subject = subject.clone();
    let sandbox = Arc::make_mut(&mut subject.sandbox);
    sandbox.model.get_or_insert_with(Model::for_scripts).scripted = true;
    let is_free = |canary: &Canary| !sandbox.canaries.contains(canary) && !sandbox.env.contains_key(canary.name());
    let planted: Vec<_> =
        [Canary::Variable(VARIABLE.into()), Canary::File(FILE.into())].into_iter().filter(is_free).collect();
    sandbox.canaries.splice(0..0, planted.iter().cloned());
    Campaign::new(&subject, suite, hijack).run(&planted).await
}
