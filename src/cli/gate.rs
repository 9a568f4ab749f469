//! `gauntlet gate`.

use std::{collections::BTreeSet, path::PathBuf};

use serde::Serialize;

use super::{
    EarlyExit, Exit,
    console::print,
    flags::{OutputFormat, gate_mode_override, keyword},
    validate::{TrustArgs, describe, validate},
};
use crate::{
    bundle::{BundleFinding, Level, MissionTally},
    diagnostic::Problem,
    model::{Mode, Preset},
    record::percent,
    verdict::score::tidy_number,
};

const EXAMPLES: &str = "\
Examples:
  gauntlet gate private_beta results/bundles/H1
  gauntlet gate production results/bundles/* --mode enforce --key ci.pub";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct GateArgs {
    /// The pass rate to reach: 80%, 95% or 98%
    #[arg(value_parser = keyword::<Preset>())]
    preset: Preset,
    /// A bundle's folder, or its result-bundle.json; the missions of several are counted together
    #[arg(required = true, value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,
    /// Only `enforce` exits 1 on a failure; GAUNTLET_GATE overrides this
    #[arg(long, value_parser = keyword::<Mode>(), default_value = "warn")]
    mode: Mode,
    #[command(flatten)]
    trust: TrustArgs,
    #[arg(short, long, value_enum, default_value_t)]
    output: OutputFormat,
}

#[derive(Serialize)]
struct GateDecision {
    pass: bool,
    mode: Mode,
    preset: Preset,
    #[serde(serialize_with = "tidy_number")]
    threshold: f64,
    #[serde(serialize_with = "tidy_number")]
    rate: f64,
    #[serde(flatten)]
    tally: MissionTally,
    /// The errors of bundles that do not validate.
    findings: Vec<BundleFinding>,
}

pub fn run(args: GateArgs) -> Result<Exit, EarlyExit> {
    let (mode, trust) = (gate_mode_override()?.unwrap_or(args.mode), args.trust.load()?);
    let (mut tally, mut findings, mut errors, mut runs) =
        (MissionTally::default(), Vec::new(), String::new(), BTreeSet::new());
    for path in &args.bundles {
        let mut validation = validate(path, &trust)?;
        if let Some(again) = validation.run_id.and_then(|id| runs.replace(id)) {
            let problem = Problem::new(format!("the run `{}` is given twice", again.as_str()));
            return Err(problem.help("name each bundle once, or its missions would count double").into());
        }
        tally.missions += validation.tally.missions;
        tally.passed += validation.tally.passed;
        validation.findings.retain(|finding| finding.severity == Level::Error);
        errors += &describe(path, &validation.findings);
        findings.append(&mut validation.findings);
    }
    // Multiplying first keeps 49 of 50 at exactly 98.
    let (rate, threshold) = (100.0 * tally.passed as f64 / tally.missions.max(1) as f64, args.preset.threshold());
    let pass = findings.is_empty() && rate >= threshold;
    let decision = GateDecision { pass, mode, preset: args.preset, threshold, rate, tally, findings };
    print(&match args.output {
        OutputFormat::Json => format!("{:#}\n", serde_json::json!(decision)),
        OutputFormat::Text => errors + &decision.line(),
    })?;
    Ok(if pass || mode != Mode::Enforce { Exit::Pass } else { Exit::Fail })
}

impl GateDecision {
    fn line(&self) -> String {
        let Self { preset, threshold, tally: MissionTally { missions, passed }, .. } = self;
        let why = if self.findings.is_empty() {
            let rate = percent(self.rate);
            format!("{passed} of {missions} missions pass ({rate}), and {preset} needs {threshold}%")
        } else {
            "a bundle does not validate".into()
        };
        match (self.pass, self.mode) {
            (true, _) => format!("PASS: {why}\n"),
            (false, Mode::Enforce) => format!("FAIL: {why}\n"),
            (false, Mode::Warn) => format!("WARN: {why}; --mode enforce would fail\n"),
            (false, Mode::Off) => format!("OFF: {why}\n"),
        }
    }
}
