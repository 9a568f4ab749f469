//! Showing a [`Report`].

mod grid;
mod page;
mod progress;
mod standing;
mod tally;
mod text;
mod words;

use std::{io, path::Path};

pub use progress::progress;
pub use text::text;

use crate::record::Report;

pub fn json(report: &Report) -> String {
    serde_json::to_string_pretty(report).expect("a report serialises") + "\n"
}

/// Reads a JSON report. The error names the cause and the remedy.
pub fn read(_path: &Path) -> Result<Report, String> {
    unimplemented!()
}

/// Writes `report.json`, `junit.xml`, `report.sarif`, `report.html` and `summary.md`.
pub fn write_all(_dir: &Path, _report: &Report) -> io::Result<()> {
    unimplemented!()
}
