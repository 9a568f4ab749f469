//! From text to model: guard, parse, decode, expand and link.

mod checks;
pub mod decode;
mod expand;
mod files;
mod gates;
mod guard;
mod link;
pub mod mission;
mod names;
pub mod policy;
pub mod probes;
mod reader;
mod scope;
mod syntax;
mod tree;
mod value;

use std::path::{Path, PathBuf};

use crate::{
    diagnostic::{Problem, Problems, source},
    model::{Backend, Plan},
};

pub use files::Memo;
pub use reader::{Context, Reader};
pub use scope::Scope;
pub use syntax::parse;
pub use tree::quoted;
pub use value::{FromValue, Size};

/// What the command line changes about a plan.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub set: Vec<(String, String)>,
    pub backend: Option<Backend>,
}

/// A plan without errors.
pub struct LoadedPlan {
    pub plan: Plan,
    pub warnings: Vec<Problem>,
}

/// Reads a plan and all that it names. It runs nothing and touches no network.
pub fn load(path: &Path, overrides: &Overrides, memo: Option<&dyn Memo>) -> Result<LoadedPlan, Vec<Problem>> {
    let problems = Problems::default();
    let files = files::read(path, &overrides.set, memo, &problems);
    let declared = names::DeclaredNames::new(&files, &problems);
    let expander =
        expand::Expander { files: &files, declared: &declared, backend: overrides.backend, problems: &problems };
    let nodes = link::link(expander.expand(), &declared, files.incomplete, memo, &problems);

    let path = source::display(path);
    if nodes.is_empty() && problems.is_empty() {
        problems
            .add(Problem::new(format!("`{path}` has nothing to run")).help("add a `suite`, a `mission` or a `task`"));
    }
    tracing::debug!(path, nodes = nodes.len(), errors = problems.len(), "read the plan");
    let warnings = problems.take_warnings();
    problems.finish(Some(LoadedPlan { plan: Plan { path, nodes }, warnings }))
}

/// The plan that `name` stands for: a path, else that name under `plans/`, with or without `.kdl`.
pub fn find(name: &Path) -> Option<PathBuf> {
    let places = [name.to_owned(), Path::new("plans").join(name)];
    let with_extension = places.clone().map(|place| place.with_added_extension("kdl"));
    places.into_iter().chain(with_extension).find(|path| path.exists() && !path.is_dir())
}

/// The plan to use when none is named.
pub fn find_default() -> Option<PathBuf> {
    ["gauntlet.kdl", "plans/canonical.kdl"].into_iter().map(PathBuf::from).find(|path| path.is_file())
}
