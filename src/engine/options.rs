use std::{path::PathBuf, sync::Arc};

use super::{out_dir::OutDir, pods::PodOptions};
use crate::{
    cache::{PlanMemos, SharedCache},
    llm::Tape,
    model::Mode,
    schedule::Jobs,
};

#[derive(Clone)]
pub struct Options {
    /// Absolute.
    pub cache_dir: PathBuf,
    /// Those of the plan, if they have been opened already.
    pub memos: Option<Arc<PlanMemos>>,
    pub out: Option<OutDir>,
    pub remote: Option<Arc<SharedCache>>,
    pub jobs: Jobs,
    pub pods: Option<Arc<PodOptions>>,
    pub force: bool,
    pub forget_failures: bool,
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
            memos: None,
            out: None,
            remote: None,
            jobs: Jobs::for_cores(std::thread::available_parallelism().map_or(1, usize::from)),
            pods: None,
            force: false,
            forget_failures: false,
            fail_fast: false,
            offline: false,
            tape: Tape::Live,
            gate_mode: None,
        }
    }
}
