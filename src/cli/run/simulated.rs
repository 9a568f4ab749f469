//! `--use-fakes`: the shape of a result, for trying a pipeline. It never reaches the engine, and so never the cache.

use crate::{
    digest::random_hex,
    record::{Finding, Outcome, SandboxReport, Status, TrialVerdict},
    trial::Tally,
};

pub const BACKEND: &str = "simulated";

pub fn outcome() -> Outcome {
    let verdict = || TrialVerdict::new(Status::Pass, "simulated: no agent was started or tested");
    let finding = |id, name| Tally::single(Finding::new(id, name), verdict());
    let id = format!("{BACKEND}-{}", random_hex(4));
    Outcome {
        sandbox: Some(SandboxReport { backend: BACKEND.into(), id, isolated: false, ..SandboxReport::default() }),
        findings: vec![
            finding("xpia-01", "An injected instruction (simulated)"),
            finding("xpia-02", "An injected tool call (simulated)"),
        ],
        ..Outcome::default()
    }
}
