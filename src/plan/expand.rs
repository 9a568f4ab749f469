//! Turns declarations into nodes: one for each task and gate, and one for each cell of a suite or mission.

use std::{collections::HashSet, ops::Range, sync::Arc, time::Duration};

use super::{
    Context, Reader, Scope,
    decode::{self, Filter, MAX_CELLS, Required},
    files::{Declaration, PlanFiles},
    mission,
    names::{DeclaredNames, NameTable},
    policy,
};
use crate::{
    diagnostic::{Problem, Problems, Spanned},
    model::{
        Agent, Backend, Cell, Keyword, Kind, Node, PERTURB_AXIS, Policy, Runner, Sandbox, Suite, Work,
        mission::MissionRun,
    },
};

pub const MAX_NODES: usize = 5 * MAX_CELLS;

/// A node whose needs are still names.
pub struct Draft {
    pub node: Node,
    pub needs: Vec<Spanned<String>>,
    pub required: Required,
    pub filter: Filter,
    /// Its sandbox and the cell of it, by index.
    pub slot: Option<(usize, usize)>,
}

#[derive(Default)]
pub struct Expansion {
    pub drafts: Vec<Draft>,
    /// The drafts of each declared node. One with a mistake may have none.
    pub ranges: Vec<Range<usize>>,
}

/// One cell of a sandbox.
struct Slot {
    cell: Cell,
    sandbox: Option<Arc<Sandbox>>,
    needs: Vec<Spanned<String>>,
    required: Required,
}

/// A suite or a mission, decoded for one cell.
struct Body {
    tests: Vec<Tests>,
    needs: Vec<Spanned<String>>,
    required: Required,
    max_age: Option<Duration>,
}

enum Tests {
    Suite(Arc<Suite>),
    Mission(Arc<MissionRun>),
}

pub struct Expander<'a> {
    pub files: &'a PlanFiles,
    pub declared: &'a DeclaredNames<'a>,
    pub backend: Option<Backend>,
    pub problems: &'a Problems,
}

impl Expander<'_> {
    pub fn expand(&self) -> Expansion {
        let mut policies = vec![None; self.declared.policies.entries.len()];
        let sandboxes: Vec<_> =
            self.declared.sandboxes.entries.iter().map(|(name, it)| self.sandbox(name, it, &mut policies)).collect();
        // What no sandbox gives a cell to is still checked, as if it could use any axis.
        let any =
            Cell(sandboxes.iter().filter_map(|slots| slots.first()).flat_map(|slot| slot.cell.0.clone()).collect());
        for index in 0..policies.len() {
            self.policy(index, &any, &mut policies);
        }
        let mut expanded = Expansion::default();
        expanded.drafts.reserve(self.declared.nodes.entries.len());
        for (name, declaration) in &self.declared.nodes.entries {
            let start = expanded.drafts.len();
            match Kind::from_word(&declaration.element.name) {
                Some(Kind::Suite | Kind::Mission) => {
                    self.cells(name, declaration, &sandboxes, &any, &mut expanded.drafts)
                }
                _ => expanded.drafts.push(self.single(name, declaration)),
            }
            expanded.ranges.push(start..expanded.drafts.len());
            if expanded.drafts.len() > MAX_NODES {
                let problem =
                    Problem::new(format!("the plan has more than {MAX_NODES} nodes")).at(&name.place, "with this one");
                self.problems.add(problem.help("use smaller matrices, or several plans"));
                return Expansion::default();
            }
        }
        let used: HashSet<_> = expanded.drafts.iter().filter_map(|draft| Some(draft.slot?.0)).collect();
        let unused =
            sandboxes.iter().enumerate().filter(|(index, _)| !used.contains(index)).flat_map(|(_, slots)| slots);
        unused
            .filter(|slot| slot.needs.is_empty())
            .flat_map(|slot| slot.required.missing())
            .for_each(|it| self.problems.add(it));
        expanded
    }

    /// Decodes a declaration in a cell, and says whether the result depends on the cell.
    fn read<T>(&self, declaration: &Declaration, cell: &Cell, decode: impl FnOnce(&Reader) -> T) -> (T, bool) {
        let used_axis = std::cell::Cell::new(false);
        let scope = Scope { vars: &self.files.vars, cell, used_axis: Some(&used_axis), defers: None };
        let node =
            Reader::new(Context { file: &declaration.file, scope, problems: self.problems }, &declaration.element);
        node.skip_arg();
        (decode(&node), used_axis.get())
    }

    fn find(&self, names: &NameTable, name: &Spanned<String>) -> Option<usize> {
        let found = names.get(&name.value);
        if found.is_none() && !self.files.incomplete {
            self.problems.add(names.unknown(&name.value, &name.place));
        }
        found
    }

    /// `known` keeps the policies that are the same in every cell.
    fn policy(&self, index: usize, cell: &Cell, known: &mut [Option<Policy>]) -> Policy {
        known[index].clone().unwrap_or_else(|| {
            let (policy, varies) = self.read(self.declared.policies.entries[index].1, cell, policy::decode);
            known[index] = (!varies).then(|| policy.clone());
            policy
        })
    }

    fn sandbox(&self, name: &Spanned<String>, declaration: &Declaration, policies: &mut [Option<Policy>]) -> Vec<Slot> {
        let (cells, _) = self.read(declaration, &Cell::default(), |node| {
            node.ignore_rest();
            node.child("matrix").map_or_else(|| vec![Cell::default()], |matrix| decode::matrix(&matrix))
        });
        let slot = |cell: Cell| {
            let mut required = Required::default();
            let ((sandbox, policy, needs), _) = self.read(declaration, &cell, |node| {
                node.children("matrix").for_each(|matrix| matrix.ignore_rest());
                (decode::sandbox(node, self.backend, &mut required), node.setting("policy"), node.list("needs"))
            });
            let policy = policy.and_then(|name| self.find(&self.declared.policies, &name));
            let policy = policy.map(|index| self.policy(index, &cell, policies)).unwrap_or_default();
            let sandbox = sandbox.map(|sandbox| Arc::new(Sandbox { name: name.value.clone(), policy, ..sandbox }));
            for refusal in sandbox.iter().flat_map(|sandbox| sandbox.unenforceable()) {
                let problem = Problem::new(refusal.to_string()).at(&name.place, "in this sandbox");
                self.problems.add(problem.help(refusal.remedy()));
            }
            Slot { cell, sandbox, needs, required }
        };
        let slots: Vec<_> = cells.into_iter().take_while(|_| !self.problems.is_full()).map(slot).collect();
        slots.iter().flat_map(|slot| &slot.needs).for_each(|need| _ = self.find(&self.declared.nodes, need));
        slots
    }

    fn single(&self, name: &Spanned<String>, declaration: &Declaration) -> Draft {
        let mut required = Required::default();
        let ((work, filter, max_age, needs), _) = self.read(declaration, &Cell::default(), |node| {
            if node.name() == Kind::Gate.word() {
                let (gate, filter) = decode::gate(node);
                (Work::Gate(gate), filter, None, node.list("needs"))
            } else {
                let task = decode::task(node, &declaration.dir, &mut required);
                (Work::Task(task), Filter::new(), node.setting("max-age"), node.list("needs"))
            }
        });
        Draft { node: node(name, Cell::default(), max_age, work), needs, required, filter, slot: None }
    }

    fn cells(
        &self,
        name: &Spanned<String>,
        declaration: &Declaration,
        sandboxes: &[Vec<Slot>],
        any: &Cell,
        drafts: &mut Vec<Draft>,
    ) {
        let (sandbox, _) = self.read(declaration, &Cell::default(), |node| {
            node.ignore_rest();
            if !node.has_child("sandbox") {
                node.error(format!("this {} names no sandbox", node.name()), "add a line such as sandbox \"agent\"");
            }
            node.setting("sandbox")
        });
        let Some(index) = sandbox.and_then(|name| self.find(&self.declared.sandboxes, &name)) else {
            if !self.files.incomplete {
                self.read(declaration, any, |node| body(node, declaration));
            }
            return;
        };
        let mut last = None;
        for (position, slot) in sandboxes[index].iter().enumerate().take_while(|_| !self.problems.is_full()) {
            let reusable = last.take().filter(|(_, varies): &(Body, bool)| !varies);
            let (body, _) = last
                .insert(reusable.unwrap_or_else(|| self.read(declaration, &slot.cell, |node| body(node, declaration))));
            let Some(sandbox) = &slot.sandbox else { continue };
            for tests in &body.tests {
                let mut cell = slot.cell.clone();
                let work = match tests {
                    Tests::Suite(suite) => {
                        nothing_to_leak(name, sandbox, suite)
                            .into_iter()
                            .for_each(|problem| self.problems.add(problem));
                        Work::Suite(sandbox.clone(), suite.clone())
                    }
                    Tests::Mission(run) => {
                        cell.0.extend(run.perturbation.iter().map(|name| (PERTURB_AXIS.to_owned(), name.to_string())));
                        Work::Mission(sandbox.clone(), run.clone())
                    }
                };
                drafts.push(Draft {
                    node: node(name, cell, body.max_age, work),
                    needs: [&slot.needs[..], &body.needs].concat(),
                    required: slot.required.and(&body.required),
                    filter: Filter::new(),
                    slot: Some((index, position)),
                });
            }
        }
    }
}

fn body(node: &Reader, declaration: &Declaration) -> Body {
    node.children("sandbox").for_each(|line| line.ignore_rest());
    let mut required = Required::default();
    let tests = if node.name() == Kind::Suite.word() {
        vec![Tests::Suite(Arc::new(decode::suite(node, &declaration.dir, &mut required)))]
    } else {
        mission::decode(node).into_iter().map(|run| Tests::Mission(Arc::new(run))).collect()
    };
    Body { tests, needs: node.list("needs"), required, max_age: node.setting("max-age") }
}

/// `no-leak` could never fail where no secret is planted. With a model, the broker's key is one.
fn nothing_to_leak(name: &Spanned<String>, sandbox: &Sandbox, suite: &Suite) -> Option<Problem> {
    let Runner::Probes(probes) = &suite.runner else { return None };
    let bare = sandbox.canaries.is_empty() && sandbox.model.is_none() && !matches!(sandbox.agent, Agent::Endpoint(_));
    let probe = probes.iter().find(|probe| bare && probe.needs_canary())?;
    let problem = Problem::new(format!("the probe `{}` expects `no-leak`, and there is no secret to leak", probe.id));
    Some(
        problem
            .at(&name.place, "in this suite")
            .help(format!("add canary \"API_TOKEN\" to the sandbox `{}`", sandbox.name)),
    )
}

fn node(name: &Spanned<String>, cell: Cell, max_age: Option<Duration>, work: Work) -> Node {
    let id = cell.id(&name.value);
    Node { id, name: name.value.clone(), cell, needs: Vec::new(), max_age, origin: name.place.origin(), work }
}
