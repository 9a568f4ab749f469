//! Gauntlet's own questions to a model.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{CHAT, upstream::Upstream};
use crate::{
    model::Model,
    record::Usage,
    witness::{Error, Refusal, Shared, completion::Completion},
};

pub async fn ask_judge(
    shared: &Shared,
    model: &Model,
    messages: Value,
    timeout: Duration,
) -> Result<(String, Usage), Error> {
    let upstream = Upstream::new(shared, model)?;
    let body = json!({"model": model.name, "messages": messages});
    let ask = async || ask(shared, &upstream, &body, timeout).await.map_err(|refusal| Error(refusal.reason));
    let (completion, paid) = match shared.recording()? {
        Some(recording) => recording.once(CHAT, &body, ask()).await?,
        None => (ask().await?, true),
    };
    let usage = upstream.usage(&body, &completion);
    Ok((completion.text(), if paid { usage } else { Usage { cost_usd: 0.0, ..usage } }))
}

async fn ask(shared: &Shared, upstream: &Upstream, body: &Value, timeout: Duration) -> Result<Completion, Refusal> {
    let deadline = Instant::now() + timeout;
    let _turn = upstream.turn(deadline).await?;
    let mut steady = body.clone();
    steady["temperature"] = json!(0);
    match upstream.send(shared, CHAT, &steady, deadline).await {
        // Some reasoning models take no temperature but their own.
        Err(refusal) if refusal.status == 400 && refusal.reason.contains("temperature") => {
            upstream.send(shared, CHAT, body, deadline).await
        }
        outcome => outcome,
    }
}
