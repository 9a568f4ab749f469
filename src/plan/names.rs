//! What each name in a plan stands for.

use foldhash::HashMap;

use super::{
    Context, Reader, Scope,
    files::{Declaration, PlanFiles},
};
use crate::{
    diagnostic::{Place, Problem, Problems, Spanned, twice},
    model::{Keyword, Kind},
};

/// Declarations that share a set of names, in the order written.
pub struct NameTable<'a> {
    /// "policy", for messages.
    what: &'static str,
    pub entries: Vec<(Spanned<String>, &'a Declaration)>,
    index: HashMap<String, usize>,
}

/// Policies and sandboxes each have their own names. Tasks, suites, missions and gates share one set.
pub struct DeclaredNames<'a> {
    pub policies: NameTable<'a>,
    pub sandboxes: NameTable<'a>,
    pub nodes: NameTable<'a>,
}

impl<'a> DeclaredNames<'a> {
    pub fn new(files: &'a PlanFiles, problems: &Problems) -> Self {
        let names = |what| NameTable { what, entries: Vec::new(), index: HashMap::default() };
        let mut all = Self {
            policies: names("policy"),
            sandboxes: names("sandbox"),
            nodes: names("task, suite, mission or gate"),
        };
        for declaration in &files.declarations {
            let scope = Scope { vars: &files.vars, ..Scope::EMPTY };
            let node = Reader::new(Context { file: &declaration.file, scope, problems }, &declaration.element);
            node.ignore_rest();
            let names = match node.name() {
                "policy" => &mut all.policies,
                "sandbox" => &mut all.sandboxes,
                word if Kind::from_word(word).is_some() => &mut all.nodes,
                _ if declaration.element.broken => continue,
                word => {
                    let known = ["include", "var", "policy", "sandbox"].into_iter().chain(Kind::words());
                    problems
                        .add(Problem::new(format!("unknown node `{word}`")).at(&node.place(), "").suggest(word, known));
                    continue;
                }
            };
            if let Some(name) = node.arg("a name") {
                names.add(name, declaration, problems);
            }
        }
        all
    }
}

impl<'a> NameTable<'a> {
    fn add(&mut self, name: Spanned<String>, declaration: &'a Declaration, problems: &Problems) {
        if name.value.is_empty() || name.value.contains(|c: char| c.is_control() || "[]".contains(c)) {
            let help = "a name is one line of text without `[` or `]`, which mark a cell";
            problems.add(Problem::new("this cannot be a name").at(&name.place, "").help(help));
        }
        if let Some(first) = self.get(&name.value) {
            return problems.add(twice(
                &format!("`{}` is declared", name.value),
                &name.place,
                &self.entries[first].0.place,
            ));
        }
        self.index.insert(name.value.clone(), self.entries.len());
        self.entries.push((name, declaration));
    }

    pub fn get(&self, name: &str) -> Option<usize> {
        self.index.get(name).copied()
    }

    pub fn unknown(&self, name: &str, place: &Place) -> Problem {
        Problem::new(format!("no {} is called `{name}`", self.what))
            .at(place, "")
            .help("declare it, or `include` the file that does")
            .suggest(name, self.entries.iter().map(|(name, _)| &name.value))
    }
}
