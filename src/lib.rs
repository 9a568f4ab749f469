//! Make for AI-agent assurance.
//!
//! The product is the `gauntlet` binary, so this crate exports only its entry point. Data flows one way, from plan
//! text to model, graph, schedule, run, verdict and report, and a module uses only those declared above it here.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "much of it serves only the native sandbox"))]

mod digest;
mod disk;
mod encoding;
mod environment;
#[cfg(test)]
mod seeded;
mod sync;

mod redact;

mod log;

mod net;
#[allow(unsafe_code)]
mod sys;

mod model;

mod diagnostic;

mod record;

mod verdict;

mod llm;

mod plan;

mod graph;
mod schedule;

mod cache;

mod image;
mod kubernetes;

#[cfg(target_os = "linux")]
mod jail;

mod witness;

mod backend;

mod bundle;

mod agent;

mod trial;

mod suite;

mod engine;

mod report;

mod cli;

#[cfg(fuzzing)]
pub mod fuzz;

/// Runs the command line of the current process and returns its exit code.
///
/// Call it first thing in `main`: a sandbox starts by running this executable again, which must still have one thread.
pub fn main() -> std::process::ExitCode {
    #[cfg(target_os = "linux")]
    jail::enter_if_asked();
    cli::main()
}
