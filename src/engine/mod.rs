//! Where the schedule meets I/O.

mod cell;
mod dispatch;
mod inputs;
mod merge;
mod preview;
mod run;
mod signals;
mod task;

use std::{path::PathBuf, sync::Arc};

pub use merge::{merge, outline};
pub use preview::{Forecast, preview};

use crate::{
    cache::{Ingredients, Remote},
    digest::Digest,
    graph::{Graph, Part},
    model::{Gate, Mode, Plan},
    record::{Notify, Report},
    schedule::Jobs,
    witness::Tape,
};

#[derive(Clone)]
pub struct Options {
    /// Absolute.
    pub cache_dir: PathBuf,
    pub remote: Option<Arc<Remote>>,
    pub jobs: Jobs,
    pub force: bool,
    pub fail_fast: bool,
    pub offline: bool,
    pub tape: Tape,
    /// In place of every gate's own mode.
    pub gate_mode: Option<Mode>,
}

impl Options {
    pub fn new(cache_dir: PathBuf) -> Self {
        Self {
            cache_dir,
            remote: None,
            jobs: Jobs::for_cores(std::thread::available_parallelism().map_or(1, usize::from)),
            force: false,
            fail_fast: false,
            offline: false,
            tape: Tape::Live,
            gate_mode: None,
        }
    }
}

/// Runs the plan to its end, or until SIGINT or SIGTERM.
pub async fn apply(plan: Plan, options: Options, notify: Notify) -> Report {
    apply_part(Part::whole(Graph::new(plan)), options, notify).await
}

/// Like [`apply`], for some of a plan's nodes.
pub async fn apply_part(part: Part, options: Options, notify: Notify) -> Report {
    dispatch::dispatch(run::Run::new(part, options, notify)).await
}

/// A gate is never cached. Its key is for the nodes that need it.
fn gate_key(mut basis: Ingredients, gate: &Gate) -> Digest {
    basis.add_digest("its definition", Digest::of_value(gate));
    basis.key()
}

/// In UTC, so that every machine agrees on when a waiver ends.
fn today() -> jiff::civil::Date {
    jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}
