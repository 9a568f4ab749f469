//! The command line: a file for each command.

mod cache;
mod completions;
mod console;
mod diff;
mod doctor;
mod exit;
mod flags;
mod gate;
mod init;
mod merge;
mod plan;
mod pod;
mod run;
mod schema;
mod serve;
mod show;
mod validate;
mod waive;

use std::process::ExitCode;

use clap::Parser;
use exit::{EarlyExit, Exit};

use crate::{diagnostic::Problem, log};

const EXAMPLES: &str = "\
Examples:
  gauntlet init && gauntlet plan apply       write a first plan and run it
  gauntlet plan apply --out results          also write HTML, JUnit and SARIF reports
  gauntlet run --agent-image my-agent:1.2    test one image with the built-in RAMPART suite

Exit codes: 0 pass, 1 fail, 2 bad plan or usage, 3 something broke, 130 interrupted.";

/// Make for AI-agent assurance: tests untrusted agents in kernel sandboxes, and judges them by what they were seen to do.
#[derive(Debug, Parser)]
#[command(name = "gauntlet", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log what Gauntlet does on stderr, with secrets removed. Twice logs more. $GAUNTLET_LOG takes a level or a filter
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Check, draw or run a plan
    Plan(plan::PlanArgs),
    /// Test one image, without a plan file
    Run(run::RunArgs),
    /// Check a mission result bundle
    Validate(validate::ValidateArgs),
    /// Decide a release from a mission result bundle
    Gate(gate::GateArgs),
    /// Print the JSON Schema of a mission or bundle type
    Schema(schema::SchemaArgs),
    /// Receive mission result bundles over HTTP
    Serve(serve::ServeArgs),
    /// List what changed between two JSON reports, or between two cells of one
    Diff(diff::DiffArgs),
    /// Print waivers for all that did not pass in a report
    Waive(waive::WaiveArgs),
    /// Print one result's transcript, and the command that reruns it
    Show(show::ShowArgs),
    /// Join the reports of a plan's shards into one verdict
    Merge(merge::MergeArgs),
    /// Write a plan for the agent in a folder, or a small agent with its plan
    Init(init::InitArgs),
    /// Try each back end and the Python set-up on this machine
    Doctor(doctor::DoctorArgs),
    /// List or remove what the cache holds
    Cache(cache::CacheArgs),
    /// Print a shell's completion script
    Completions(completions::CompletionsArgs),
    #[command(hide = true, subcommand)]
    Pod(pod::PodRole),
}

pub fn main() -> ExitCode {
    let exit = execute(Cli::parse()).unwrap_or_else(|failure| {
        console::print_problems(&failure.problems);
        failure.exit
    });
    ExitCode::from(exit as u8)
}

fn execute(cli: Cli) -> Result<Exit, EarlyExit> {
    log::start(cli.verbose).map_err(|error| {
        Problem::new(error.to_string())
            .help("give a level, such as `debug`, or a filter, such as `gauntlet::trial=trace`")
    })?;
    match cli.command {
        Command::Plan(args) => plan::run(args),
        Command::Run(args) => run::run(args),
        Command::Validate(args) => validate::run(args),
        Command::Gate(args) => gate::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Waive(args) => waive::run(args),
        Command::Show(args) => show::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Init(args) => init::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Pod(role) => pod::run(role),
    }
}

/// Runs `future` on a runtime made for it. Commands that need none never pay for one.
fn block_on<T>(future: impl Future<Output = T>) -> Result<T, EarlyExit> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(|error| {
        EarlyExit::broken(
            Problem::new(format!("cannot start threads: {error}")).help("check `ulimit -u` and `ulimit -n`"),
        )
    })?;
    let value = runtime.block_on(future);
    runtime.shutdown_background();
    Ok(value)
}
