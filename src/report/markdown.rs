//! A summary for a pull request. Whatever is not Gauntlet's own wording goes in code, where a forge makes no link,
//! image or mention of it.

use super::{
    attack_map::AttackMap,
    benchmarks,
    causes::{SharedCause, SharedCauses, brief_explanation},
    grid::{self, Grid},
    page,
    risks::RiskCoverage,
    standing::{Standing, Standings, Trouble, appearance, is_trouble},
    tally, words,
};
use crate::{
    model::{Kind, Mode},
    record::{NodeReport, Report, Status},
    redact,
};

/// The bytes that each section may take, so that all of them fit in one comment on GitHub.
const SECTION: usize = 6_000;
/// The bytes of one quotation.
const QUOTE: usize = 600;
const COLUMNS: usize = 12;

pub fn markdown(report: &Report) -> String {
    let standings = Standings::of(report);
    let verdict = page::badge(report.verdict).trim_end();
    let (scope, partial) = match tally::partial(report) {
        Some(why) => (" (partial run)", format!("**Partial run:**\n{}\n", fence(&why))),
        None => Default::default(),
    };
    let facts = words::list([&code(&report.plan), &tally::totals(report), &tally::spending(report)]);
    let chance = tally::chance(report).map(|line| line + "\n\n").unwrap_or_default();
    let causes = SharedCauses::of(report);
    let (blocking, rest): (Vec<_>, Vec<_>) = standings
        .troubles(report)
        .into_iter()
        .filter(|trouble| !causes.explains(trouble.finding))
        .partition(|trouble| trouble.standing == Standing::Blocking);
    let broken = report.nodes.iter().filter(|node| node.kind != Kind::Gate && is_trouble(node.status));
    let broken = broken.map(|node| (node, words::why(node))).filter(|(_, why)| !why.is_empty());
    let broken = broken.map(|(node, why)| {
        format!("{}\n{}\n", words::list([code(&node.id), prose(standings.node(node))]), fence(&why))
    });
    let folded = format!("<details><summary>{} that did not block</summary>\n\n", words::count(rest.len(), "finding"));
    [
        format!(
            "## {} Gauntlet: {verdict}{scope}\n\n{facts}\n\n{partial}{chance}",
            icon(report.verdict, Standing::Blocking)
        ),
        gates(report, &standings),
        section("", warnings(report), ""),
        cells(&Grid::of(report), &standings),
        benchmark_rates(report),
        section("### Attack paths that worked\n\n", open_paths(report, &standings).into_iter(), ""),
        section("### Failed or broke\n\n", broken, ""),
        section("### Blocking findings\n\n", blocking.iter().map(finding), ""),
        section("### No verdict\n\n", causes.list().into_iter().map(cause), ""),
        section(&folded, rest.iter().map(finding), "</details>\n\n"),
        section("### Waivers\n\n", waivers(report), ""),
        section("### Risks\n\n", RiskCoverage::all(report).iter().map(|list| fence(&list.sentence())), ""),
    ]
    .concat()
}

/// Nothing if there are no `items`, and otherwise as many as fit.
fn section(head: &str, items: impl Iterator<Item = String>, foot: &str) -> String {
    let (mut body, mut left_out) = (String::new(), 0);
    for item in items {
        if left_out == 0 && head.len() + body.len() + item.len() <= SECTION {
            body += &item;
        } else {
            left_out += 1;
        }
    }
    match left_out {
        0 if body.is_empty() => body,
        0 => format!("{head}{body}\n{foot}"),
        _ => format!("{head}{body}\n… and {} more, in `report.html`.\n\n{foot}", words::thousands(left_out)),
    }
}

fn gates(report: &Report, standings: &Standings) -> String {
    let rows = report.nodes.iter().filter_map(|node| {
        let gate = node.gate.as_ref()?;
        let status = format!("{} {}", icon(node.status, standings.node(node)), node.status);
        let mode = if gate.mode == Mode::Enforce { "**enforced**" } else { words::mode(gate.mode) };
        let rate = gate.headline_rate().map(words::percent).unwrap_or_default();
        Some(row([code(&node.id), status, mode.into(), rate, words::rule(gate)]))
    });
    section(&head(["gate", "result", "mode", "lowest rate", "rule"].map(String::from).into()), rows, "")
}

fn benchmark_rates(report: &Report) -> String {
    let titles = ["cell", "cases"].into_iter().chain(benchmarks::COLUMNS).map(String::from).collect();
    let rows = benchmarks::rows(report).into_iter();
    section(&head(titles), rows.map(|it| row([code(it.node), code(it.group)].into_iter().chain(it.cells()))), "")
}

fn cells(grid: &Grid, standings: &Standings) -> String {
    let balance = if grid.has_controls() { &["safety", "utility"][..] } else { &[] };
    let mut titles = vec!["cell".to_owned()];
    titles.extend(grid.columns.iter().take(COLUMNS).map(|name| code(name)));
    titles.extend(balance.iter().map(|title| (*title).to_owned()));
    let result = |node: &NodeReport| {
        let exposed = node.outcome.sandbox.as_ref().is_some_and(|sandbox| !sandbox.isolated);
        let note = if exposed { " (not isolated)" } else { "" };
        format!("{} {}{note}", icon(appearance(node), standings.node(node)), grid::result(node))
    };
    let mut rows: Vec<_> = grid.rows.iter().collect();
    rows.sort_by_key(|row| row.passed());
    let rows = rows.into_iter().map(|it| {
        let results = it.nodes.iter().take(COLUMNS).map(|node| node.map(result).unwrap_or_default());
        let rates = [it.balance().safety, it.balance().utility].into_iter().take(balance.len());
        let rates = rates.map(|tally| {
            if tally.total == 0 { String::new() } else { tally.unrated().unwrap_or_else(|| tally.percent()) }
        });
        row([code(&it.label)].into_iter().chain(results).chain(rates))
    });
    let more = grid.columns.len().saturating_sub(COLUMNS);
    let foot = if more > 0 {
        format!("… and {} in `report.html`.\n\n", words::count(more, "more column"))
    } else {
        String::new()
    };
    section(&head(titles), rows, &foot)
}

fn finding(&Trouble { node, finding, standing }: &Trouble) -> String {
    let title = format!("{} {} in {}", icon(finding.status, standing), code(&finding.test_id), code(&node.id));
    let facts =
        [title, finding.status.to_string(), finding.severity.to_string(), words::trials(finding), prose(standing)];
    format!("{}\n{}\n", words::list(facts), whole_fence(&brief_explanation(finding, QUOTE)))
}

fn open_paths<'a>(report: &'a Report, standings: &Standings<'a>) -> Vec<String> {
    let lines = |map: AttackMap| {
        let paths = map.open_paths().into_iter();
        paths.map(|path| format!("- {}: {}\n", code(&map.label), code(&path.line()))).collect::<Vec<_>>()
    };
    AttackMap::all(report, standings).into_iter().flat_map(lines).collect()
}

fn cause(cause: &SharedCause) -> String {
    let remedies: String = cause.remedies.iter().map(|remedy| format!("Remedy:\n{}", fence(remedy))).collect();
    let icon = icon(cause.status, Standing::Blocking);
    format!("{icon} **{}**: {}\n{}{remedies}\n", cause.title(), code(&cause.examples()), fence(cause.text))
}

fn warnings(report: &Report) -> impl Iterator<Item = String> {
    report.nodes.iter().flat_map(|node| {
        let warnings = node.gate.iter().flat_map(|gate| &gate.warnings);
        warnings.map(|warning| format!("⚠️ The gate {} warns:\n{}\n", code(&node.id), fence(warning)))
    })
}

fn waivers(report: &Report) -> impl Iterator<Item = String> {
    let waivers = report.nodes.iter().flat_map(|node| &node.gate).flat_map(|gate| &gate.waivers);
    waivers.map(|report| format!("- {}: {}\n", code(&report.waiver.test_id), code(&words::waiver(report))))
}

fn prose(standing: Standing) -> String {
    match standing {
        Standing::Waived(waiver) => format!("waived until {}", waiver.until),
        _ => standing.excuse(),
    }
}

fn icon(status: Status, standing: Standing) -> &'static str {
    match (status, standing) {
        (Status::Pass, _) => "✅",
        (Status::Skipped, _) => "➖",
        (Status::Undetermined, _) => "❔",
        (Status::Error, Standing::Blocking) => "❗",
        (_, Standing::Blocking) => "❌",
        _ => "⚠️",
    }
}

fn head(titles: Vec<String>) -> String {
    let rule = row(titles.iter().map(|_| "---".to_owned()));
    row(titles) + &rule
}

/// In a table a bar ends the cell, even inside code.
fn row(cells: impl IntoIterator<Item = String>) -> String {
    cells.into_iter().map(|cell| format!("| {} ", cell.replace('|', "\\|"))).collect::<String>() + "|\n"
}

fn code(text: &str) -> String {
    let text = redact::name(text);
    let text = words::shorten(&text, 200);
    let (ticks, space) = (ticks(&text, 1), if text.contains('`') || text.is_empty() { " " } else { "" });
    format!("{ticks}{space}{text}{space}{ticks}")
}

fn fence(text: &str) -> String {
    whole_fence(&words::shorten(text.trim_end(), QUOTE))
}

fn whole_fence(text: &str) -> String {
    let ticks = ticks(text, 3);
    format!("{ticks}text\n{text}\n{ticks}\n")
}

/// More backticks than `text` has in a row, so that nothing in it can close them.
fn ticks(text: &str, least: usize) -> String {
    "`".repeat(text.split(|char| char != '`').map(|run| run.len() + 1).fold(least, usize::max))
}
