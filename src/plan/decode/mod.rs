//! From one declaration to its model. Names of other declarations are left for `resolve`.

mod agentdojo;
mod gate;
mod generated;
mod linked_env;
mod matrix;
mod model;
mod protocol;
mod sandbox;
mod suite;
mod task;
mod world;

use std::collections::BTreeMap;

use super::Reader;
use crate::{
    diagnostic::{Place, Problem, Spanned, source},
    model::{PlanPath, literal_prefix},
    net,
};

pub use gate::{Filter, gate};
pub use matrix::{MAX_CELLS, matrix};
pub use model::model;
pub use sandbox::{canary_file, sandbox};
pub use suite::suite;
pub use task::task;

/// Paths that must exist before anything runs, unless a task that the node needs may make them.
#[derive(Clone, Default)]
pub struct Required(Vec<Spanned<PlanPath>>);

impl Required {
    pub fn add(&mut self, path: &Spanned<PlanPath>) {
        self.0.push(path.clone());
    }

    pub fn and(&self, other: &Self) -> Self {
        Self([&self.0[..], &other.0].concat())
    }

    pub fn all_exist(&self, exists: impl Fn(&std::path::Path) -> bool) -> bool {
        self.0.iter().all(|path| exists(&path.value.full))
    }

    pub fn missing(&self) -> impl Iterator<Item = Problem> {
        let missing = self.0.iter().filter(|path| !path.value.full.exists());
        missing.map(|path| source::missing(&path.value.full).at(&path.place, "and no task that this needs can make it"))
    }
}

/// Reads every `name` child as a list of globs.
fn globs(node: &Reader, name: &'static str) -> Vec<Spanned<String>> {
    let mut globs: Vec<Spanned<String>> = node.list(name);
    globs.retain(|glob| {
        let checked = match glob.value.as_str() {
            "" => Err("it is empty".to_owned()),
            text if literal_prefix(text) == text => Ok(()),
            text => globset::Glob::new(text).map(drop).map_err(|error| error.kind().to_string()),
        };
        checked.map_err(|cause| node.report(invalid_glob(cause, &glob.place))).is_ok()
    });
    globs
}

fn invalid_glob(cause: impl std::fmt::Display, place: &Place) -> Problem {
    let help = "`*` matches within a name and `**` across folders; `[*]` is a literal `*`";
    Problem::new(format!("invalid glob: {cause}")).at(place, "").help(help)
}

fn inputs(node: &Reader, required: &mut Required) -> Vec<String> {
    let read = |Spanned { value, place }: Spanned<String>| {
        required.0.push(Spanned { value: place.file.path(literal_prefix(&value)), place });
        value
    };
    globs(node, "inputs").into_iter().map(read).collect()
}

/// Reads every `env NAME="value"` child. A later value replaces an earlier one.
fn env(node: &Reader) -> BTreeMap<String, String> {
    env_with(node, |_| false)
}

/// The same, with the names that `defers` picks left in the values.
fn env_with(node: &Reader, defers: fn(&str) -> bool) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for line in node.children("env").map(|line| line.deferring(defers)) {
        if !line.optional_args::<String>().is_empty() {
            line.error("`env` takes pairs", "write env NAME=\"value\"");
        }
        for (name, Spanned { value, place }) in line.other_props::<Spanned<String>>() {
            if name.is_empty() || name.contains(['=', '\0']) {
                let problem = Problem::new("no process can have this variable").at(&place, "");
                node.report(problem.help("a name holds neither `=` nor a NUL"));
            }
            variables.insert(name, value);
        }
    }
    variables
}

/// Reads a program and its arguments.
fn command(line: &Reader) -> Vec<String> {
    let words: Vec<String> = line.args("a program and its arguments");
    match words.as_slice() {
        [only] if only.contains(' ') && !only.starts_with(['/', '.']) => line.error(
            format!("`{}` takes a program and its arguments, not a line for a shell", line.name()),
            format!("quote each word, or write {} \"sh\" \"-c\" {only:?}", line.name()),
        ),
        [program, ..] if program.is_empty() => line.error("the program's name is empty", "name a program"),
        _ if words.iter().any(|word| word.contains('\0')) => line.error("an argument holds a NUL", "remove it"),
        _ => {}
    }
    words
}

/// Keeps a value only if `holds` is true of it, and otherwise reports `rule`.
fn checked<T>(
    node: &Reader,
    value: Option<Spanned<T>>,
    holds: impl Fn(&T) -> bool,
    rule: &str,
    help: &str,
) -> Option<T> {
    let Spanned { value, place } = value?;
    if !holds(&value) {
        node.report(Problem::new(rule).at(&place, "").help(help));
        return None;
    }
    Some(value)
}

/// Keeps a count only if it lies from 1 to `most`.
fn count(node: &Reader, name: &str, value: Option<Spanned<usize>>, most: usize) -> Option<usize> {
    let rule = format!("`{name}` is from 1 to {most}");
    checked(node, value, |count| (1..=most).contains(count), &rule, "choose a number in that range, or leave it out")
}

/// Reads the `trials` of a suite or a probe.
pub fn trials(node: &Reader) -> Option<u32> {
    const MAX_TRIALS: usize = 1_000_000;
    count(node, "trials", node.setting("trials"), MAX_TRIALS).map(|trials| trials as u32)
}

/// Reads the `tolerate` of a suite or a probe.
pub fn tolerate(node: &Reader) -> Option<f64> {
    let rule = "`tolerate` is a share of the trials, from 0 to below 1";
    checked(node, node.setting("tolerate"), |share| (0.0..1.0).contains(share), rule, "write 0.1 for one trial in ten")
}

/// Reports an `http` or `https` URL that is malformed or holds a password.
fn http_url(node: &Reader, url: Option<Spanned<String>>) -> Option<String> {
    let usable = |text: &String| net::web_url(text).is_some_and(|url| !net::has_login(&url));
    let help = "write it like \"https://api.example.test/v1\"; credentials come from the environment";
    checked(node, url, usable, "expected an http or https URL without a user or password", help)
}

/// Reports a name that cannot be a variable's, which is most often the secret itself.
pub fn variable_name(node: &Reader, name: Option<Spanned<String>>) -> Option<String> {
    let usable = |name: &String| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && crate::redact::find_secret(name).is_none()
    };
    checked(
        node,
        name,
        usable,
        "expected the name of an environment variable",
        "write it like \"API_KEY\", without `$`",
    )
}
