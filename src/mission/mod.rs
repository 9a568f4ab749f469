use crate::{model::mission::MissionRun, record::Outcome, suite::Stage};

/// Plays one mission in one cell. The outcome has one finding, the score and the bundle.
pub async fn run(_stage: &Stage, _mission: &MissionRun) -> Outcome {
    unimplemented!()
}
