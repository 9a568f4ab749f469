//! Where the schedule meets I/O.

use std::path::PathBuf;

use crate::{
    model::Plan,
    record::{Notify, Report},
};

#[derive(Clone, Debug)]
pub struct Options {
    pub cache_dir: PathBuf,
    pub force: bool,
    pub offline: bool,
}

impl Options {
    pub fn new(cache_dir: PathBuf) -> Self {
        Self { cache_dir, force: false, offline: false }
    }
}

/// Runs the plan to its end, or until SIGINT or SIGTERM.
pub async fn apply(_plan: Plan, _options: Options, _notify: Notify) -> Report {
    unimplemented!()
}
