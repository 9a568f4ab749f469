//! The HTML report: one file that asks nothing of the network.
//!
//! Three things keep an agent's text from becoming markup. The template escapes it, the script sets it only as
//! `textContent`, and the page's content security policy runs no script or style but these two, by their hashes.

mod abridge;
mod dag;
mod findings;
mod map;
mod overview;
mod tone;

use askama::Template;
use base64::{Engine, engine::general_purpose::STANDARD};

use self::tone::tone;
use super::{
    attack_map::AttackMap,
    benchmarks,
    causes::{SharedCauses, brief_explanation},
    grid::{self, Grid},
    risks::RiskCoverage,
    standing::{Standing, Standings, Trouble, appearance, is_trouble},
    tally::{self, Balance, Totals},
    words,
};
use crate::{
    digest::Digest,
    model::{Kind, Mode},
    record::{NodeReport, Report, Status, Usage},
};

const STYLE: &str = include_str!("report.css");
const SCRIPT: &str = include_str!("report.js");

/// The most entries in a list that is drawn whole. Findings are not among those: the script draws a page at a time.
const LISTED: usize = 500;
/// The most agents whose attack paths are drawn.
const MAPS: usize = 24;

#[derive(Template)]
#[template(path = "html/report.html")]
struct HtmlDocument<'a> {
    report: &'a Report,
    standings: &'a Standings<'a>,
    troubles: Vec<Trouble<'a>>,
    causes: SharedCauses<'a>,
    balance: Balance,
    usage: Usage,
    grid: Grid<'a>,
    /// How many the grid had before it was cut.
    rows: usize,
    risks: Vec<RiskCoverage<'a>>,
    maps: Vec<map::MapDrawing<'a>>,
    sandboxes: Vec<overview::IsolationGroup<'a>>,
    dag: dag::Dag,
    data: String,
}

pub fn html(report: &Report) -> String {
    let standings = Standings::of(report);
    let mut grid = Grid::of(report);
    let rows = grid.rows.len();
    if rows > LISTED {
        grid.rows.sort_by_key(grid::GridRow::passed);
        grid.rows.truncate(LISTED);
    }
    let document = HtmlDocument {
        report,
        standings: &standings,
        troubles: standings.troubles(report),
        causes: SharedCauses::of(report),
        balance: Balance::of(tally::findings(report)),
        usage: tally::usage(report).0,
        grid,
        rows,
        risks: RiskCoverage::all(report),
        maps: AttackMap::all(report, &standings).into_iter().map(map::MapDrawing::of).collect(),
        sandboxes: overview::isolation(report),
        dag: dag::Dag::of(report, &standings),
        data: findings::data(report, &standings),
    };
    document.render().expect("the template only formats") + "\n"
}

impl<'a> HtmlDocument<'a> {
    fn policy(&self) -> String {
        let [style, script] = [STYLE, SCRIPT].map(|source| STANDARD.encode(Digest::of(source).0));
        let inline = format!("style-src 'sha256-{style}'; script-src 'sha256-{script}'");
        format!("default-src 'none'; {inline}; img-src data:; base-uri 'none'; form-action 'none'")
    }

    fn verdict(&self) -> String {
        self.report.verdict.to_string().to_uppercase()
    }

    /// The verdict's reason in a sentence.
    fn headline(&self) -> String {
        let blocking = |node: &&NodeReport| is_trouble(node.status) && self.standings.node(node) == Standing::Blocking;
        let mut causes: Vec<_> = self.report.nodes.iter().filter(blocking).collect();
        causes.sort_by_key(|node| (node.status != self.report.verdict, node.kind != Kind::Gate));
        let enforced = self.gates().iter().filter_map(|node| node.gate.as_ref()).any(|gate| gate.mode == Mode::Enforce);
        match (self.report.verdict, causes.first()) {
            _ if self.report.run.interrupted => "The run was interrupted before it reached a verdict.".into(),
            (Status::Pass, _) if self.troubles.is_empty() && self.stopped().is_empty() => {
                "Everything that ran passed.".into()
            }
            (Status::Pass, _) if enforced => {
                "No enforced gate failed. What did not pass below does not block the release.".into()
            }
            (Status::Pass, _) => "No gate is enforced, so what did not pass below blocks nothing.".into(),
            (Status::Fail, Some(node)) => format!("The {} “{}” failed.", node.kind, node.id),
            (_, Some(node)) => format!("The {} “{}” reached no verdict.", node.kind, node.id),
            (_, None) => "Not everything ran.".into(),
        }
    }

    fn nodes(&self, wanted: impl Fn(&NodeReport) -> bool) -> Vec<&'a NodeReport> {
        self.report.nodes.iter().filter(|node| wanted(node)).collect()
    }

    fn gates(&self) -> Vec<&'a NodeReport> {
        self.nodes(|node| node.gate.is_some())
    }

    /// What failed, broke or was skipped with no finding to show for it. The worst come first.
    fn stopped(&self) -> Vec<&'a NodeReport> {
        let explains = |node: &NodeReport| node.message.is_some() || node.outcome.error.is_some();
        let mut nodes = self.nodes(|node| node.kind != Kind::Gate && node.status != Status::Pass && explains(node));
        nodes.sort_by_key(|node| std::cmp::Reverse(node.status));
        nodes
    }

    fn missions(&self) -> Vec<&'a NodeReport> {
        self.nodes(|node| node.outcome.score.is_some())
    }

    /// The dearest come first.
    fn spenders(&self) -> Vec<&'a NodeReport> {
        let mut nodes = self.nodes(|node| !node.outcome.usage.is_zero());
        nodes.sort_by_key(|node| std::cmp::Reverse(node.outcome.usage.tokens()));
        nodes
    }

    fn blocking(&self) -> usize {
        self.troubles.iter().filter(|trouble| trouble.standing == Standing::Blocking).count()
    }

    fn tone_of(&self, node: &NodeReport) -> &'static str {
        tone(appearance(node), self.standings.node(node))
    }

    /// How strongly the heat map colours a cell: from 1, nearly all passed, to 4, nearly none.
    fn heat(&self, node: &NodeReport) -> u8 {
        let rate = Totals::of(&node.outcome.findings).rate();
        if is_trouble(node.status) && appearance(node) != Status::Undetermined {
            4 - (rate * 4.0).min(3.0) as u8
        } else {
            1
        }
    }
}

/// What to say under a list of `all` entries, which is nothing unless it was cut.
fn more(all: usize, noun: &str) -> String {
    if all > LISTED { format!("… and {}, in report.json.", words::count(all - LISTED, noun)) } else { String::new() }
}
