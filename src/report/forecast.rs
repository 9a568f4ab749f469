//! What `--dry-run` prints.

use super::words;
use crate::{
    engine::{Forecast, TrialForecast},
    model::Kind,
    record::Usage,
};

const REASONS_SHOWN: usize = 5;

pub fn json(plan: &str, forecasts: &[Forecast]) -> String {
    format!("{:#}\n", serde_json::json!({"schema": "gauntlet.dry-run/1", "plan": plan, "nodes": forecasts}))
}

pub fn text(forecasts: &[Forecast]) -> String {
    let mut text = String::new();
    for Forecast { id, kind, reasons, trials, .. } in forecasts {
        let shown = reasons[..reasons.len().min(REASONS_SHOWN)].join("; ");
        text += &match reasons.len() {
            _ if *kind == Kind::Gate => format!("judge   {id}\n"),
            0 => format!("cached  {id}\n"),
            1..=REASONS_SHOWN => format!("run     {id}: {shown}\n"),
            all => format!("run     {id}: {shown}; and {} more\n", all - REASONS_SHOWN),
        };
        text.extend(trials.iter().map(|trials| format!("        {}\n", work(&[trials]))));
    }
    let count = |cached| forecasts.iter().filter(|it| it.kind != Kind::Gate && it.cached == cached).count();
    text += &format!("\n{} would run, {} cached\n", count(false), count(true));
    let cells: Vec<_> = forecasts.iter().filter_map(|it| it.trials.as_ref()).collect();
    if cells.len() > 1 { format!("{text}in all: {}\n", work(&cells)) } else { text }
}

/// The trials of these cells, and what they would cost.
fn work(cells: &[&TrialForecast]) -> String {
    let (to_run, stored) =
        (cells.iter().filter_map(|it| it.to_run).sum::<u64>(), cells.iter().map(|it| it.stored).sum::<u64>());
    let mut usage = Usage::default();
    cells.iter().filter_map(|it| it.estimate).for_each(|estimate| usage += estimate);
    let trials = words::count(to_run as usize, "trial");
    let trials = match cells.iter().all(|it| it.to_run.is_some()) {
        true => trials,
        false if to_run == 0 => "tests that are counted when they run".into(),
        false => format!("at least {trials}"),
    };
    let bound = if cells.iter().all(|it| it.estimate.is_some()) { "about" } else { "at least" };
    let stored = if stored == 0 { String::new() } else { format!("{} more stored", words::thousands(stored)) };
    let cost = if usage.is_zero() { String::new() } else { format!("{bound} {}", words::usage(&usage)) };
    words::list([trials, stored, cost])
}
