//! What `--suite` names.

use std::path::Path;

use crate::{
    diagnostic::{Problem, Problems, SourceFile},
    model::{PlanPath, Rampart, Runner, Suite},
    plan::{self, Context, Reader, Scope, probes},
};

const DEFAULT: &str = "default";

/// A name wins over a path that is spelt the same, which `./` then selects.
pub fn named(name: &str) -> Result<Suite, Vec<Problem>> {
    let here = PlanPath { written: ".".into(), full: std::env::current_dir().unwrap_or_default() };
    let pack = name.strip_prefix("builtin:").unwrap_or(name);
    let path = here.full.join(name);
    let runner = if name == DEFAULT {
        Runner::Rampart(Rampart::default())
    } else if probes::catalogue().contains(&pack) {
        imported(&format!("builtin:{pack}"), &here.full)?
    } else if name.is_empty() || !path.exists() {
        let problem = Problem::new(format!("`{name}` is no built-in suite, and no such file or folder exists"));
        return Err(vec![problem.suggest(pack, [DEFAULT].into_iter().chain(probes::catalogue()))]);
    } else if path.is_dir() || path.extension().is_some_and(|ending| ending == "py") {
        Runner::Rampart(Rampart { path: Some(PlanPath { written: name.into(), full: path }), python: None })
    } else {
        imported(name, &here.full)?
    };
    Ok(Suite::new(runner, here))
}

/// The probes of a suite that says only `use "source"`.
fn imported(source: &str, dir: &Path) -> Result<Runner, Vec<Problem>> {
    let quoted = kdl::KdlValue::from(source.replace("${", "$${"));
    let file = SourceFile::new("--suite", dir, format!("use {quoted}"));
    let problems = Problems::default();
    let root = plan::parse(&file, &problems);
    let cx = Context { file: &file, scope: Scope::EMPTY, problems: &problems };
    let probes = probes::probes(&Reader::new(cx, &root), &[], &[], false);
    problems.finish(Some(Runner::Probes(probes)))
}
