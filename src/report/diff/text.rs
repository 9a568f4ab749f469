//! A [`Diff`] for a terminal.

use anstyle::Style;

use super::{Change, Diff, ResultId, Shift};
use crate::report::{
    page::{BOLD, DIM, GREEN, PLAIN, RED, TextPage, YELLOW},
    words,
};

/// The most lines of one sort.
const LISTED: usize = 100;
const EVIDENCE_LINES: usize = 4;

pub fn text(diff: &Diff) -> String {
    let mut page = TextPage::for_stdout();
    changes(&mut page, "Fixed", (GREEN, "✓"), &diff.fixed, false);
    changes(&mut page, "Missing", (YELLOW, "-"), &diff.missing, false);
    changes(&mut page, "Newly failing", (RED, "✗"), &diff.newly_failing, true);
    let (real, noise): (Vec<_>, Vec<_>) = diff.rates.iter().partition(|shift| shift.significant);
    shifts(&mut page, "Pass rates that moved within noise", &noise);
    shifts(&mut page, "Pass rates that really changed", &real);
    page.gap();
    let counts = [
        (diff.newly_failing.len(), "newly failing"),
        (diff.fixed.len(), "fixed"),
        (diff.missing.len(), "missing"),
        (diff.still_failing, "still failing"),
        (diff.added, "new and passing"),
    ];
    page.line(0, &[(PLAIN, &words::list(counts.map(|(count, what)| format!("{count} {what}"))))]);
    let (style, result) = if diff.regression { (RED, "REGRESSION") } else { (GREEN, "NO REGRESSION") };
    page.verbatim(0, style.bold(), result);
    page.finish()
}

fn changes(page: &mut TextPage, title: &str, mark: (Style, &str), changes: &[Change], evidence: bool) {
    if !changes.is_empty() {
        page.heading(title);
    }
    for change in changes.iter().take(LISTED) {
        let [old, new] = [change.old, change.new].map(|status| status.map_or("absent".into(), |it| it.to_string()));
        let facts = words::list([format!("{old} → {new}").as_str(), if change.waived { "waived" } else { "" }]);
        line(page, mark, change.place, &facts);
        if evidence {
            page.quote(4, &change.evidence, EVIDENCE_LINES);
        }
    }
    page.more(2, changes.len().saturating_sub(LISTED), "more; `-o json` lists them all");
}

fn shifts(page: &mut TextPage, title: &str, shifts: &[&Shift]) {
    if !shifts.is_empty() {
        page.heading(title);
    }
    for Shift { place, old, new, p_value, significant, regression } in shifts.iter().take(LISTED) {
        let mark = match (significant, regression) {
            (true, true) => (RED, "↓"),
            (true, false) => (GREEN, "↑"),
            (false, _) => (DIM, "~"),
        };
        let chance = if *p_value < 0.001 { "p < 0.001".into() } else { format!("p = {p_value:.3}") };
        line(page, mark, *place, &format!("{} → {} ({old} → {new} trials, {chance})", old.percent(), new.percent()));
    }
    page.more(2, shifts.len().saturating_sub(LISTED), "more; `-o json` lists them all");
}

fn line(page: &mut TextPage, mark: (Style, &str), place: ResultId, facts: &str) {
    let within = place.test_id.map(|_| format!("in {}", place.node)).unwrap_or_default();
    page.line(2, &[mark, (BOLD, place.test_id.unwrap_or(place.node)), (PLAIN, &within), (DIM, facts)]);
}
