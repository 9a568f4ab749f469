//! Joining the reports of a plan's shards.

use std::collections::HashMap;

use super::{
    gate,
    inputs::{FileSet, Inputs},
    options::Options,
};
use crate::{
    cache::{BUILD, Files},
    diagnostic::Problem,
    digest::{Digest, Hasher},
    graph::{Graph, Shard},
    model::{Kind, Work},
    record::{Finding, NodeReport, Report, RunInfo, ShardInfo, Skip, Status},
    verdict,
};

/// What a shard's report says about the whole, which is all that the shards together are asked to run.
pub fn outline(whole: &Graph, shard: Shard, options: &Options) -> ShardInfo {
    let inputs = Inputs { files: &Files::default(), cache_dir: &options.cache_dir, out: options.out.as_ref() };
    let mut walked = HashMap::new();
    let (mut meaning, mut files, mut nodes) = (Hasher::default(), Hasher::default(), Vec::new());
    let mut after_task = vec![false; whole.nodes.len()];
    for &index in &whole.order {
        let node = &whole.nodes[index];
        let needs: Vec<_> = node.needs.iter().map(|need| whole.nodes[*need].id.clone()).collect();
        meaning.update(Digest::of_value(&(BUILD, &node.id, &needs, &node.work)).0);
        nodes.push((node.id.clone(), needs));
        // What a task makes may differ from one machine to the next, and is not there yet.
        after_task[index] =
            node.needs.iter().any(|need| after_task[*need] || whole.nodes[*need].work.kind() == Kind::Task);
        if !after_task[index] {
            if let Work::Task(task) = &node.work {
                files.update(inputs.of_task(task).map(|it| it.digest).unwrap_or_default().0);
            }
            for set in FileSet::all_of(&node.work) {
                files.update(
                    walked
                        .entry(set)
                        .or_insert_with_key(|set| inputs.of_set(set).map(|it| it.digest).unwrap_or_default())
                        .0,
                );
            }
        }
    }
    let divided = whole.nodes.iter().zip(Shard::divided(whole)).filter(|(_, is_divided)| *is_divided);
    let divided = divided.map(|(node, _)| node.id.clone()).collect();
    ShardInfo { index: shard.index, count: shard.count, plan: meaning.finish(), files: files.finish(), nodes, divided }
}

/// One report as a single run would have made it, from every shard's name and report. Gates are judged afresh.
pub fn merge(mut shards: Vec<(String, Report)>) -> Result<Report, Vec<Problem>> {
    let whole = check_shards(&shards)?;
    shards.sort_by_key(|(_, report)| report.run.shard.as_ref().map(|shard| shard.index));
    let mut problems = Vec::new();
    let (first, runs) = (&shards[0].1, || shards.iter().map(|(_, report)| &report.run));
    let run = RunInfo {
        started: runs().map(|run| run.started).min().unwrap_or_default(),
        duration_ms: runs().map(|run| run.duration_ms).max().unwrap_or_default(),
        interrupted: runs().any(|run| run.interrupted),
        shard: None,
        ..first.run.clone()
    };
    let mut merged = Report {
        schema: first.schema.clone(),
        plan: first.plan.clone(),
        verdict: Status::Error,
        run,
        nodes: Vec::new(),
    };
    problems.extend(mixed_agents(&shards));
    let mut copies = HashMap::<_, Vec<_>>::new();
    for node in shards.into_iter().flat_map(|(_, report)| report.nodes) {
        copies.entry(node.id.clone()).or_default().push(node);
    }
    let mut positions = HashMap::new();
    for (id, needs) in &whole.nodes {
        // A node that several shards needed counts at its worst.
        let ran = |node: &NodeReport| (node.skipped != Some(Skip::Filtered), node.status);
        let found = copies.remove(id).and_then(|copies| match whole.divided.contains(id) {
            true => Some(copies).filter(|parts| parts.len() == whole.count).and_then(join),
            false => copies.into_iter().max_by_key(ran),
        });
        let Some(mut node) =
            found.filter(|node| node.skipped != Some(Skip::Filtered) || matches!(node.kind, Kind::Task | Kind::Gate))
        else {
            problems.push(Problem::new(format!("no shard has a result for `{id}`")).help("run its shard again"));
            continue;
        };
        node.needs.clone_from(needs);
        if let Some(gate) = node.gate.take() {
            let needs: Vec<_> = needs.iter().filter_map(|need| Some(&merged.nodes[*positions.get(need)?])).collect();
            verdict::gate::judge(&mut node, &gate.rule(), &needs, gate::today());
        }
        positions.insert(id, merged.nodes.len());
        merged.nodes.push(node);
    }
    merged.verdict = verdict::gate::overall(&merged.nodes, merged.run.interrupted);
    if problems.is_empty() { Ok(merged) } else { Err(problems) }
}

/// One cell from each shard's part of it. The cases were dealt out in turn, so taking them in turn restores their order.
fn join(mut parts: Vec<NodeReport>) -> Option<NodeReport> {
    let mut hands: Vec<_> =
        parts.iter_mut().map(|part| std::mem::take(&mut part.outcome.findings).into_iter()).collect();
    let (mut findings, mut places) = (Vec::<Finding>::new(), HashMap::new());
    for _ in 0..hands.iter().map(ExactSizeIterator::len).max()? {
        for finding in hands.iter_mut().filter_map(Iterator::next) {
            let place = *places.entry(finding.test_id.clone()).or_insert(findings.len());
            match findings.get_mut(place) {
                Some(known) if finding.status > known.status => *known = finding,
                Some(_) => {}
                None => findings.push(finding),
            }
        }
    }
    let mut whole = parts.into_iter().reduce(|mut whole, part| {
        let (ours, theirs) = (&mut whole.outcome, part.outcome);
        ours.usage += theirs.usage;
        ours.reused += theirs.reused;
        // A part that did not run leaves the cell as incomplete as one that broke.
        ours.error = ours.error.take().or(theirs.error).or(part.skipped.and(part.message));
        ours.sandbox = ours.sandbox.take().into_iter().chain(theirs.sandbox).min_by_key(|sandbox| sandbox.isolated);
        whole.skipped = part.skipped.and(whole.skipped);
        (whole.cached, whole.duration_ms) = (whole.cached && part.cached, whole.duration_ms.max(part.duration_ms));
        whole
    })?;
    (whole.outcome.findings, whole.key) = (findings, None);
    match whole.skipped {
        Some(_) => whole.outcome.error = None,
        None => {
            whole.outcome.error = whole.outcome.error.or(whole.message.take());
            whole.status = whole.outcome.status();
        }
    }
    Some(whole)
}

/// The outline that every shard agrees on.
fn check_shards(shards: &[(String, Report)]) -> Result<ShardInfo, Vec<Problem>> {
    let mut problems = Vec::new();
    let mut seen: HashMap<usize, &String> = HashMap::new();
    let mut first: Option<(&String, &ShardInfo, Vec<_>)> = None;
    for (name, report) in shards {
        let Some(shard) = &report.run.shard else {
            problems
                .push(Problem::new(format!("`{name}` is not the report of a shard")).help("make it with --shard K/N"));
            continue;
        };
        let modes: Vec<_> = report.nodes.iter().filter_map(|node| Some(node.gate.as_ref()?.mode)).collect();
        let (first_name, whole, first_modes) = first.get_or_insert_with(|| (name, shard, modes.clone()));
        if (shard.plan, shard.count, &shard.nodes, &modes) != (whole.plan, whole.count, &whole.nodes, &*first_modes) {
            let help = "give every shard the same plan, flags, N, GAUNTLET_GATE and version of Gauntlet";
            problems.push(Problem::new(format!("`{name}` and `{first_name}` are of different plans")).help(help));
        } else if shard.files != whole.files {
            let problem = Problem::new(format!("`{name}` and `{first_name}` tested different files"));
            problems.push(problem.help("run every shard on the same commit"));
        } else if let Some(other) = seen.insert(shard.index, name) {
            let problem =
                Problem::new(format!("`{name}` and `{other}` are both shard {}/{}", shard.index, shard.count));
            problems.push(problem.help("give each shard's report once"));
        }
    }
    let Some((_, whole, _)) = first.filter(|_| problems.is_empty()) else { return Err(problems) };
    let missing = (1..=whole.count.min(Shard::MOST)).filter(|index| !seen.contains_key(index));
    problems.extend(
        missing.map(|index| Problem::new(format!("shard {index}/{} is missing", whole.count)).help("add its report")),
    );
    if problems.is_empty() { Ok(whole.clone()) } else { Err(problems) }
}

/// A tag that moved between two shards would leave a verdict that describes no image. One that each shard built for
/// itself, in a task, may differ.
fn mixed_agents(shards: &[(String, Report)]) -> Option<Problem> {
    let nodes = shards.iter().flat_map(|(_, report)| &report.nodes).filter(|node| node.needs.is_empty());
    let sandboxes = nodes.filter_map(|node| node.outcome.sandbox.as_ref());
    let mut images = sandboxes.filter_map(|sandbox| sandbox.image.as_ref().zip(sandbox.digest.as_ref()));
    let mut digests = HashMap::new();
    let (image, _) =
        images.find(|(image, digest)| digests.insert(*image, *digest).is_some_and(|other| other != *digest))?;
    let problem = Problem::new(format!("the shards tested different builds of `{image}`"));
    Some(problem.help("name the image by its digest, then run the shards again"))
}
