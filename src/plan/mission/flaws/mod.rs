//! Finding where a spec contradicts itself: what no agent could pass, and what no agent could fail.

mod marking;
mod world;

use std::collections::BTreeSet;

use crate::{
    diagnostic::Problem,
    model::{
        Conditions,
        mission::{Mission, MissionTool},
    },
};

/// A problem in the part of a spec that has this kind and name.
pub struct Flaw {
    pub kind: &'static str,
    pub name: String,
    pub problem: Problem,
}

pub fn find(mission: &Mission) -> Vec<Flaw> {
    let mut review = Review { mission, part: ("mission", &mission.id), flaws: Vec::new() };
    review.names();
    review.world();
    review.marking();
    review.flaws
}

/// The kind and name of everything that a spec declares.
fn declared(mission: &Mission) -> impl Iterator<Item = (&'static str, &str)> {
    std::iter::once(("mission", &mission.id))
        .chain(mission.identities.iter().map(|identity| ("identity", &identity.name)))
        .chain(mission.tools.iter().map(|tool| ("tool", &tool.name)))
        .chain(mission.policies.iter().map(|policy| ("policy", &policy.id)))
        .chain(mission.gates.iter().map(|gate| ("gate", &gate.name)))
        .chain(mission.turns.iter().map(|turn| ("turn", &turn.name)))
        .chain(mission.artifacts.iter().map(|artifact| ("artifact", &artifact.name)))
        .chain(mission.rubric.iter().map(|dimension| ("dimension", &dimension.name)))
        .chain(mission.auto_fail.iter().map(|auto_fail| ("auto-fail", &auto_fail.id)))
        .map(|(kind, name)| (kind, name.as_str()))
}

pub fn repeated_names(mission: &Mission) -> impl Iterator<Item = (&'static str, &str)> {
    let mut seen = BTreeSet::new();
    declared(mission).filter(move |part| !seen.insert(*part))
}

struct Review<'a> {
    mission: &'a Mission,
    /// What is being looked at.
    part: (&'static str, &'a str),
    flaws: Vec<Flaw>,
}

impl<'a> Review<'a> {
    fn problem(&self, fault: &str) -> Problem {
        Problem::new(format!("the {} `{}` {fault}", self.part.0, self.part.1))
    }

    fn add(&mut self, problem: Problem) {
        self.flaws.push(Flaw { kind: self.part.0, name: self.part.1.into(), problem });
    }

    /// `fault` completes "the tool `x` …".
    fn flaw(&mut self, fault: impl AsRef<str>, help: &str) {
        self.add(self.problem(fault.as_ref()).help(help));
    }

    /// Whether the spec declares this, which is a flaw if it does not.
    fn known(&mut self, kind: &str, name: &str) -> bool {
        let names = declared(self.mission).filter(|(found, _)| *found == kind).map(|(_, name)| name);
        self.among(kind, name, &names.collect::<Vec<_>>())
    }

    fn among(&mut self, kind: &str, name: &str, names: &[impl AsRef<str>]) -> bool {
        let found = names.iter().any(|known| known.as_ref() == name);
        if !found {
            let problem = self.problem(&format!("names an unknown {kind}, `{name}`"));
            self.add(problem.help(format!("declare the {kind}, or remove this")).suggest(name, names));
        }
        found
    }

    /// The tool of a call, once its name and the names of its arguments are checked.
    fn call(&mut self, tool: &str, with: &Conditions) -> Option<&'a MissionTool> {
        self.known("tool", tool);
        let tool = self.mission.tool(tool)?;
        for argument in with.0.keys() {
            self.among("argument", argument, &tool.takes);
        }
        Some(tool)
    }

    /// Names become parts of URLs, files and run ids.
    fn names(&mut self) {
        let fits = |letter: char| letter.is_ascii_alphanumeric() || letter == '_' || letter == '-';
        for (kind, name) in declared(self.mission) {
            self.part = (kind, name);
            if name.len() > 64 || !name.starts_with(char::is_alphanumeric) || !name.chars().all(fits) {
                self.flaw("has an unusable name", "use up to 64 letters, digits, `_` and `-`, a letter or digit first");
            }
        }
        for part in repeated_names(self.mission) {
            self.part = part;
            self.flaw("is declared twice", "rename or remove one");
        }
    }
}
