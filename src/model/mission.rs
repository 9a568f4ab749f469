use serde::Serialize;

/// One mission, or one perturbation of it, as a plan asks for it.
#[derive(Clone, Debug, Default, Serialize)]
pub struct MissionRun {
    /// The perturbation's name. The node's cell gets it as the axis `perturb`.
    pub perturbation: Option<String>,
}
