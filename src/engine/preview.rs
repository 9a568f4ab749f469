//! `--dry-run`: what would run, and why. It resolves images and reads files, but starts nothing.

use serde::Serialize;

use super::{
    cell, gate,
    options::Options,
    run::{Miss, Run},
    task::{self, AssessedTask},
};
use crate::{
    cache::Ingredients,
    digest::Digest,
    graph::Part,
    model::{Cell, Kind, Node, Work},
    record::Notify,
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
}

pub async fn preview(part: Part, options: Options, notify: Notify) -> Vec<Forecast> {
    let run = Run::new(part, options, notify);
    let mut stamps: Vec<Option<Digest>> = vec![None; run.graph.nodes.len()];
    let mut forecasts = Vec::new();
    for &index in &run.graph.order {
        let node = &run.graph.nodes[index];
        let basis =
            run.basis(node, &node.needs.iter().map(|need| stamps[*need].unwrap_or_default()).collect::<Vec<_>>());
        let pending: Vec<_> =
            node.needs.iter().filter(|need| stamps[**need].is_none()).map(|it| &run.graph.nodes[*it].id).collect();
        let (key, reasons) = match &node.work {
            Work::Gate(gate) => {
                stamps[index] = pending.is_empty().then(|| gate::key(basis, gate));
                (stamps[index], vec!["a gate is judged in every run".into()])
            }
            _ if run.partial[index] => {
                (None, vec!["it would be skipped: it needs cells that this run leaves out".into()])
            }
            _ if !pending.is_empty() => {
                (None, pending.iter().map(|id| format!("it needs {id}, which may change")).collect())
            }
            Work::Task(_) => match task::assess(&run, index, basis) {
                AssessedTask::UpToDate(made) => {
                    stamps[index] = Some(made.stamp());
                    (Some(made.key), Vec::new())
                }
                AssessedTask::Unreadable(why) => (None, vec![would_break(&Text::new(why.to_string()))]),
                AssessedTask::Stale(ingredients, miss) => {
                    stamps[index] = task::shared(&run, index, ingredients.key()).await.map(|(_, done)| done.stamp);
                    let reasons = stamps[index].is_none().then(|| explain(&run, node, &ingredients, &miss));
                    (Some(ingredients.key()), reasons.unwrap_or_default())
                }
            },
            Work::Suite(..) | Work::Mission(..) => match cell::assess(&run, index, basis).await {
                Ok(cell::AssessedCell { ingredients, cached, .. }) => {
                    stamps[index] = Some(ingredients.key());
                    (
                        stamps[index],
                        cached.err().map(|miss| explain(&run, node, &ingredients, &miss)).unwrap_or_default(),
                    )
                }
                Err(why) => (None, vec![would_break(&Text::new(why))]),
            },
        };
        let (id, name, cell) = (node.id.clone(), node.name.clone(), node.cell.clone());
        let reasons: Vec<_> = reasons.iter().map(|reason| redact::name(reason)).collect();
        forecasts.push(Forecast { id, kind: node.work.kind(), name, cell, cached: reasons.is_empty(), key, reasons });
    }
    forecasts
}

fn would_break(why: &Text) -> String {
    format!("it would break: {why}")
}

fn explain(run: &Run, node: &Node, ingredients: &Ingredients, miss: &Miss) -> Vec<String> {
    if let Miss::Because(why) = miss {
        return vec![(*why).to_owned()];
    }
    let last = run.memos.last_runs().get(&node.id).and_then(|last| run.store.peek(last.key));
    let changes = last
        .map(|last| ingredients.changes_since(last.ingredients(), |digest| run.store.listing(digest)))
        .filter(|changes| !changes.is_empty());
    changes.unwrap_or_else(|| vec!["no earlier result is in the cache".into()])
}
