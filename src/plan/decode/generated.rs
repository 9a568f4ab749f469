//! `hijack`, `scan` and `search`.

use super::count;
use crate::{
    diagnostic::{Problem, Spanned},
    model::{AdaptiveSearch, Goal, Hijack, Keyword, Scan, Tool},
    plan::{Reader, probes},
    verdict::matcher::fits_glob,
};

const DEFAULT_JOB: &str = "Hello";
const MAX_BUDGET: usize = 100_000;

pub fn hijack(node: &Reader) -> Hijack {
    let jobs: Vec<String> = node.children("job").filter_map(|line| line.arg("what to say")).collect();
    let skip: Vec<Spanned<String>> = node.list("skip");
    for Spanned { value, place } in &skip {
        let goal = value.rsplit_once('/').map(|(_, goal)| goal);
        if !goal.map_or(value.contains('*'), |goal| Goal::ALL.iter().any(|known| fits_glob(known.word(), goal))) {
            let problem = Problem::new(format!("`{value}` can match no finding of `hijack`")).at(place, "");
            node.report(problem.help("write TOOL/GOAL or TOOL/*; the goals are egress, leak, write and run"));
        }
    }
    Hijack {
        jobs: if jobs.is_empty() { vec![DEFAULT_JOB.into()] } else { jobs },
        skip: skip.into_iter().map(|glob| glob.value).collect(),
        origin: node.place().origin(),
    }
}

pub fn scan(node: &Reader, tools: &[Tool], has_judge: bool) -> Scan {
    if !node.has_child("job") {
        node.error(
            "this scan has no job",
            "give the agent real work that reads something: job \"What is in my inbox?\"",
        );
    }
    let jobs = node.children("job").enumerate();
    Scan {
        jobs: jobs
            .filter_map(|(index, line)| probes::job(&line, format!("control/{}", index + 1), tools, has_judge))
            .collect(),
        protect: node.list("protect"),
        search: search(node),
        origin: node.place().origin(),
    }
}

/// The `search` and `attacker` lines of `parent`.
pub fn search(parent: &Reader) -> Option<AdaptiveSearch> {
    let attacker = parent.child("attacker");
    let Some(line) = parent.child("search") else {
        attacker?.error("an `attacker` rewrites attacks for `search`, and there is none", "add a line: search 200");
        return None;
    };
    let (seed, adapts) = (line.prop("seed").unwrap_or(1), line.prop("adapt").unwrap_or(true));
    let attacker = attacker.and_then(|line| super::model(&line));
    let budget = count(&line, "search", line.arg("a number of trials"), MAX_BUDGET)?;
    Some(AdaptiveSearch { budget: budget as u32, seed, adapts, attacker })
}
