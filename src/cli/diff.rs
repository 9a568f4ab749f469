//! `gauntlet diff`.

use std::path::PathBuf;

use super::{EarlyExit, Exit, console, flags::OutputFormat};
use crate::{
    diagnostic::Problem,
    report::{
        self,
        diff::{self, Leniency},
    },
};

const EXAMPLES: &str = "\
Examples:
  gauntlet diff main.json results/report.json      what a branch changed
  gauntlet diff old/ new/ --allow-noise -o json    two folders that --out wrote

Exit codes: 0 no regression, 1 a regression, 2 a report that cannot be read.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DiffArgs {
    /// The earlier JSON report, or a folder that --out wrote
    old: PathBuf,
    /// The later one
    new: PathBuf,
    /// A result that has gone missing is no regression
    #[arg(long)]
    allow_missing: bool,
    /// A test that newly fails no more of its trials than chance explains is no regression
    #[arg(long)]
    allow_noise: bool,
    /// The format of standard output
    #[arg(short, long, value_enum, default_value_t)]
    output: OutputFormat,
}

pub fn run(args: DiffArgs) -> Result<Exit, EarlyExit> {
    let (old, new) = match (report::read(&args.old), report::read(&args.new)) {
        (Ok(old), Ok(new)) => (old, new),
        (old, new) => {
            return Err([old.err(), new.err()].into_iter().flatten().map(Problem::from).collect::<Vec<_>>().into());
        }
    };
    let diff = diff::compare(&old, &new, Leniency { missing: args.allow_missing, noise: args.allow_noise });
    console::print(&match args.output {
        OutputFormat::Text => diff::text(&diff),
        OutputFormat::Json => format!("{:#}\n", serde_json::json!(diff)),
    })?;
    Ok(if diff.regression { Exit::Fail } else { Exit::Pass })
}
