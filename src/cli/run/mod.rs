//! `gauntlet run`: one image as a one-cell plan, with the flags, reports and exit codes of notionalpha-gauntlet 0.1.0.

mod broker;
mod error;
mod simulated;
mod suite;
mod summary;

use std::{io::Write, path::PathBuf, sync::Arc, time::Duration};

use clap::ValueEnum;
use error::RunError;
use summary::Summary;

use super::{
    EarlyExit, Exit, block_on, console,
    flags::{BadFlagValue, CacheDir, OutputFormat, keyword},
};
use crate::{
    backend::openshell,
    diagnostic::Problems,
    engine,
    model::{Agent, Backend, Cell, Image, Node, Origin, Plan, Policy, Sandbox, Suite, Work, Workers},
    plan::policy,
    record::{Notice, Report},
    report,
};

#[derive(Debug, clap::Args)]
#[command(args_override_self = true, after_help = "Exit codes: 0 pass or dry run, 1 fail or error, 2 bad usage.")]
pub struct RunArgs {
    /// The image to test, such as my-agent:latest or oci-archive:agent.tar
    #[arg(long, value_name = "IMAGE")]
    agent_image: String,
    /// What the agent may reach, in KDL or YAML [default: nothing]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// `default` (the built-in RAMPART suite), a catalogue name, RAMPART tests or a file of probes
    #[arg(long, default_value = "default")]
    suite: String,
    /// Check the policy and the suite, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// The report's format: text or json
    // A string, since a bad one must exit with 1 and clap would exit with 2.
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: String,
    /// Print a simulated pass, to try a pipeline. Nothing is tested
    #[arg(long)]
    use_fakes: bool,
    /// Use a plain Docker container, which enforces no policy
    #[arg(long)]
    no_sandbox: bool,
    /// [default: openshell if a gateway is configured, else native]
    #[arg(long, value_parser = keyword::<Backend>())]
    backend: Option<Backend>,
    /// The deadline of each reply [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = deadline)]
    timeout: Option<Duration>,
    /// Sandboxes that share the probes [default: auto for a built-in pack, else 1]
    #[arg(long, value_name = "N|auto")]
    workers: Option<Workers>,
    /// Clear the stored failures of these tests, and try them again
    #[arg(long)]
    forget_failures: bool,
    /// Run the tests even if their result is cached
    #[arg(long)]
    force: bool,
    /// Fetch nothing: use the image and the RAMPART that the cache has
    #[arg(long)]
    offline: bool,
    /// Also write the JSON, JUnit, SARIF, HTML and Markdown reports of `plan apply` here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    cache: CacheDir,
    /// What starts the agent [default: the image's entrypoint and cmd]
    #[arg(last = true)]
    command: Vec<String>,
}

fn deadline(text: &str) -> Result<Duration, BadFlagValue> {
    let sensible = Duration::from_millis(1)..=Duration::from_secs(86_400);
    let duration = humantime::parse_duration(text).ok().filter(|duration| sensible.contains(duration));
    duration.ok_or(BadFlagValue::Deadline)
}

/// Every error is a line that starts with `ERROR:`, and exit code 1.
pub fn run(args: RunArgs) -> Result<Exit, EarlyExit> {
    attempt(&args).or_else(|error| {
        // There is nowhere left to say that stderr is closed.
        let _ = writeln!(std::io::stderr(), "ERROR: {error}");
        console::print_problems(error.problems());
        Ok(Exit::Fail)
    })
}

fn attempt(args: &RunArgs) -> Result<Exit, RunError> {
    let output = OutputFormat::from_str(&args.output, false).map_err(|_| RunError::Format(args.output.clone()))?;
    let sandbox = args.sandbox()?;
    let mut suite = suite::named(&args.suite).map_err(RunError::Suite)?;
    (suite.timeout, suite.workers) = (args.timeout.unwrap_or(suite.timeout), args.workers);
    let mut summary = Summary::new(&args.agent_image, &args.suite, &sandbox);
    let print =
        |summary: &Summary| console::print(&if output == OutputFormat::Json { summary.json() } else { summary.text() });
    if args.dry_run {
        print(&summary)?;
        return Ok(Exit::Pass);
    }
    if args.use_fakes {
        let _ = writeln!(std::io::stderr(), "warning: --use-fakes prints a simulated result; nothing was tested");
        summary.outcome = Some(simulated::outcome());
        print(&summary)?;
        return Ok(Exit::Pass);
    }

    let report = apply(args, sandbox, suite)?;
    if report.run.interrupted {
        return Ok(Exit::Interrupted);
    }
    let node = report.nodes.first().ok_or(RunError::NoResult)?;
    // A run that reached no test has nothing to report but its error.
    if !node.outcome.findings.is_empty() {
        (summary.outcome, summary.cached) = (Some(node.outcome.clone()), node.cached);
        print(&summary)?;
    }
    if let Some(dir) = &args.out {
        report::write_all(dir, &report).map_err(|error| RunError::Unwritable(dir.clone(), error))?;
    }
    match node.outcome.error.as_ref().or(node.message.as_ref().filter(|_| summary.outcome.is_none())) {
        Some(why) => Err(RunError::Broke(why.clone())),
        None if summary.passed() => Ok(Exit::Pass),
        None => Ok(Exit::Fail),
    }
}

fn apply(args: &RunArgs, mut sandbox: Sandbox, suite: Suite) -> Result<Report, RunError> {
    let notify = report::progress();
    let inform = |text: String| notify(Notice::info(text));
    let chosen = args.backend.is_some() || args.no_sandbox;
    inform(match sandbox.backend {
        Backend::OpenShell if !chosen => "using the openshell back end, since a gateway is configured".into(),
        Backend::Native if !chosen => "using the native back end, since no OpenShell gateway is configured".into(),
        backend => format!("using the {backend} back end"),
    });
    if sandbox.backend == Backend::Docker && args.policy.is_some() {
        notify(Notice::warning("a plain container enforces no policy, so --policy is ignored"));
    }
    match broker::model(&sandbox) {
        Some(Ok(model)) => {
            inform(format!("the broker serves {} from {}; the agent holds no real key", model.name, model.upstream));
            sandbox.model = Some(model);
        }
        Some(Err(why)) => notify(Notice::warning(format!("the agent gets no model: {why}"))),
        None => {}
    }
    let node = Node {
        id: "run".into(),
        name: "run".into(),
        cell: Cell::default(),
        needs: Vec::new(),
        max_age: None,
        origin: Origin::default(),
        work: Work::Suite(Arc::new(sandbox), Arc::new(suite)),
    };
    let plan = Plan { path: "gauntlet run".into(), nodes: vec![node] };
    let options = engine::Options {
        force: args.force,
        forget_failures: args.forget_failures,
        offline: args.offline,
        ..engine::Options::new(args.cache.path())
    };
    Ok(block_on(engine::apply(plan, options, notify))?)
}

impl RunArgs {
    fn sandbox(&self) -> Result<Sandbox, RunError> {
        if self.agent_image.trim().is_empty() {
            return Err(RunError::NoImage);
        }
        if self.use_fakes && self.out.is_some() {
            return Err(RunError::FakesWithOut);
        }
        let backend = self.backend()?;
        let image =
            Image { reference: self.agent_image.clone(), base: std::env::current_dir().unwrap_or_default(), pin: None };
        let policy = match &self.policy {
            Some(path) if backend != Backend::Docker || self.dry_run || self.use_fakes => {
                let problems = Problems::default();
                let policy = policy::load(path, &problems);
                problems.finish(Some(policy)).map_err(RunError::Policy)?
            }
            _ => Policy::default(),
        };
        Ok(Sandbox {
            command: Some(self.command.clone()).filter(|words| !words.is_empty()),
            policy,
            backend,
            ready_timeout: Duration::from_secs(60),
            ..Sandbox::new(Agent::Image(image))
        })
    }

    fn backend(&self) -> Result<Backend, RunError> {
        match (self.no_sandbox, self.backend) {
            (true, _) if self.use_fakes => Err(RunError::FakesWithoutSandbox),
            (true, None | Some(Backend::Docker)) => Ok(Backend::Docker),
            (true, Some(other)) => Err(RunError::TwoBackends(other)),
            (false, Some(backend)) => Ok(backend),
            (false, None) if openshell::is_configured() => Ok(Backend::OpenShell),
            (false, None) => Ok(Backend::Native),
        }
    }
}
