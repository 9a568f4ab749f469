//! What `--dry-run` prints.

use crate::{engine::Forecast, model::Kind};

const REASONS_SHOWN: usize = 5;

pub fn json(plan: &str, forecasts: &[Forecast]) -> String {
    format!("{:#}\n", serde_json::json!({"schema": "gauntlet.dry-run/1", "plan": plan, "nodes": forecasts}))
}

pub fn text(forecasts: &[Forecast]) -> String {
    let mut text = String::new();
    for Forecast { id, kind, reasons, .. } in forecasts {
        let shown = reasons[..reasons.len().min(REASONS_SHOWN)].join("; ");
        text += &match reasons.len() {
            _ if *kind == Kind::Gate => format!("judge   {id}\n"),
            0 => format!("cached  {id}\n"),
            1..=REASONS_SHOWN => format!("run     {id}: {shown}\n"),
            all => format!("run     {id}: {shown}; and {} more\n", all - REASONS_SHOWN),
        };
    }
    let count = |cached| forecasts.iter().filter(|it| it.kind != Kind::Gate && it.cached == cached).count();
    text + &format!("\n{} would run, {} cached\n", count(false), count(true))
}
