//! `gauntlet plan apply`.

use std::{fs, path::PathBuf, sync::Arc};

use super::{PlanSource, pair, pods::PodArgs, secrets::SecretSettings};
use crate::{
    bundle::Signer,
    cache::{PlanMemos, SharedCache},
    cli::{
        EarlyExit, Exit, block_on, console,
        flags::{CacheDir, OutputFormat, gate_mode_override},
    },
    diagnostic::{Problem, lookups::Lookups, source},
    disk,
    engine::{self, Options, OutDir},
    graph::{Selection, Shard},
    llm::Tape,
    model::Workers,
    plan, report,
    schedule::Jobs,
};

pub const EXAMPLES: &str = "\
Examples:
  gauntlet plan apply                                  run gauntlet.kdl
  gauntlet plan apply nightly.kdl release --out out    run one gate's needs, and write every report
  gauntlet plan apply --where flavour=guarded          run some cells of the matrix
  gauntlet plan apply --dry-run                        say what would run, and why
  gauntlet plan apply --pods 8 --runner-image IMAGE    run the cells on Kubernetes

Exit codes: 0 pass, 1 fail, 2 bad plan or usage, 3 something broke, 130 interrupted.";

#[derive(Debug, clap::Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    source: PlanSource,
    /// Names or ids of the nodes to run, with what they need [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Run only the cells with this value of an axis
    #[arg(long = "where", value_name = "AXIS=VALUE", value_parser = pair)]
    cells: Vec<(String, String)>,
    /// Run only the probe or test with this id
    #[arg(long = "probe", value_name = "ID")]
    probes: Vec<String>,
    /// Run the Kth of N shares of the cells; `gauntlet merge` joins the reports
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,
    /// Nodes and sandboxes at once [default: 4 a core, from 16 to 128; tasks get one a core and one more]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    jobs: Option<u32>,
    /// Sandboxes that share each suite's probes, in place of the suite's own `workers`
    #[arg(long, value_name = "N|auto")]
    workers: Option<Workers>,
    /// Start nothing more after the first failure
    #[arg(long)]
    fail_fast: bool,
    /// Say what would run, and why
    #[arg(long)]
    dry_run: bool,
    /// Ask no registry: use the last digest known for each tag
    #[arg(long)]
    offline: bool,

    /// Run everything, whatever the cache holds
    #[arg(long, help_heading = "Cache")]
    force: bool,
    /// Clear the stored failures of what is run, here and in the shared cache, and try those trials again
    #[arg(long, help_heading = "Cache")]
    forget_failures: bool,
    #[command(flatten, next_help_heading = "Cache")]
    cache: CacheDir,
    /// Share results through s3://BUCKET/PREFIX or a folder, signed with GAUNTLET_CACHE_KEY
    #[arg(long, env = "GAUNTLET_CACHE_URL", value_name = "URL", help_heading = "Cache")]
    cache_url: Option<String>,
    /// Read the shared cache, and never write to it
    #[arg(long, help_heading = "Cache")]
    cache_read_only: bool,

    /// Save each model call in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "replay", help_heading = "Models")]
    record: Option<PathBuf>,
    /// Answer model calls from a folder that --record wrote
    #[arg(long, value_name = "DIR", help_heading = "Models")]
    replay: Option<PathBuf>,

    /// The format of standard output
    #[arg(short, long, value_enum, default_value_t, help_heading = "Output")]
    output: OutputFormat,
    /// Write report.json, junit.xml, report.sarif, report.html, summary.md, found/ and bundles/ here
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    out: Option<PathBuf>,
    /// Sign each mission bundle with this Ed25519 private key
    #[arg(long, value_name = "KEY", requires = "out", help_heading = "Output")]
    sign: Option<PathBuf>,

    #[command(flatten)]
    kubernetes: PodArgs,
}

pub fn run(mut args: ApplyArgs) -> Result<Exit, EarlyExit> {
    // `plan apply release` names a target of the default plan, unless a plan has that name.
    let is_target = |word: &mut PathBuf| {
        word.extension().is_none_or(|it| it != "kdl") && plan::find(word).is_none() && plan::find_default().is_some()
    };
    if let Some(target) = args.source.plan.take_if(is_target) {
        args.targets.insert(0, target.to_string_lossy().into_owned());
    }
    let last_report = args.cache.last_report();
    if let Some(dir) = args.out.as_ref().filter(|_| !args.dry_run) {
        // Before anything can go wrong. And it is better to learn of a bad folder now than after an hour's run.
        OutDir(dir.clone()).clear().map_err(|error| EarlyExit::broken(*console::unwritable(dir, &error)))?;
        fs::create_dir_all(dir).map_err(|error| console::unwritable(dir, &error))?;
    }
    let mut options = args.options()?;
    let signer = args.sign.as_deref().map(Signer::load).transpose().map_err(Problem::from)?;
    let path = args.source.path()?;
    let memos = options.memos.insert(PlanMemos::new(&options.cache_dir, &path, args.force));
    let read = || memos.while_reading(|| args.source.load(&path, Some(memos.as_ref())));
    let (loaded, lookups) =
        if args.kubernetes.pods.is_some() { Lookups::noted(read) } else { (read(), Lookups::default()) };
    let (graph, secrets) = loaded?;
    options.pods = args.kubernetes.options(&args.source, &path, lookups, args.jobs)?.map(Arc::new);
    if let Some(out) = options.out.as_ref().filter(|_| !args.dry_run) {
        if let Some(file) = graph.nodes.iter().find_map(|node| out.found_probe_of(&node.work)) {
            let problem = Problem::new(format!("the plan uses `{file}`, which this run would remove"));
            return Err(problem.help("copy it to a folder of your own, and `use` the copy").into());
        }
        out.clear_found().map_err(|error| EarlyExit::broken(*console::unwritable(&out.0, &error)))?;
    }
    let selection = Selection { targets: args.targets.clone(), cells: args.cells.clone(), probes: args.probes.clone() };
    let planned = graph.nodes.len();
    let mut part = selection.apply(graph)?;
    let is_narrowed = part.graph.nodes.len() < planned || !args.probes.is_empty();
    args.workers.into_iter().for_each(|workers| part.graph.set_workers(workers));
    let outline = args.shard.map(|shard| engine::outline(&part.graph, shard, &options));
    if let Some(shard) = args.shard {
        part = shard.apply(part);
    }
    if args.dry_run {
        let path = part.graph.path.clone();
        let forecasts = block_on(engine::preview(part, options, report::progress()))?;
        console::print(&match args.output {
            OutputFormat::Text => report::forecast::text(&forecasts),
            OutputFormat::Json => report::forecast::json(&path, &forecasts),
        })?;
        return Ok(Exit::Pass);
    }
    let tests_agents = part.graph.nodes.iter().any(|node| node.work.kind().is_cell());
    if tests_agents {
        // If this run leaves no report, `gauntlet show` must say so, and not show an older one.
        let _ = fs::remove_file(&last_report);
    }

    let mut report = block_on(engine::apply_part(part, options, report::progress()))?;
    (report.run.flags, report.run.shard) = (args.flags(&secrets), outline);
    report.run.selection = if is_narrowed { args.selection() } else { Vec::new() };
    if tests_agents {
        let _ = disk::write_atomically(&last_report, report::json(&report).as_bytes());
    }
    let bundles = args.out.as_ref().map(|dir| report::write_bundles(&dir.join("bundles"), &report, signer.as_ref()));
    console::conclude(&report, args.output, args.out.as_deref(), bundles.unwrap_or(Ok(())))
}

impl ApplyArgs {
    fn options(&self) -> Result<Options, EarlyExit> {
        let usual = Options::new(self.cache.path());
        let url = self.cache_url.as_ref().filter(|url| !url.is_empty());
        let tape = match (&self.record, &self.replay) {
            (Some(dir), _) => Tape::Record(dir.clone()),
            (_, Some(dir)) if dir.is_dir() => Tape::Replay(dir.clone()),
            (_, Some(dir)) => Err(source::missing(dir).help("make the recording with --record"))?,
            (None, None) => Tape::Live,
        };
        Ok(Options {
            out: self.out.clone().map(OutDir),
            remote: url.map(|url| SharedCache::open(url, self.cache_read_only)).transpose()?.map(Arc::new),
            jobs: self.jobs.map_or(usual.jobs, |jobs| Jobs::exactly(jobs as usize)),
            force: self.force,
            forget_failures: self.forget_failures,
            fail_fast: self.fail_fast,
            offline: self.offline,
            gate_mode: gate_mode_override()?,
            tape,
            ..usual
        })
    }

    /// The words that chose what to run.
    fn selection(&self) -> Vec<String> {
        let cells = self.cells.iter().flat_map(|(axis, value)| ["--where".into(), format!("{axis}={value}")]);
        let probes = self.probes.iter().flat_map(|id| ["--probe".into(), id.clone()]);
        self.targets.iter().cloned().chain(cells).chain(probes).collect()
    }

    /// What a rerun needs to mean the same plan. A value may be a secret, and a report holds none.
    fn flags(&self, secrets: &SecretSettings) -> Vec<String> {
        let set = self.source.set.iter().map(|pair| ("--set", secrets.shown(pair)));
        let backend = self.source.backend.map(|backend| ("--backend", backend.to_string()));
        let replay = self.replay.as_ref().map(|dir| ("--replay", source::display(dir)));
        set.chain(backend).chain(replay).flat_map(|(flag, value)| [flag.to_owned(), value]).collect()
    }
}
