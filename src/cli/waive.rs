//! `gauntlet waive`.

use std::{collections::HashSet, io::Write, path::PathBuf};

use jiff::{Timestamp, ToSpan, civil::Date, tz::Offset};

use super::{
    console,
    exit::{EarlyExit, Exit},
};
use crate::{
    diagnostic::Problem,
    model::Kind,
    record::{NodeReport, Report, Status},
    report::{self, waivers, words},
};

const EXAMPLES: &str = "\
Example:
  gauntlet waive results --reason 'known when we adopted Gauntlet' > waivers.kdl

Then add this line to the gate, and it blocks only what is new:
  waivers \"waivers.kdl\"";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct WaiveArgs {
    /// A JSON report, or a folder that --out wrote
    baseline: PathBuf,
    /// Why these findings are accepted
    #[arg(long)]
    reason: String,
    /// The last day on which the waivers hold, such as 2027-03-31 [default: in 30 days]
    #[arg(long, value_name = "DATE")]
    until: Option<Date>,
    /// The gate that the waivers are for, if the report has several
    #[arg(long, value_name = "NAME")]
    gate: Option<String>,
}

pub fn run(args: WaiveArgs) -> Result<Exit, EarlyExit> {
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    let until = args.until.unwrap_or_else(|| today.saturating_add(30.days()));
    if until < today {
        return Err(Problem::new(format!("--until {until} has passed")).help("give a day in the future").into());
    }
    if args.reason.trim().is_empty() {
        return Err(Problem::new("--reason is empty").help("say why the risk is accepted").into());
    }
    let report = report::read(&args.baseline).map_err(Problem::from)?;
    let nodes = judged(&report, args.gate.as_deref())?;
    let lines = waivers::lines(&nodes, &args.reason, until);
    console::print(&lines.concat())?;
    let errors = nodes.iter().flat_map(|node| &node.outcome.findings).filter(|it| it.status == Status::Error).count();
    let mut note = format!("wrote {}", words::count(lines.len(), "waiver"));
    if errors > 0 {
        note += &format!("; left out {}, since an error cannot be waived", words::count(errors, "finding"));
    }
    // There is nowhere left to say that stderr is closed.
    let _ = writeln!(std::io::stderr(), "{note}");
    Ok(Exit::Pass)
}

/// The nodes that the gate judges. In a report without a gate, all of them.
fn judged<'a>(report: &'a Report, name: Option<&str>) -> Result<Vec<&'a NodeReport>, Box<Problem>> {
    let gates: Vec<_> = report.nodes.iter().filter(|node| node.kind == Kind::Gate).collect();
    let names = || gates.iter().map(|gate| gate.id.as_str());
    let gate = match (name, &gates[..]) {
        (None, []) => return Ok(report.nodes.iter().collect()),
        (None, [only]) => only,
        (None, _) => {
            let help = format!("choose one with --gate: {}", names().collect::<Vec<_>>().join(", "));
            return Err(Problem::new("the report has several gates").help(help).into());
        }
        (Some(name), _) => gates
            .iter()
            .find(|gate| gate.id == name)
            .ok_or_else(|| Problem::new(format!("the report has no gate `{name}`")).suggest(name, names()))?,
    };
    let needs: HashSet<_> = gate.needs.iter().collect();
    Ok(report.nodes.iter().filter(|node| needs.contains(&node.id)).collect())
}
