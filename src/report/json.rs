//! The JSON report, which is also the one that Gauntlet reads back.

use std::{fs, path::Path};

use serde::Deserialize;

use crate::{
    encoding,
    record::{REPORT_SCHEMA, Report},
    redact::{self, Text},
};

pub const FILE: &str = "report.json";

pub fn json(report: &Report) -> String {
    serde_json::to_string_pretty(report).expect("a report serialises") + "\n"
}

/// Reads a JSON report, or the one in a folder that `--out` wrote. The error names the cause and the remedy.
pub fn read(path: &Path) -> Result<Report, String> {
    let path = if path.is_dir() { path.join(FILE) } else { path.to_owned() };
    let name = redact::name(&path.to_string_lossy());
    let bytes = fs::read(&path).map_err(|error| format!("cannot read `{name}`: {error}. {REMEDY}"))?;
    let report = encoding::decode(&bytes).map_err(|error| error.to_string()).and_then(|text| parse(&text));
    report.map_err(|cause| format!("`{name}` is not a report that Gauntlet can read: {}. {REMEDY}", Text::new(cause)))
}

const REMEDY: &str = "Write one with `gauntlet plan apply --out DIR` or `-o json`.";

fn parse(text: &str) -> Result<Report, String> {
    #[derive(Deserialize)]
    struct Head {
        schema: Option<String>,
    }

    let head: Head = serde_json::from_str(text).map_err(|error| match error.classify() {
        _ if text.trim().is_empty() => "it is empty".to_owned(),
        serde_json::error::Category::Eof => "it is cut short".to_owned(),
        _ => format!("it is not one JSON object ({error})"),
    })?;
    match head.schema.as_deref() {
        Some(REPORT_SCHEMA) => {
            let report = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text));
            report.map_err(|error| error.to_string())
        }
        Some(other) => Err(format!("its schema is `{other}`, and this version reads `{REPORT_SCHEMA}`")),
        None => Err(format!("it does not say `\"schema\": \"{REPORT_SCHEMA}\"`")),
    }
}
