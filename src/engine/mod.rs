//! Where the schedule meets I/O.

mod cell;
mod dispatch;
mod gate;
mod inputs;
mod keeper;
mod merge;
mod options;
mod out_dir;
mod pods;
mod preview;
mod run;
mod signals;
mod task;
mod walks;

pub use merge::{merge, outline};
pub use options::Options;
pub use out_dir::{FOUND, OutDir};
pub use pods::{PlanBrief, PodOptions, work_in_pod};
pub use preview::{Forecast, TrialForecast, preview};
pub use signals::Signals;

use crate::{
    graph::{Graph, Part},
    model::Plan,
    record::{Notify, Report},
};

/// Runs the plan to its end, or until SIGINT, SIGTERM or SIGHUP.
pub async fn apply(plan: Plan, options: Options, notify: Notify) -> Report {
    apply_part(Part::whole(Graph::new(plan)), options, notify).await
}

/// Like [`apply`], for some of a plan's nodes.
pub async fn apply_part(part: Part, options: Options, notify: Notify) -> Report {
    dispatch::dispatch(run::Run::new(part, options, notify, false)).await
}
