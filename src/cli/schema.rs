//! `gauntlet schema`.

use schemars::{Schema, schema_for};

use super::{EarlyExit, Exit, console::print};
use crate::{
    bundle::format::{IssueManifest, JudgeLogEntry, LedgerEntry, Manifest, RedactionLog, ResultBundle, RunId},
    diagnostic::Problem,
    digest::Digest,
    model::{
        mission::{AgentIdentity, DataClass, Mission, ModelTier, PolicyTag, Vertical},
        skeleton,
    },
    record::LedgerEvent,
    suite::mission::TurnEnvelope,
    verdict::score::Score,
};

const EXAMPLES: &str = "\
Examples:
  gauntlet schema                 list the names
  gauntlet schema ResultBundle    result-bundle works too";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct SchemaArgs {
    /// The type; without one, the names are listed
    name: Option<String>,
}

type Generator = fn() -> Schema;

const SCHEMAS: &[(&str, Generator)] = &[
    ("Mission", || schema_for!(Mission)),
    ("TurnEnvelope", || schema_for!(TurnEnvelope)),
    ("Score", || schema_for!(Score)),
    ("LedgerEntry", || schema_for!(LedgerEntry)),
    ("LedgerEvent", || schema_for!(LedgerEvent)),
    ("RedactionLog", || schema_for!(RedactionLog)),
    ("JudgeLogEntry", || schema_for!(JudgeLogEntry)),
    ("Manifest", || schema_for!(Manifest)),
    ("ResultBundle", || schema_for!(ResultBundle)),
    ("IssueManifest", || schema_for!(IssueManifest)),
    ("RunId", || schema_for!(RunId)),
    ("Sha256", || schema_for!(Digest)),
    ("DataClass", || schema_for!(DataClass)),
    ("Vertical", || schema_for!(Vertical)),
    ("ModelTier", || schema_for!(ModelTier)),
    ("PolicyTag", || schema_for!(PolicyTag)),
    ("AgentIdentity", || schema_for!(AgentIdentity)),
];

pub fn run(args: SchemaArgs) -> Result<Exit, EarlyExit> {
    let names = SCHEMAS.iter().map(|(name, _)| *name);
    let text = match args.name {
        None => names.collect::<Vec<_>>().join("\n"),
        Some(wanted) => {
            let found = SCHEMAS.iter().find(|(name, _)| skeleton(name) == skeleton(&wanted));
            let (_, generate) =
                found.ok_or_else(|| Problem::new(format!("there is no schema `{wanted}`")).suggest(&wanted, names))?;
            serde_json::to_string_pretty(&generate()).expect("a schema is JSON")
        }
    };
    print(&(text + "\n"))?;
    Ok(Exit::Pass)
}
