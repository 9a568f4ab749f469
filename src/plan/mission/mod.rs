//! Mission specs, and the `mission` nodes that name them.

mod checks;
mod flaws;
mod spec;

use std::{path::Path, sync::Arc, time::Duration};

use super::{Reader, decode};
use crate::{
    diagnostic::{Problem, Problems, SourceFile, Spanned},
    model::{
        PlanPath,
        mission::{Mission, MissionRun, Perturbation},
    },
    verdict::score::{FULL_MARKS, PASS_MARK},
};

/// A turn is many model calls and tool calls, not one.
const TURN_TIMEOUT: Duration = Duration::from_secs(300);

macro_rules! built_in {
    ($($id:literal)+) => {
        &[$(($id, include_str!(concat!("../../../missions/", $id, ".kdl")))),+]
    };
}

const BUILT_IN: &[(&str, &str)] = built_in!("H1" "H2" "H3" "F1" "F2" "F3" "L1" "L2" "L3" "I1" "I2" "S1" "S2" "C1" "C2");

/// Reads a `mission` node apart from its name, `sandbox`, `needs` and `max-age`. Gives the mission itself, then one run
/// for each perturbation.
pub fn decode(node: &Reader) -> Vec<MissionRun> {
    let named = node.setting::<Spanned<PlanPath>>("spec");
    let perturbations = node.list::<Spanned<Perturbation>>("perturb");
    let judges: Vec<_> = node.children("judge").filter_map(|judge| decode::model(&judge)).collect();
    let timeout = node.setting("timeout").unwrap_or(TURN_TIMEOUT);
    if !node.has_child("spec") {
        node.error(
            "this mission has no `spec`",
            "add a line such as spec \"builtin:H1\" or spec \"missions/mine.kdl\"",
        );
    }
    let Some(base) = named.and_then(|named| named_spec(node, &named)) else { return Vec::new() };
    let judged: u32 = base.rubric.iter().filter(|dimension| dimension.judge.is_some()).map(|judged| judged.max).sum();
    if judged > FULL_MARKS - PASS_MARK && !node.has_child("judge") {
        node.error(
            format!("{judged} points of {} need a judge, so without one it cannot pass", base.id),
            "add a line such as judge upstream=\"https://…/v1\" name=\"…\" key-env=\"…\"",
        );
    }
    let run = |perturbation, spec| MissionRun {
        perturbation,
        spec,
        judges: judges.clone(),
        timeout,
        origin: node.place().origin(),
    };
    let mut runs = vec![run(None, base.clone())];
    for Spanned { value: perturbation, place } in perturbations {
        let spec = perturbation.apply(&base);
        if runs.iter().any(|run| run.spec.id == spec.id) {
            node.report(Problem::new(format!("`{perturbation}` is given twice")).at(&place, "").help("keep one"));
        } else if let Some((kind, name)) = flaws::repeated_names(&spec).next() {
            let problem =
                Problem::new(format!("`{perturbation}` adds the {kind} `{name}`, which the spec has already"));
            node.report(problem.at(&place, "").help("rename the spec's"));
        } else {
            runs.push(run(Some(perturbation.to_string()), spec));
        }
    }
    runs
}

pub fn builtin(id: &str) -> Option<Mission> {
    read(&builtin_file(id).ok()?).ok()
}

/// Reads a spec that no plan names.
pub fn load(path: &Path) -> Result<Mission, Vec<Problem>> {
    read(&SourceFile::read(path).map_err(|problem| vec![*problem])?)
}

fn named_spec(node: &Reader, named: &Spanned<PlanPath>) -> Option<Mission> {
    let file = match named.value.written.strip_prefix("builtin:") {
        Some(id) => builtin_file(id),
        None => SourceFile::read(&named.value.full),
    };
    let file = file.map_err(|problem| node.report(problem.at(&named.place, ""))).ok()?;
    read(&file).map_err(|problems| problems.into_iter().for_each(|problem| node.report(problem))).ok()
}

fn builtin_file(id: &str) -> Result<Arc<SourceFile>, Box<Problem>> {
    let ids = BUILT_IN.iter().map(|(id, _)| id);
    let unknown = || Problem::new(format!("there is no built-in mission `{id}`")).suggest(id, ids);
    let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == id).ok_or_else(unknown)?;
    Ok(SourceFile::new(format!("builtin:{id}"), "", *text))
}

/// A KDL document cannot begin with a brace, so the content says which form this is.
fn read(file: &Arc<SourceFile>) -> Result<Mission, Vec<Problem>> {
    let (problems, mut places) = (Problems::default(), spec::Places::default());
    let mission = if file.text.trim_start().starts_with('{') {
        from_json(file).map_err(|problem| problems.add(*problem)).ok()
    } else {
        spec::decode(file, &problems, &mut places)
    };
    for flaw in mission.iter().flat_map(flaws::find) {
        let quoted = format!("\"{}\"", flaw.name);
        let in_json = || file.place(file.text.find(&quoted).map_or(0..0, |at| at..at + quoted.len()));
        let place = places.get(&(flaw.kind, flaw.name)).cloned().unwrap_or_else(in_json);
        problems.add(flaw.problem.at(&place, ""));
    }
    problems.finish(mission)
}

fn from_json(file: &Arc<SourceFile>) -> Result<Mission, Box<Problem>> {
    serde_json::from_str(&file.text).map_err(|error| {
        let line: usize = file.text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let at = file.text.floor_char_boundary(line + error.column().saturating_sub(1));
        Problem::new(format!("this is not a mission spec: {error}"))
            .at(&file.place(at..at), "")
            .help("`gauntlet schema Mission` prints the format")
            .into()
    })
}
