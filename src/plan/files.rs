//! A plan's files: following `include`, and evaluating `var` on the way.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Context, Reader, Scope, tree::Element};
use crate::{
    diagnostic::{Place, Problem, Problems, SourceFile, Spanned, lookups, twice},
    digest::Digest,
    model::PlanPath,
};

pub const MAX_FILES: usize = 1000;
pub const MAX_INCLUDE_DEPTH: usize = 32;
/// All of a plan's files together, and all of its variables together.
pub const MAX_PLAN_BYTES: usize = 64 << 20;

/// Somewhere to keep parsed files between runs.
pub trait Memo: Sync {
    fn recall(&self, key: Digest) -> Option<Vec<u8>>;

    fn keep(&self, key: Digest, bytes: &[u8]);

    /// Like [`Path::exists`], for a path that it may have looked at already.
    fn exists(&self, path: &Path) -> bool;
}

/// A top-level node other than `include` and `var`.
pub struct Declaration {
    pub file: Arc<SourceFile>,
    /// The file's folder, written relative to the plan's own.
    pub dir: Arc<PlanPath>,
    pub element: Element,
}

#[derive(Default)]
pub struct PlanFiles {
    pub declarations: Vec<Declaration>,
    pub vars: BTreeMap<String, String>,
    /// A file could not be read, so a name that seems unknown may not be.
    pub incomplete: bool,
}

pub fn read(path: &Path, set: &[(String, String)], memo: Option<&dyn Memo>, problems: &Problems) -> PlanFiles {
    let mut walk = IncludeWalk { set, memo, problems, files: PlanFiles::default(), state: IncludeState::default() };
    walk.file(path, Path::new(""), None);
    let IncludeWalk { files, .. } = walk;
    for (name, _) in set.iter().filter(|(name, _)| !files.incomplete && !files.vars.contains_key(name)) {
        let problem = Problem::new(format!("--set names `{name}`, and the plan has no such variable"));
        problems.add(problem.help(format!("declare it: var \"{name}\" \"…\"")).suggest(name, files.vars.keys()));
    }
    files
}

struct IncludeWalk<'a> {
    set: &'a [(String, String)],
    memo: Option<&'a dyn Memo>,
    problems: &'a Problems,
    files: PlanFiles,
    state: IncludeState,
}

#[derive(Default)]
struct IncludeState {
    /// The files being read, each with the `include` that named it.
    open: Vec<(PathBuf, Option<Place>)>,
    seen: HashSet<PathBuf>,
    bytes: usize,
    var_places: HashMap<String, Place>,
}

impl IncludeWalk<'_> {
    fn file(&mut self, path: &Path, dir: &Path, named_at: Option<Place>) {
        let identity = lookups::ask("identity", path, || path.canonicalize()).unwrap_or_else(|_| path.to_owned());
        let file = match self.open(path, &identity) {
            Ok(Some(file)) => file,
            Ok(None) => return,
            Err(problem) => {
                self.files.incomplete = true;
                return self.problems.add(named_at.iter().fold(*problem, |problem, place| problem.at(place, "")));
            }
        };
        let root = self.parse(&file);
        self.files.incomplete |= root.broken;
        self.state.open.push((identity, named_at));
        let shared = Arc::new(PlanPath { written: dir.display().to_string(), full: file.dir.clone() });
        self.files.declarations.reserve(root.children.len());
        for element in root.children {
            match element.name.as_str() {
                "var" => self.var(&file, &element),
                "include" => {
                    self.files.incomplete |= element.broken;
                    let paths: Vec<Spanned<PlanPath>> = self.reader(&file, &element).args("a file");
                    for Spanned { value, place } in paths {
                        let within = Path::new(&value.written).parent().unwrap_or(Path::new(""));
                        self.file(&value.full, &dir.join(within), Some(place));
                    }
                }
                _ => self.files.declarations.push(Declaration { file: file.clone(), dir: shared.clone(), element }),
            }
        }
        self.state.open.pop();
    }

    /// `None` for a file that has been read: two files may include the same third.
    fn open(&mut self, path: &Path, identity: &Path) -> Result<Option<Arc<SourceFile>>, Box<Problem>> {
        let state = &mut self.state;
        if let Some(start) = state.open.iter().position(|(open, _)| open == identity) {
            let problem = Problem::new(format!("`{}` includes itself", super::source::display(path)));
            let edges = state.open[start + 1..].iter().filter_map(|(_, place)| place.as_ref());
            return Err(edges
                .fold(problem, |problem, place| problem.at(place, ""))
                .help("remove one `include`")
                .into());
        }
        if !state.seen.insert(identity.to_owned()) {
            return Ok(None);
        }
        let limit = if state.open.len() > MAX_INCLUDE_DEPTH {
            format!("includes are nested more than {MAX_INCLUDE_DEPTH} deep")
        } else if state.seen.len() > MAX_FILES {
            format!("the plan has more than {MAX_FILES} files")
        } else if state.bytes > MAX_PLAN_BYTES {
            format!("the plan's files hold more than {} MiB", MAX_PLAN_BYTES >> 20)
        } else {
            let file = SourceFile::read(path)?;
            state.bytes += file.text.len();
            return Ok(Some(file));
        };
        Err(Problem::new(limit).help("merge some files, or split the plan in two").into())
    }

    fn parse(&self, file: &Arc<SourceFile>) -> Element {
        const WORTH_KEEPING: usize = 32 << 10;
        let Some(memo) = self.memo.filter(|_| file.text.len() >= WORTH_KEEPING) else {
            return super::parse(file, self.problems);
        };
        let key = Digest::of(&file.text);
        memo.recall(key).and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_else(|| {
            let root = super::parse(file, self.problems);
            if self.problems.is_empty() {
                postcard::to_stdvec(&root).iter().for_each(|bytes| memo.keep(key, bytes));
            }
            root
        })
    }

    fn reader<'a>(&'a self, file: &'a Arc<SourceFile>, element: &'a Element) -> Reader<'a> {
        let scope = Scope { vars: &self.files.vars, ..Scope::EMPTY };
        Reader::new(Context { file, scope, problems: self.problems }, element)
    }

    fn var(&mut self, file: &Arc<SourceFile>, element: &Element) {
        let node = self.reader(file, element);
        let (name, default) = (node.arg::<Spanned<String>>("a name"), node.optional_arg::<String>());
        let Some(Spanned { value: name, place }) = name else { return };
        let given = self.set.iter().rfind(|(set, _)| *set == name).map(|(_, value)| value.clone());
        let mut value = given.or(default);
        if let Some(first) = self.state.var_places.get(&name) {
            node.report(twice(&format!("the variable `{name}` is declared"), &place, first));
        } else if value.is_none() && element.entries.len() == 1 {
            node.error(
                format!("the variable `{name}` has no value"),
                format!("give it a default, or pass --set {name}=…"),
            );
        } else if self.state.bytes + value.as_ref().map_or(0, String::len) > MAX_PLAN_BYTES {
            node.error(format!("the plan's variables hold more than {} MiB", MAX_PLAN_BYTES >> 20), "use less text");
            value = None;
        }
        drop(node);
        self.state.bytes += value.as_ref().map_or(0, String::len);
        self.state.var_places.entry(name.clone()).or_insert(place);
        self.files.vars.insert(name, value.unwrap_or_default());
    }
}
