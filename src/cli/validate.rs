//! `gauntlet validate`.

use std::{
    fmt::Write,
    io,
    path::{Path, PathBuf},
};

use super::{EarlyExit, Exit, console::print, flags::OutputFormat};
use crate::{
    bundle::{self, BundleFinding, Level, Trust, Validation, Verifier},
    diagnostic::{Problem, source},
    plan, redact,
};

const EXAMPLES: &str = "\
Examples:
  gauntlet validate results/bundles/H1
  gauntlet validate result-bundle.json --key ci.pub -o json";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ValidateArgs {
    /// A bundle's folder, or its result-bundle.json
    bundle: PathBuf,
    #[command(flatten)]
    trust: TrustArgs,
    #[arg(short, long, value_enum, default_value_t)]
    output: OutputFormat,
}

/// What an auditor brings to a bundle.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct TrustArgs {
    /// Require a signature by this Ed25519 public key (PEM)
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Mark the mission again by this spec; built-in missions need none
    #[arg(long, value_name = "FILE")]
    spec: Vec<PathBuf>,
}

impl TrustArgs {
    pub fn load(&self) -> Result<Trust, EarlyExit> {
        Ok(Trust {
            key: self.key.as_deref().map(Verifier::load).transpose().map_err(Problem::from)?,
            specs: self.spec.iter().map(|path| plan::mission::load(path)).collect::<Result<_, _>>()?,
        })
    }
}

pub fn run(args: ValidateArgs) -> Result<Exit, EarlyExit> {
    let validation = validate(&args.bundle, &args.trust.load()?)?;
    print(&match args.output {
        OutputFormat::Json => format!("{:#}\n", serde_json::json!(validation)),
        OutputFormat::Text => {
            let mut text = describe(&args.bundle, &validation.findings);
            let errors = validation.findings.iter().filter(|finding| finding.severity == Level::Error).count();
            text += &match errors {
                0 => format!("valid: {} of {} missions pass\n", validation.tally.passed, validation.tally.missions),
                1 => "not valid: 1 error\n".into(),
                _ => format!("not valid: {errors} errors\n"),
            };
            text
        }
    })?;
    Ok(if validation.ok { Exit::Pass } else { Exit::Fail })
}

pub fn validate(path: &Path, trust: &Trust) -> Result<Validation, EarlyExit> {
    bundle::validate_path(path, trust).map_err(|error| {
        let problem = match error.kind() {
            io::ErrorKind::NotFound => source::missing(path),
            _ => source::unreadable(path, error),
        };
        problem
            .help("name a bundle's folder or its result-bundle.json; `plan apply --out DIR` writes DIR/bundles/")
            .into()
    })
}

/// A line for each finding, in the form that editors and CI logs link.
pub fn describe<'a>(bundle: &Path, findings: impl IntoIterator<Item = &'a BundleFinding>) -> String {
    let mut text = String::new();
    for BundleFinding { severity, code, message, file, line } in findings {
        let path = if bundle.is_dir() { bundle.join(file) } else { bundle.to_owned() };
        let _ = writeln!(text, "{}:{line}: {severity}[{code}]: {message}", redact::name(&source::display(&path)));
    }
    text
}
