//! Showing a [`Report`].

mod attack_map;
mod benchmarks;
mod bundles;
mod causes;
pub mod diff;
pub mod forecast;
mod found;
mod grid;
mod html;
mod json;
mod junit;
mod map_text;
mod markdown;
pub mod page;
mod progress;
mod risks;
mod sarif;
mod standing;
mod tally;
mod text;
pub mod transcript;
pub mod waivers;
pub mod words;

use std::{io, path::Path};

pub use bundles::write_bundles;
pub use json::{json, read};
pub use progress::progress;
pub use text::text;

use crate::{disk::write_atomically, record::Report};

/// Writes `report.json`, `junit.xml`, `report.sarif`, `report.html`, `summary.md` and `found/`.
pub fn write_all(dir: &Path, report: &Report) -> io::Result<()> {
    tracing::debug!(dir = %dir.display(), "writing the reports");
    let write = |name: &str, text: String| write_atomically(&dir.join(name), text.as_bytes());
    // One that cannot be written must not leave the others as an earlier run wrote them.
    let written = [
        write(json::FILE, json(report)),
        write("junit.xml", junit::junit(report)),
        write("report.sarif", sarif::sarif(report)),
        write("report.html", html::html(report)),
        write("summary.md", markdown::markdown(report)),
        found::write_found(dir, report),
    ];
    written.into_iter().collect()
}
