//! `--dry-run`: what would run, and why. It resolves images and reads files, but starts nothing.

use serde::Serialize;

use super::{
    cell, gate,
    options::Options,
    run::{Miss, Run, Stamp},
    task::{self, AssessedTask},
};
use crate::{
    cache::{CacheEntry, Ingredients},
    digest::Digest,
    graph::Part,
    model::{Cell, Kind, Node, Work},
    record::{Notify, Reused, Usage, Workload},
    redact::{self, Text},
};

#[derive(Debug, Serialize)]
pub struct Forecast {
    pub id: String,
    pub kind: Kind,
    pub name: String,
    pub cell: Cell,
    pub cached: bool,
    /// `None` if it depends on a task that has yet to run.
    pub key: Option<Digest>,
    /// Why it would run.
    pub reasons: Vec<String>,
    /// For a cell that would run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trials: Option<TrialForecast>,
}

#[derive(Debug, Serialize)]
pub struct TrialForecast {
    /// `None` if the tests have yet to be counted, by running them.
    pub to_run: Option<u64>,
    pub stored: u64,
    /// What those to run would cost, at the mean of the stored ones or of the cell's last run. `None` without either.
    pub estimate: Option<Usage>,
}

pub async fn preview(part: Part, options: Options, notify: Notify) -> Vec<Forecast> {
    let run = Run::new(part, options, notify, true);
    let mut stamps: Vec<Option<Stamp>> = vec![None; run.graph.nodes.len()];
    let mut forecasts = Vec::new();
    for &index in &run.graph.order {
        let node = &run.graph.nodes[index];
        let needs: Vec<_> = node.needs.iter().map(|need| stamps[*need].unwrap_or_default()).collect();
        let basis = run.basis(node, &needs);
        let pending: Vec<_> =
            node.needs.iter().filter(|need| stamps[**need].is_none()).map(|it| &run.graph.nodes[*it].id).collect();
        let mut trials = None;
        let (key, reasons) = match &node.work {
            Work::Gate(gate) => {
                stamps[index] = pending.is_empty().then(|| gate::stamp(basis, gate, &needs));
                (stamps[index].map(|stamp| stamp.whole), vec!["a gate is judged in every run".into()])
            }
            _ if run.partial[index] => {
                (None, vec!["it would be skipped: it needs cells that this run leaves out".into()])
            }
            work if !pending.is_empty() => {
                let all = Workload {
                    to_run: work.trials().unwrap_or(1),
                    uncounted: work.trials().is_none(),
                    ..Workload::default()
                };
                trials = work.kind().is_cell().then(|| estimate(&run, node, all));
                (None, pending.iter().map(|id| format!("it needs {id}, which may change")).collect())
            }
            Work::Task(_) => match task::assess(&run, index, basis) {
                AssessedTask::UpToDate(made) => {
                    stamps[index] = Some(made.stamp());
                    (Some(made.key), Vec::new())
                }
                AssessedTask::Unreadable(why) => (None, vec![would_break(why)]),
                AssessedTask::Stale(ingredients, miss) => {
                    stamps[index] = task::shared(&run, index, ingredients.key()).await.map(|(_, done)| done.stamp);
                    let reasons = stamps[index].is_none().then(|| explain(&run, node, &ingredients, &miss));
                    (Some(ingredients.key()), reasons.unwrap_or_default())
                }
            },
            Work::Suite(..) | Work::Mission(..) => match cell::assess(&run, index, basis).await {
                Ok(cell) => {
                    stamps[index] = Some(cell.stamp);
                    let mut reasons = Vec::new();
                    if cell.summary().await.is_none() {
                        let (outcome, workload) = cell.trials().await;
                        if workload.to_run > 0 {
                            let miss = cell.miss.unwrap_or_else(|| why_missing(&run, node, cell.stamp.whole, workload));
                            reasons = explain(&run, node, &cell.ingredients, &miss);
                            trials = Some(estimate(&run, node, workload));
                        } else {
                            reasons.extend(outcome.error.map(would_break));
                        }
                    }
                    (Some(cell.stamp.whole), reasons)
                }
                Err(why) => (None, vec![would_break(why)]),
            },
        };
        let (id, name, cell) = (node.id.clone(), node.name.clone(), node.cell.clone());
        let reasons: Vec<_> = reasons.iter().map(|reason| redact::name(reason)).collect();
        forecasts.push(Forecast {
            id,
            kind: node.work.kind(),
            name,
            cell,
            cached: reasons.is_empty(),
            key,
            reasons,
            trials,
        });
    }
    forecasts
}

fn would_break(why: impl ToString) -> String {
    format!("it would break: {}", Text::new(why.to_string()))
}

fn last_entry(run: &Run, node: &Node) -> Option<CacheEntry> {
    run.memos.last_runs().get(&node.id).and_then(|last| run.store.peek(last.key))
}

/// Why trials are missing from the history of a cell with this `key`.
fn why_missing(run: &Run, node: &Node, key: Digest, workload: Workload) -> Miss {
    let last = run.memos.last_runs().get(&node.id);
    match last.map(|last| last.key == key) {
        Some(false) => Miss::Unknown,
        Some(true) if run.options.forget_failures => Miss::Because("--forget-failures was given"),
        Some(true) if node.max_age.is_some() => Miss::EXPIRED,
        _ if workload.reused.trials > 0 => Miss::Because("some of its trials have no stored result"),
        _ => Miss::Unknown,
    }
}

fn explain(run: &Run, node: &Node, ingredients: &Ingredients, miss: &Miss) -> Vec<String> {
    if let Miss::Because(why) = miss {
        return vec![(*why).to_owned()];
    }
    let changes = last_entry(run, node)
        .map(|last| ingredients.changes_since(last.ingredients(), |digest| run.store.listing(digest)));
    changes.filter(|changes| !changes.is_empty()).unwrap_or_else(|| vec!["no earlier result is in the cache".into()])
}

fn estimate(run: &Run, node: &Node, Workload { to_run, reused, uncounted }: Workload) -> TrialForecast {
    let last = || {
        let outcome = last_entry(run, node)?.into_outcome()?;
        Some(Reused { trials: outcome.trials(), usage: outcome.usage })
    };
    let sample = Some(reused).filter(|reused| reused.trials > 0).or_else(last);
    let to_run = if uncounted { sample.map(|sample| sample.trials) } else { Some(to_run) };
    let estimate =
        sample.zip(to_run).map(|(sample, to_run)| sample.usage.times(to_run as f64 / sample.trials.max(1) as f64));
    TrialForecast { to_run, stored: reused.trials, estimate }
}
