use super::Stage;
use crate::{
    model::{Probe, Suite},
    record::Outcome,
};

pub async fn run(_stage: &Stage, _suite: &Suite, _probes: &[Probe]) -> Outcome {
    unimplemented!()
}
