//! An [`AttackMap`] for a terminal.

use anstyle::Style;

use super::{
    attack_map::{AttackMap, OpenPath, short},
    page::{self, BOLD, DIM, PLAIN, TextPage},
};
use crate::record::Status;

const MOST_MAPS: usize = 6;
const MOST_PATHS: usize = 12;

/// `tone` gives an open path its colour.
pub fn draw(page: &mut TextPage, maps: &[AttackMap], tone: impl Fn(&OpenPath) -> Style) {
    for map in maps.iter().take(MOST_MAPS) {
        page.gap();
        page.line(0, &[(BOLD, "Attack paths"), (DIM, &map.label)]);
        let paths = map.open_paths();
        let shown = &paths[..paths.len().min(MOST_PATHS)];
        let titles = ["  untrusted text from", "  makes the model call", "  which reaches"];
        let titles = titles.map(|title| (DIM, title.to_owned())).to_vec();
        let table: Vec<_> = [titles].into_iter().chain(shown.iter().map(|path| row(path, tone(path)))).collect();
        if !shown.is_empty() && page.fits(2 + page::table_width(&table)) {
            page.table(2, &table);
        } else {
            shown
                .iter()
                .for_each(|path| page.line(2, &[(tone(path), page::mark(Status::Fail)), (PLAIN, &path.line())]));
        }
        page.more(2, paths.len() - shown.len(), "more; `--out DIR` writes them all");
        for (status, remark) in map.remarks() {
            let style = if status == Status::Skipped { DIM } else { PLAIN };
            page.line(2, &[(page::colour(status), page::mark(status)), (style, &remark)]);
        }
    }
    page.more(0, maps.len().saturating_sub(MOST_MAPS), "more with a map; `--out DIR` writes them");
}

fn row(path: &OpenPath, style: Style) -> Vec<(Style, String)> {
    let start = format!("{} {}", page::mark(Status::Fail), path.start());
    let tool = path.tool.map_or_else(|| "(no particular tool)".into(), short);
    let later = [tool, path.end()].into_iter().filter(|cell| !cell.is_empty()).map(|cell| format!("→ {cell}"));
    [start].into_iter().chain(later).map(|cell| (style, cell)).collect()
}
