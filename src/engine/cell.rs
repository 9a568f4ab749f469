//! Checking and running one cell of a suite or a mission.

use std::{sync::Arc, time::Instant};

use super::run::{Done, Miss, Run};
use crate::{
    agent::Subject,
    cache::{CacheEntry, Ingredients, LastRun},
    digest::Digest,
    model::{Node, Policy, Sandbox, Work},
    record::Outcome,
    redact::Text,
    suite::{self, mission},
};

/// A cell whose key is known.
pub struct AssessedCell {
    pub ingredients: Ingredients,
    pub cached: Result<Outcome, Miss>,
    subject: Subject,
    files: Ingredients,
    /// Whether the key covers all that can change the result.
    storable: bool,
}

/// Resolves the image and hashes the files, which the cell's needs may just have made. Starts no sandbox.
pub async fn assess(run: &Arc<Run>, index: usize, mut ingredients: Ingredients) -> Result<AssessedCell, String> {
    let node = &run.graph.nodes[index];
    let sandbox = node.work.sandbox().expect("only cells are sent here");
    let (files, subject) = tokio::join!(run.files(node, run.settled(node)), run.subject(node, sandbox));
    let (files, subject) = (files.map_err(|error| error.to_string())?, subject.map_err(|error| error.to_string())?);

    let rest = Sandbox { policy: Policy::default(), model: None, ..Sandbox::clone(sandbox) };
    ingredients.add_digest("the sandbox's definition", Digest::of_value(&rest));
    ingredients.add_digest("the policy", Digest::of_value(&sandbox.policy));
    ingredients.add_digest("the model", Digest::of_value(&sandbox.model));
    ingredients.append(files.clone());
    let agent_known = subject.launcher.fingerprint(&mut ingredients);
    let tests_known = match &node.work {
        Work::Suite(_, suite) => {
            ingredients.add_digest("the suite's definition", Digest::of_value(suite));
            suite::fingerprint(&subject, &run.installs, suite, &mut ingredients)
                .await
                .map_err(|error| error.to_string())?
        }
        Work::Mission(_, mission) => {
            ingredients.add_digest("the mission's definition", Digest::of_value(mission));
            true
        }
        Work::Task(_) | Work::Gate(_) => unreachable!("these have no sandbox"),
    };
    let tape_allows = subject.witnesses.fingerprint(&mut ingredients).map_err(|error| error.to_string())?;

    let cached = if !agent_known {
        Err(Miss::Because("its agent can change unseen, as an `endpoint` without a `revision` can"))
    } else if !tests_known {
        Err(Miss::Because("it has no `inputs`, so it always runs"))
    } else if !tape_allows {
        Err(Miss::Because("--record was given"))
    } else if run.options.force {
        Err(Miss::FORCED)
    } else {
        look_up(run, node, ingredients.key()).await
    };
    Ok(AssessedCell { ingredients, cached, subject, files, storable: agent_known && tests_known })
}

async fn look_up(run: &Arc<Run>, node: &Node, key: Digest) -> Result<Outcome, Miss> {
    let miss = match run.blocking(move |run| run.store.get(key)).await {
        Some(entry) if CacheEntry::expired(entry.created(), node.max_age) => Miss::EXPIRED,
        Some(entry) => return entry.into_outcome().ok_or(Miss::Unknown),
        None => Miss::Unknown,
    };
    run.shared_entry(node, key)
        .await
        .inspect(|entry| run.keep_here(entry))
        .and_then(CacheEntry::into_outcome)
        .ok_or(miss)
}

pub async fn execute(run: Arc<Run>, index: usize, basis: Ingredients) -> Done {
    let node = &run.graph.nodes[index];
    let AssessedCell { ingredients, cached, subject, files, storable } = match assess(&run, index, basis).await {
        Ok(assessment) => assessment,
        Err(why) => return run.broken(node, why),
    };
    let key = ingredients.key();
    if let Ok(outcome) = cached {
        return finished(&run, node, &subject, key, outcome, true);
    }
    run.start(node);
    let mut outcome = match &node.work {
        Work::Suite(_, suite) => suite::run(&subject, &run.installs, suite).await,
        Work::Mission(_, mission) => mission::run(&subject, mission).await,
        Work::Task(_) | Work::Gate(_) => unreachable!("these have no sandbox"),
    };
    outcome.usage += subject.meter.total();
    if outcome.error.is_none() && outcome.findings.is_empty() {
        outcome.error = Some(Text::new("no test ran, and no evidence is not a pass"));
    }
    match CacheEntry::of_cell(&node.id, ingredients, &outcome).filter(|_| storable) {
        // The key would vouch for files that the agent may never have seen.
        Some(_) if !run.files(node, Instant::now()).await.is_ok_and(|now| now.key() == files.key()) => {
            run.warn(format!("{} is not cached: its files changed while it ran", node.id));
        }
        Some(entry) => run.keep(&entry).await,
        // An older pass must not outlive what has just been seen.
        None => run.store.forget(key),
    }
    finished(&run, node, &subject, key, outcome, false)
}

fn finished(run: &Run, node: &Node, subject: &Subject, key: Digest, mut outcome: Outcome, cached: bool) -> Done {
    if let Some(sandbox) = &mut outcome.sandbox {
        sandbox.notes.extend(subject.launcher.caveat().map(Text::new));
    }
    // Where a plan or its tests lie is no part of a key, so a cached place may be out of date.
    match &node.work {
        Work::Suite(_, suite) => suite::locate(suite, &mut outcome.findings),
        Work::Mission(_, mission) => {
            outcome.findings.iter_mut().for_each(|finding| finding.location = Some(mission.origin.clone()))
        }
        Work::Task(_) | Work::Gate(_) => {}
    }
    let mut done = run.done(node, outcome.status());
    done.last_run = outcome.is_complete().then(|| LastRun::new(key, None));
    (done.stamp, done.report.key, done.report.cached, done.report.outcome) = (key, Some(key), cached, outcome);
    done
}
