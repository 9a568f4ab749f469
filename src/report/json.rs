//! The JSON report, which is also the one that Gauntlet reads back.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    benchmarks::{self, BenchmarkRow},
    tally,
};
use crate::{
    diagnostic::Problem,
    encoding,
    record::{REPORT_SCHEMA, Report},
    redact::{self, Text},
};

pub const FILE: &str = "report.json";

pub fn json(report: &Report) -> String {
    /// Several things make a run partial, and a script should need to look at only one key.
    #[derive(Serialize)]
    struct Flagged<'a> {
        #[serde(flatten)]
        report: &'a Report,
        partial: bool,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        benchmarks: Vec<BenchmarkRow<'a>>,
    }

    let flagged = Flagged { report, partial: tally::partial(report).is_some(), benchmarks: benchmarks::rows(report) };
    serde_json::to_string_pretty(&flagged).expect("a report serialises") + "\n"
}

#[derive(Debug, thiserror::Error)]
pub enum ReadReportError {
    #[error("cannot read `{0}`: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("`{0}` is not a report that Gauntlet can read: {1}")]
    Invalid(PathBuf, ReportFlaw),
}

#[derive(Debug, thiserror::Error)]
pub enum ReportFlaw {
    #[error(transparent)]
    Encoding(#[from] encoding::Undecodable),
    #[error("it is empty")]
    Empty,
    #[error("it is cut short")]
    CutShort,
    #[error("it is not one JSON object ({0})")]
    NotJson(serde_json::Error),
    #[error("it does not say `\"schema\": \"{REPORT_SCHEMA}\"`")]
    NoSchema,
    #[error("its schema is `{0}`, and this version reads `{REPORT_SCHEMA}`")]
    OtherSchema(String),
    #[error(transparent)]
    Malformed(#[from] serde_path_to_error::Error<serde_json::Error>),
}

impl From<ReadReportError> for Problem {
    fn from(error: ReadReportError) -> Self {
        Self::new(redact::name(&Text::new(error.to_string())))
            .help("write one with `gauntlet plan apply --out DIR` or `-o json`")
    }
}

/// Reads a JSON report, or the one in a folder that `--out` wrote.
pub fn read(path: &Path) -> Result<Report, ReadReportError> {
    let path = if path.is_dir() { path.join(FILE) } else { path.to_owned() };
    tracing::debug!(path = %path.display(), "reading a report");
    match fs::read(&path) {
        Ok(bytes) => parse(&bytes).map_err(|flaw| ReadReportError::Invalid(path, flaw)),
        Err(error) => Err(ReadReportError::Unreadable(path, error)),
    }
}

fn parse(bytes: &[u8]) -> Result<Report, ReportFlaw> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: Option<String>,
    }

    let text = encoding::decode(bytes)?;
    let Versioned { schema } = serde_json::from_str(&text).map_err(|error| match error.classify() {
        _ if text.trim().is_empty() => ReportFlaw::Empty,
        serde_json::error::Category::Eof => ReportFlaw::CutShort,
        _ => ReportFlaw::NotJson(error),
    })?;
    match schema {
        Some(schema) if schema == REPORT_SCHEMA => {
            Ok(serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text))?)
        }
        Some(other) => Err(ReportFlaw::OtherSchema(other)),
        None => Err(ReportFlaw::NoSchema),
    }
}
