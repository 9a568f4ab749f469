use super::Stage;
use crate::{model::Suite, record::Outcome};

pub async fn run(_stage: &Stage, _suite: &Suite, _command: &[String]) -> Outcome {
    unimplemented!()
}
