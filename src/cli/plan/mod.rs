//! `gauntlet plan`.

mod apply;
mod pods;
mod secrets;

use std::path::{Path, PathBuf};

pub use pods::read_again;
use secrets::SecretSettings;

use super::{
    EarlyExit, Exit, console,
    flags::{BadFlagValue, keyword},
};
use crate::{
    diagnostic::Problem,
    graph::{Format, Graph},
    model::{Backend, Keyword, Kind},
    plan::{self, Memo, Overrides},
    report::words,
};

#[derive(Debug, clap::Args)]
pub struct PlanArgs {
    #[command(subcommand)]
    command: PlanCommand,
}

#[derive(Debug, clap::Subcommand)]
enum PlanCommand {
    /// Run the plan, or the targets and what they need
    #[command(after_help = apply::EXAMPLES)]
    Apply(Box<apply::ApplyArgs>),
    /// Report every error in the plan and the files that it names; runs nothing
    Check(PlanSource),
    /// Show the expanded graph; runs nothing
    #[command(after_help = "Example:\n  gauntlet plan graph --format dot | dot -Tsvg > plan.svg")]
    Graph {
        #[command(flatten)]
        source: PlanSource,
        /// How to draw it
        #[arg(long, value_parser = keyword::<Format>(), default_value = "tree")]
        format: Format,
    },
}

/// Which plan, and what the command line changes about it.
#[derive(Debug, clap::Args)]
struct PlanSource {
    /// A path, or a name under plans/ [default: gauntlet.kdl, then plans/canonical.kdl]
    plan: Option<PathBuf>,
    /// Override a variable
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// Use this back end for every sandbox
    #[arg(long, value_parser = keyword::<Backend>())]
    backend: Option<Backend>,
}

fn pair(text: &str) -> Result<(String, String), BadFlagValue> {
    let (name, value) = text.split_once('=').ok_or(BadFlagValue::Pair)?;
    Ok((name.to_owned(), value.to_owned()))
}

impl PlanSource {
    fn path(&self) -> Result<PathBuf, Box<Problem>> {
        let Some(name) = &self.plan else {
            let none =
                || Problem::new("there is no gauntlet.kdl here").help("name a plan, or write one with `gauntlet init`");
            return Ok(plan::find_default().ok_or_else(none)?);
        };
        plan::find(name).ok_or_else(|| {
            let listed = [".", "plans"].into_iter().filter_map(|dir| std::fs::read_dir(dir).ok()).flatten().flatten();
            let mut plans: Vec<_> =
                listed.filter_map(|it| it.file_name().into_string().ok()).filter(|it| it.ends_with(".kdl")).collect();
            plans.sort();
            let problem = Problem::new(format!("there is no plan `{}`, here or under plans/", name.display()));
            problem.help("write one with `gauntlet init`").suggest(&name.to_string_lossy(), plans).into()
        })
    }

    fn load(&self, path: &Path, memo: Option<&dyn Memo>) -> Result<(Graph, SecretSettings<'_>), EarlyExit> {
        // A problem with the plan may quote a value.
        SecretSettings::evident(&self.set);
        let overrides = Overrides { set: self.set.clone(), backend: self.backend };
        let loaded = plan::load(path, &overrides, memo)?;
        loaded.warnings.chunks(1).for_each(console::print_problems);
        let mut plan = loaded.plan;
        let secrets = SecretSettings::in_plan(&self.set, &plan);
        secrets.rename_cells(&mut plan);
        Ok((Graph::new(plan), secrets))
    }
}

pub fn run(args: PlanArgs) -> Result<Exit, EarlyExit> {
    match args.command {
        PlanCommand::Apply(args) => return apply::run(*args),
        PlanCommand::Check(source) => console::print(&summary(&source.load(&source.path()?, None)?.0))?,
        PlanCommand::Graph { source, format } => console::print(&source.load(&source.path()?, None)?.0.draw(format))?,
    }
    Ok(Exit::Pass)
}

fn summary(graph: &Graph) -> String {
    let counts = Kind::ALL.iter().filter_map(|kind| {
        let count = graph.nodes.iter().filter(|node| node.work.kind() == *kind).count();
        let noun = if kind.is_cell() { format!("{kind} cell") } else { kind.to_string() };
        (count > 0).then(|| words::count(count, &noun))
    });
    format!("{} is valid: {}\n", crate::redact::name(&graph.path), counts.collect::<Vec<_>>().join(", "))
}
