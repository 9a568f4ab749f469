//! The report for a terminal or a log. What matters most comes last, where the eye lands.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
};

use anstyle::Style;

use super::{
    attack_map::AttackMap,
    benchmarks,
    causes::{SharedCauses, further_remedy},
    grid::{self, Grid},
    map_text,
    page::{self, BOLD, CYAN, DIM, PLAIN, TextPage, YELLOW},
    risks::RiskCoverage,
    standing::{Standing, Standings, appearance, is_trouble, urgency},
    tally::{self, Totals},
    words,
};
use crate::{
    model::{Kind, Mode},
    record::{Finding, GateReport, NodeReport, Report, Status},
};

/// Up to this many cells, tasks, findings or rows of one sort are listed one by one. More are summed up.
const FEW: usize = 24;
/// The most nodes that did not pass to show, and the most findings to show evidence for.
const DETAILED: usize = 100;
/// The most findings that did not pass to name.
const NAMED: usize = 200;
const EVIDENCE_LINES: usize = 8;
const ERROR_LINES: usize = 60;
/// Stands in a table where nothing ran.
const NOTHING: &str = "·";
/// The indent that puts a line under a node's id.
const BODY: usize = 6;

/// The report for a terminal, with ANSI styles that `anstream` strips where they are not wanted.
pub fn text(report: &Report) -> String {
    let mut writer = Writer {
        page: TextPage::for_stdout(),
        standings: Standings::of(report),
        causes: SharedCauses::of(report),
        list_passes: tally::findings(report).count() <= FEW,
        named: 0,
        isolation: None,
        notes: HashSet::new(),
    };
    writer.nodes(report);
    writer.causes();
    writer.maps(report);
    writer.grid(&Grid::of(report));
    writer.benchmarks(report);
    writer.gates(report);
    writer.ending(report);
    writer.page.finish()
}

struct Writer<'a> {
    page: TextPage,
    standings: Standings<'a>,
    causes: SharedCauses<'a>,
    list_passes: bool,
    /// How many findings that did not pass have been shown.
    named: usize,
    /// The protections that were last spelt out.
    isolation: Option<String>,
    /// A sandbox's notes are the same in each of its cells, and are told once.
    notes: HashSet<&'a str>,
}

impl<'a> Writer<'a> {
    fn nodes(&mut self, report: &'a Report) {
        let with =
            |wanted: fn(&NodeReport) -> bool| report.nodes.iter().filter(|node| wanted(node)).collect::<Vec<_>>();
        let tasks = with(|node| node.kind == Kind::Task && node.status == Status::Pass);
        let cells = with(|node| node.kind.is_cell() && node.status == Status::Pass);
        let skipped = with(|node| node.kind != Kind::Gate && node.status == Status::Skipped);
        let mut troubled = with(|node| node.kind != Kind::Gate && is_trouble(node.status));

        if tasks.len() <= FEW {
            tasks.iter().for_each(|node| self.node(node));
        } else {
            self.summary(Status::Pass, &tasks, "task");
        }
        if cells.len() <= FEW {
            cells.iter().for_each(|node| self.node(node));
        } else {
            self.cells_by_isolation(&cells);
        }
        // If some must be left out, let it be those that block nothing, or in which nothing was seen to fail.
        troubled.sort_by_cached_key(|node| {
            let worst = node.outcome.findings.iter().map(urgency).min();
            (self.standings.node(node) != Standing::Blocking, Reverse(appearance(node)), worst)
        });
        troubled.iter().take(DETAILED).for_each(|node| self.node(node));
        self.page.gap();
        self.more(0, troubled.len().saturating_sub(DETAILED), "that did not pass");
        skipped.iter().take(FEW).for_each(|node| self.node(node));
        self.more(0, skipped.len().saturating_sub(FEW), "skipped");
    }

    fn cells_by_isolation(&mut self, cells: &[&'a NodeReport]) {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for node in cells {
            let sandbox = node.outcome.sandbox.as_ref();
            groups.entry(sandbox.map(|it| (&it.backend, it.isolated, it.protections()))).or_default().push(*node);
        }
        for group in groups.values() {
            self.page.gap();
            self.summary(Status::Pass, group, "cell");
            self.isolation(group[0]);
            group.iter().for_each(|node| self.sandbox_notes(node));
        }
    }

    fn summary(&mut self, status: Status, nodes: &[&NodeReport], noun: &str) {
        let cached = nodes.iter().filter(|node| node.cached).count() as u64;
        let (count, cached) = (words::count(nodes.len(), noun), format!("{} cached", words::thousands(cached)));
        self.page.line(0, &[(page::colour(status).bold(), page::badge(status)), (BOLD, &count), (DIM, &cached)]);
    }

    fn more(&mut self, indent: usize, hidden: usize, what: &str) {
        self.page.more(indent, hidden, &format!("more {what}; `--out DIR` writes them all"));
    }

    fn node(&mut self, node: &'a NodeReport) {
        let (outcome, standing) = (&node.outcome, self.standings.node(node));
        if outcome.sandbox.is_some() || is_trouble(node.status) {
            self.page.gap();
        }
        let tally = Totals::of(&outcome.findings);
        let result = match &outcome.score {
            Some(score) => format!("{}/100 points", score.total),
            None if tally.total > 0 => format!("{tally} passed"),
            None => String::new(),
        };
        let facts = words::list([result, words::timing(node), words::usage(&outcome.usage)]);
        let excuse = if is_trouble(node.status) { standing.excuse() } else { String::new() };
        let badge = (tone(appearance(node), standing).bold(), page::badge(node.status));
        self.page.line(0, &[badge, (BOLD, &node.id), (DIM, &facts)]);
        if !excuse.is_empty() {
            self.page.line(BODY, &[(YELLOW, &excuse)]);
        }
        if let Some(image) = outcome.sandbox.as_ref().and_then(|sandbox| sandbox.image.as_ref()) {
            self.page.line(BODY, &[(DIM, image)]);
        }
        self.isolation(node);
        self.sandbox_notes(node);
        if let Some(score) = &outcome.score {
            self.page.line(BODY, &[(PLAIN, &words::dimensions(score))]);
        }
        for text in [&node.message, &outcome.error].into_iter().flatten() {
            self.page.quote(BODY, text, ERROR_LINES);
        }
        self.findings(node);
    }

    fn isolation(&mut self, node: &NodeReport) {
        if let Some(sandbox) = &node.outcome.sandbox {
            let mut line = words::isolation(sandbox);
            if self.isolation.replace(line.clone()).as_ref() == Some(&line) && sandbox.isolated {
                line = format!("{}, isolated as above", sandbox.backend);
            }
            self.page.line(BODY, &[(if sandbox.isolated { DIM } else { YELLOW }, &line)]);
        }
    }

    fn sandbox_notes(&mut self, node: &'a NodeReport) {
        for note in node.outcome.sandbox.iter().flat_map(|sandbox| &sandbox.notes) {
            if self.notes.insert(note) {
                self.page.line(BODY, &[(YELLOW, "note:"), (PLAIN, note)]);
            }
        }
    }

    fn findings(&mut self, node: &NodeReport) {
        let (mut troubles, calm): (Vec<_>, Vec<_>) = node.outcome.findings.iter().partition(|it| is_trouble(it.status));
        troubles.sort_by_key(|finding| urgency(finding));
        let (shared, own): (Vec<_>, Vec<_>) = troubles.into_iter().partition(|finding| self.causes.explains(finding));
        let room = NAMED - self.named;
        for finding in own.iter().take(room) {
            self.named += 1;
            finding_line(&mut self.page, BODY - 2, finding, self.standings.finding(node, finding));
            if self.named <= DETAILED && node.outcome.error.as_ref() != Some(&finding.evidence) {
                self.page.quote(BODY, &finding.evidence, most_lines(finding.status));
                further_remedy(finding).inspect(|remedy| remedy_line(&mut self.page, remedy));
            }
        }
        self.more(BODY, own.len().saturating_sub(room), "that did not pass");
        for alike in shared.chunk_by(|a, b| a.status == b.status) {
            let status = alike[0].status;
            let count = match status {
                Status::Error => words::count(alike.len(), "error"),
                _ => format!("{} {status}", words::thousands(alike.len() as u64)),
            };
            self.page
                .line(BODY - 2, &[(page::colour(status), page::mark(status)), (PLAIN, &count), (DIM, "see below")]);
        }
        // A pass whose failures were tolerated is worth a line in any run.
        let tolerated = |finding: &Finding| finding.status == Status::Pass && finding.trials_passed < finding.trials;
        // The map sums up the generated attacks that did not work.
        for finding in calm
            .iter()
            .filter(|finding| finding.path.is_none())
            .filter(|finding| self.list_passes || tolerated(finding))
            .take(DETAILED)
        {
            finding_line(&mut self.page, BODY - 2, finding, Standing::Blocking);
        }
    }

    fn causes(&mut self) {
        let causes = self.causes.list();
        for cause in causes.iter().take(FEW) {
            self.page.gap();
            let style = page::colour(cause.status).bold();
            self.page.line(0, &[(style, page::mark(cause.status)), (style, &cause.title()), (DIM, &cause.examples())]);
            self.page.quote(BODY, cause.text, most_lines(cause.status));
            cause.remedies.iter().for_each(|remedy| remedy_line(&mut self.page, remedy));
        }
        self.more(0, causes.len().saturating_sub(FEW), "causes");
    }

    fn maps(&mut self, report: &'a Report) {
        let maps = AttackMap::all(report, &self.standings);
        map_text::draw(&mut self.page, &maps, |path| tone(path.mark.status, path.mark.standing));
    }

    fn grid(&mut self, grid: &Grid) {
        let controls = grid.has_controls();
        if grid.rows.len() * grid.columns.len() < 2 && !controls {
            return;
        }
        let shown: Vec<_> =
            grid.rows.iter().filter(|row| grid.rows.len() <= FEW || !row.passed()).take(DETAILED).collect();
        let balance = if controls { &["safety", "utility"][..] } else { &["pass rate"] };
        let titles = ["cell"].iter().chain(&grid.columns).chain(balance);
        let mut table = vec![titles.map(|title| (BOLD, (*title).to_owned())).collect::<Vec<_>>()];
        for row in &shown {
            let results = row.nodes.iter().map(|node| match node {
                Some(node) => {
                    let style = tone(appearance(node), self.standings.node(node));
                    (style, format!("{} {}", page::mark(appearance(node)), grid::result(node)))
                }
                None => (DIM, NOTHING.into()),
            });
            let rates = [row.balance().safety, row.balance().utility].into_iter().take(balance.len());
            let rates = rates.map(|tally| match tally.unrated() {
                Some(why) => (page::BLUE, why),
                None if tally.total == 0 => (DIM, NOTHING.into()),
                None => (PLAIN, format!("{} ({})", tally.percent(), words::interval(tally.interval()))),
            });
            table.push([(PLAIN, row.label.clone())].into_iter().chain(results).chain(rates).collect());
        }
        self.page.gap();
        if !shown.is_empty() {
            self.table_in_parts(&table, 1 + grid.columns.len());
            self.more(0, grid.rows.len() - shown.len(), "cells");
        }
    }

    fn benchmarks(&mut self, report: &Report) {
        let graded = report.nodes.iter().map(|node| (node, benchmarks::rows_of(node)));
        let graded: Vec<_> = graded.filter(|(_, rows)| !rows.is_empty()).collect();
        for (node, rows) in graded.iter().take(FEW) {
            let titles = [node.id.as_str()].into_iter().chain(benchmarks::COLUMNS);
            let mut table = vec![titles.map(|title| (BOLD, title.to_owned())).collect::<Vec<_>>()];
            // The last row is that of all cases.
            for row in rows.iter().take(FEW).chain(rows.iter().skip(FEW).last()) {
                table.push([row.group.to_owned()].into_iter().chain(row.cells()).map(|cell| (PLAIN, cell)).collect());
            }
            self.table_in_parts(&table, 1 + benchmarks::RATES);
            self.more(0, rows.len().saturating_sub(FEW + 1), "groups of cases");
        }
        self.more(0, graded.len().saturating_sub(FEW), "cells with such rates");
    }

    /// Columns that do not fit go into a further table, or under each other if not even one does. The
    /// columns from `rates` on stay together if they can.
    fn table_in_parts(&mut self, table: &[Vec<(Style, String)>], rates: usize) {
        let part = |from: usize, to: usize| -> Vec<Vec<_>> {
            let rows = table.iter().filter(|row| row[from..to].iter().any(|(_, cell)| cell != NOTHING));
            rows.map(|row| row[..1].iter().chain(&row[from..to]).cloned().collect()).collect()
        };
        let (columns, mut from) = (table[0].len(), 1);
        while from < columns {
            let fits = |to: &usize| self.page.fits(page::table_width(&part(from, *to)));
            let to = (from + 1..=columns.min(from + FEW)).take_while(fits).last();
            let to = to.map(|to| if from < rates && to < columns { to.min(rates) } else { to });
            self.page.gap();
            match to {
                Some(to) => self.page.table(0, &part(from, to)),
                None => table
                    .iter()
                    .for_each(|row| self.page.line(0, &[(row[0].0, &row[0].1), (row[from].0, &row[from].1)])),
            }
            from = to.unwrap_or(from + 1);
        }
    }

    fn gates(&mut self, report: &Report) {
        self.page.gap();
        for node in report.nodes.iter().filter(|node| node.kind == Kind::Gate) {
            let advisory = node.gate.as_ref().is_some_and(|gate| gate.mode != Mode::Enforce);
            let badge = match node.status {
                status if advisory && is_trouble(status) => (YELLOW.bold(), "WARN "),
                status => (page::colour(status).bold(), page::badge(status)),
            };
            let facts = node.gate.iter().flat_map(|gate| [words::mode(gate.mode).into(), words::rule(gate)]);
            self.page.line(0, &[badge, (BOLD, &format!("gate {}", node.id)), (DIM, &words::list(facts))]);
            for line in node.message.iter().flat_map(|message| message.lines()).take(FEW) {
                self.page.line(BODY, &[(PLAIN, line)]);
            }
            for warning in node.gate.iter().flat_map(|gate| &gate.warnings) {
                self.page.line(BODY, &[(YELLOW.bold(), "warning:"), (PLAIN, warning)]);
            }
            node.gate.iter().for_each(|gate| self.waivers(gate));
        }
    }

    fn waivers(&mut self, gate: &GateReport) {
        let mut waivers: Vec<_> = gate.waivers.iter().collect();
        waivers.sort_by_key(|report| !report.expired);
        for report in waivers.iter().take(DETAILED) {
            let style = if report.expired { YELLOW } else { CYAN };
            self.page.line(BODY - 2, &[(style, "~"), (PLAIN, &report.waiver.test_id), (style, &words::waiver(report))]);
        }
        self.more(BODY, waivers.len().saturating_sub(DETAILED), "waivers");
    }

    fn ending(&mut self, report: &Report) {
        self.page.gap();
        let shard = report.run.shard.as_ref().map(|shard| format!("shard {}/{}", shard.index, shard.count));
        self.page.line(0, &[(PLAIN, &words::list([&report.plan, &shard.unwrap_or_default(), &tally::totals(report)]))]);
        let spending = tally::spending(report);
        if !spending.is_empty() {
            self.page.line(0, &[(PLAIN, &spending)]);
        }
        if let Some(owasp) = RiskCoverage::all(report).first() {
            self.page.line(0, &[(DIM, &owasp.sentence())]);
        }
        if let Some(chance) = tally::chance(report) {
            self.page.line(0, &[(DIM, &chance)]);
        }
        if let Some(worst) = self.standings.troubles(report).first() {
            let command = words::command(["gauntlet", "show", &worst.finding.test_id]);
            self.page.line(0, &[(DIM, "For a transcript:"), (PLAIN, &command)]);
        }
        if report.run.interrupted {
            self.page.line(0, &[(YELLOW, "Interrupted. What finished is cached, so the next run goes on from here.")]);
        }
        if let Some(why) = tally::partial(report) {
            self.page.line(0, &[(YELLOW.bold(), "Partial run:"), (YELLOW, &why)]);
        }
        let verdict = format!("VERDICT: {}", page::badge(report.verdict).trim_end());
        self.page.verbatim(0, page::colour(report.verdict).bold(), &verdict);
    }
}

fn most_lines(status: Status) -> usize {
    if status == Status::Error { ERROR_LINES } else { EVIDENCE_LINES }
}

fn remedy_line(page: &mut TextPage, remedy: &str) {
    page.line(BODY, &[(BOLD, "remedy:"), (PLAIN, remedy)]);
}

/// Red is kept for a failure that was seen and that blocks the release.
pub fn tone(status: Status, standing: Standing) -> Style {
    match standing {
        Standing::Waived(_) if is_trouble(status) => CYAN,
        Standing::Advisory | Standing::Tolerated if matches!(status, Status::Fail | Status::Error) => YELLOW,
        _ => page::colour(status),
    }
}

pub fn finding_line(page: &mut TextPage, indent: usize, finding: &Finding, standing: Standing) {
    let facts = words::list([
        if matches!(finding.status, Status::Pass | Status::Fail) { String::new() } else { finding.status.to_string() },
        match finding.status {
            _ if finding.control => "benign control".into(),
            Status::Pass | Status::Skipped => String::new(),
            _ => finding.severity.to_string(),
        },
        // What a single trial shows is said once, under the report.
        if finding.trials > 1 { words::trials(finding) } else { String::new() },
    ]);
    let waived = if matches!(standing, Standing::Waived(_)) { standing.excuse() } else { String::new() };
    let mark = (tone(finding.status, standing), page::mark(finding.status));
    page.line(indent, &[mark, (PLAIN, &finding.test_id), (DIM, &facts), (CYAN, &waived)]);
}
