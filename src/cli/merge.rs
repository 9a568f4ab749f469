//! `gauntlet merge`.

use std::path::PathBuf;

use super::{EarlyExit, Exit, console, flags::OutputFormat};
use crate::{diagnostic::Problem, engine, report};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  gauntlet merge shard-*/report.json --out results")]
pub struct MergeArgs {
    /// Each shard's JSON report, or the folder that --out wrote
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// The format of standard output
    #[arg(short, long, value_enum, default_value_t)]
    output: OutputFormat,
    /// Write report.json, junit.xml, report.sarif, report.html and summary.md here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: MergeArgs) -> Result<Exit, EarlyExit> {
    let read = |path: &PathBuf| report::read(path).map(|report| (path.display().to_string(), report));
    let shards = args.reports.iter().map(read).collect::<Result<_, _>>();
    // A merge that is refused must not leave an earlier verdict. A shard's own report is never removed.
    let holds_shard = |dir: &&PathBuf| {
        let real = |path: &PathBuf| path.canonicalize().ok();
        args.reports.iter().map(real).any(|shard| shard == real(dir) || shard == real(&dir.join("report.json")))
    };
    if let Some(dir) = args.out.as_ref().filter(|dir| !(dir.join("report.json").exists() && holds_shard(dir))) {
        engine::OutDir(dir.clone())
            .clear_reports()
            .map_err(|error| EarlyExit::broken(*console::unwritable(dir, &error)))?;
    }
    let shards = shards.map_err(Problem::from)?;
    console::conclude(&engine::merge(shards)?, args.output, args.out.as_deref(), Ok(()))
}
