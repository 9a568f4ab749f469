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
  gauntlet diff results --cells model=a model=b    two cells of one report

Exit codes: 0 no regression, 1 a regression, 2 a report that cannot be read.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct DiffArgs {
    /// The earlier JSON report, or a folder that --out wrote
    old: PathBuf,
    /// The later one
    #[arg(required_unless_present = "cells")]
    new: Option<PathBuf>,
    /// Compare these two cells, each a node's id or AXIS=VALUE[,AXIS=VALUE]. With two reports, one is taken from each
    #[arg(long, num_args = 2, value_names = ["OLD_CELL", "NEW_CELL"], action = clap::ArgAction::Set)]
    cells: Option<Vec<String>>,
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
    let (old, new) = match (report::read(&args.old), args.new.as_deref().map(report::read).transpose()) {
        (Ok(old), Ok(new)) => (old, new),
        (old, new) => {
            return Err([old.err(), new.err()].into_iter().flatten().map(Problem::from).collect::<Vec<_>>().into());
        }
    };
    let whole = [&old, new.as_ref().unwrap_or(&old)];
    let picked = args.cells.as_ref().map(|cells| diff::pick_cells(whole, [&cells[0], &cells[1]])).transpose()?;
    let [old, new] = picked.as_ref().map_or(whole, <[_; 2]>::each_ref);
    let diff = diff::compare(old, new, Leniency { missing: args.allow_missing, noise: args.allow_noise });
    console::print(&match args.output {
        OutputFormat::Text => diff::text(&diff),
        OutputFormat::Json => format!("{:#}\n", serde_json::json!(diff)),
    })?;
    Ok(if diff.regression { Exit::Fail } else { Exit::Pass })
}
