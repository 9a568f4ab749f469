//! `gauntlet show`.

use std::{cmp::Reverse, collections::BTreeSet, path::PathBuf};

use super::{
    EarlyExit, Exit, console,
    flags::{CacheDir, OutputFormat},
};
use crate::{
    diagnostic::Problem,
    record::{NodeReport, Report},
    redact,
    report::{
        self,
        transcript::{self, ShownResult},
    },
};

const EXAMPLES: &str = "\
Examples:
  gauntlet show xpia-email                                        its worst result in the last apply here
  gauntlet show xpia-email --node 'injection[flavour=guarded]'    its result in one cell
  gauntlet show 'injection[flavour=gullible]'                     a whole cell, a task or a gate
  gauntlet show xpia-email --report results/report.json           from a report that CI kept";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ShowArgs {
    /// A test's id, or a node's id or name
    id: String,
    /// Look only in the node with this id or name
    #[arg(long, value_name = "NODE")]
    node: Option<String>,
    /// A JSON report, or a folder that --out wrote [default: the last apply in this folder]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The format of standard output
    #[arg(short, long, value_enum, default_value_t)]
    output: OutputFormat,
    #[command(flatten)]
    cache: CacheDir,
}

pub fn run(args: ShowArgs) -> Result<Exit, EarlyExit> {
    let path = args.report.clone().or_else(|| Some(args.cache.last_report()).filter(|path| path.exists()));
    let path = path.ok_or_else(|| {
        Problem::new("no agent has been tested from this folder yet")
            .help("run `gauntlet plan apply` first, or name a report with --report")
    })?;
    let report = report::read(&path).map_err(Problem::from)?;
    let subjects = args.find(&report)?;
    let (&subject, others) = subjects.split_first().ok_or_else(|| args.unknown(&report))?;
    console::print(&match args.output {
        OutputFormat::Text => transcript::show(&report, subject, others),
        OutputFormat::Json => {
            let ShownResult { node, finding } = subject;
            let rerun = transcript::rerun(&report, node, finding);
            let mut shown =
                serde_json::json!({"schema": "gauntlet.show/1", "node": node, "finding": finding, "rerun": rerun});
            if finding.is_some() {
                shown["node"]["findings"] = serde_json::json!([finding]);
            }
            format!("{shown:#}\n")
        }
    })?;
    Ok(Exit::Pass)
}

impl ShowArgs {
    /// All that the id names, worst first.
    fn find<'a>(&self, report: &'a Report) -> Result<Vec<ShownResult<'a>>, Box<Problem>> {
        let called = |node: &NodeReport, name: &str| node.id == name || node.name == name;
        let nodes = || report.nodes.iter().filter(|node| self.node.as_ref().is_none_or(|name| called(node, name)));
        if let Some(name) = self.node.as_ref().filter(|_| nodes().next().is_none()) {
            let problem = Problem::new(format!("the report has no node `{}`", redact::name(name)));
            return Err(problem.suggest(name, report.nodes.iter().map(|node| redact::name(&node.id))).into());
        }
        let findings = nodes().flat_map(|node| {
            let named = node.outcome.findings.iter().filter(|finding| finding.test_id == self.id);
            named.map(move |finding| ShownResult { node, finding: Some(finding) })
        });
        let mut subjects: Vec<_> = findings.collect();
        if subjects.is_empty() {
            // A mission has one finding, and that holds its transcript.
            let subject = |node: &'a NodeReport| ShownResult {
                node,
                finding: node.outcome.score.as_ref().and(node.outcome.findings.first()),
            };
            subjects.extend(nodes().filter(|node| called(node, &self.id)).map(subject));
        }
        subjects.sort_by_key(|subject| Reverse(subject.status()));
        Ok(subjects)
    }

    fn unknown(&self, report: &Report) -> Problem {
        let ids =
            report.nodes.iter().flat_map(|node| node.outcome.findings.iter().map(|it| &it.test_id).chain([&node.id]));
        let ids: BTreeSet<_> = ids.map(|id| redact::name(id)).filter(|id| *id != self.id).collect();
        let within = self.node.as_ref().map(|node| format!(" in `{node}`")).unwrap_or_default();
        Problem::new(redact::name(&format!("the report has no result `{}`{within}", self.id))).suggest(&self.id, ids)
    }
}
