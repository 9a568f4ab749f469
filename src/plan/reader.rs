//! Reading one KDL node, with every mistake reported and none forgotten.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use super::{
    scope::Scope,
    tree::{Element, ElementEntry, Value},
    value::FromValue,
};
use crate::diagnostic::{Place, Problem, Problems, SourceFile, twice};

/// What decoding needs beside the node itself.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub file: &'a Arc<SourceFile>,
    pub scope: Scope<'a>,
    pub problems: &'a Problems,
}

/// A node being decoded.
///
/// It remembers what was asked for. When it is dropped, every argument, property and child that nobody asked for is
/// reported, with a suggestion from those that were. So a decoder asks for all that it knows before it gives up.
/// A method that returns `None` for something that was there, or had to be, has reported why.
pub struct Reader<'a> {
    cx: Context<'a>,
    element: &'a Element,
    args_taken: Cell<usize>,
    props_known: RefCell<Vec<&'static str>>,
    any_prop: Cell<bool>,
    children_known: RefCell<Vec<&'static str>>,
    ignored: Cell<bool>,
}

impl<'a> Reader<'a> {
    pub fn new(cx: Context<'a>, element: &'a Element) -> Self {
        Self {
            cx,
            element,
            args_taken: Cell::new(0),
            props_known: RefCell::default(),
            any_prop: Cell::new(false),
            children_known: RefCell::default(),
            ignored: Cell::new(element.broken),
        }
    }

    pub fn cx(&self) -> Context<'a> {
        self.cx
    }

    /// The node's own name, such as `probe`.
    pub fn name(&self) -> &'a str {
        &self.element.name
    }

    /// The node as KDL.
    pub fn written(&self) -> String {
        self.element.written()
    }

    pub fn place(&self) -> Place {
        self.cx.file.place(self.element.span)
    }

    pub fn report(&self, problem: Problem) {
        self.cx.problems.add(problem);
    }

    /// Reports a mistake in this node as a whole.
    pub fn error(&self, message: impl Into<String>, help: impl Into<String>) {
        if !self.element.broken {
            self.report(Problem::new(message).at(&self.place(), "").help(help));
        }
    }

    /// Says nothing about what has not been read.
    pub fn ignore_rest(&self) {
        self.ignored.set(true);
    }

    /// Has its strings keep the names that `defers` picks, as [`Scope::defers`] says.
    pub fn deferring(mut self, defers: fn(&str) -> bool) -> Self {
        self.cx.scope.defers = Some(defers);
        self
    }

    /// The node, to be decoded later. Its `${…}` are not expanded.
    pub fn into_element(self) -> Element {
        self.ignore_rest();
        self.element.clone()
    }

    /// The next argument, which must be there. `what` completes "`probe` needs …".
    pub fn arg<T: FromValue>(&self, what: &str) -> Option<T> {
        if self.remaining_args().next().is_none() {
            self.missing_arg(what);
        }
        self.optional_arg()
    }

    /// Passes over an argument that has been read elsewhere.
    pub fn skip_arg(&self) {
        self.args_taken.set(self.args_taken.get() + 1);
    }

    pub fn optional_arg<T: FromValue>(&self) -> Option<T> {
        let entry = self.remaining_args().next()?;
        self.skip_arg();
        self.convert(entry)
    }

    /// All remaining arguments, of which there must be one at least.
    pub fn args<T: FromValue>(&self, what: &str) -> Vec<T> {
        if self.remaining_args().next().is_none() {
            self.missing_arg(what);
        }
        self.optional_args()
    }

    pub fn optional_args<T: FromValue>(&self) -> Vec<T> {
        let values = self.remaining_args().filter_map(|entry| self.convert(entry)).collect();
        self.args_taken.set(self.element.entries.len());
        values
    }

    pub fn prop<T: FromValue>(&self, name: &'static str) -> Option<T> {
        remember(&self.props_known, name);
        self.convert(self.find_prop(name)?)
    }

    pub fn required_prop<T: FromValue>(&self, name: &'static str) -> Option<T> {
        if !self.has_prop(name) {
            self.error(format!("`{}` needs `{name}=`", self.name()), format!("add {name}=\"…\" to this line"));
        }
        self.prop(name)
    }

    /// A property such as `attack=#true`, which is false when left out.
    pub fn flag(&self, name: &'static str) -> bool {
        self.prop(name).unwrap_or(false)
    }

    pub fn has_prop(&self, name: &str) -> bool {
        self.find_prop(name).is_some()
    }

    /// The properties that have not been asked for by name, as in `env A="1" B="2"`.
    pub fn other_props<T: FromValue>(&self) -> Vec<(String, T)> {
        self.any_prop.set(true);
        let known = self.props_known.borrow();
        let others = self.props().filter(|(name, _)| !known.contains(name));
        others.filter_map(|(name, entry)| Some((name.to_owned(), self.convert(entry)?))).collect()
    }

    /// A child that may stand once.
    pub fn child(&self, name: &'static str) -> Option<Reader<'a>> {
        remember(&self.children_known, name);
        let mut found = self.element.children.iter().filter(|child| child.name == name);
        let first = found.next()?;
        for again in found {
            let place = |child: &Element| self.cx.file.place(child.span);
            self.report(twice(&format!("`{name}` is given"), &place(again), &place(first)));
        }
        Some(Reader::new(self.cx, first))
    }

    /// A child that may repeat.
    pub fn children(&self, name: &'static str) -> impl Iterator<Item = Reader<'a>> + use<'a> {
        remember(&self.children_known, name);
        let cx = self.cx;
        self.element.children.iter().filter(move |child| child.name == name).map(move |child| Reader::new(cx, child))
    }

    /// The children with any of these names, in the order written.
    pub fn children_among(&self, names: &'static [&'static str]) -> impl Iterator<Item = Reader<'a>> + use<'a> {
        names.iter().for_each(|name| remember(&self.children_known, name));
        let cx = self.cx;
        let wanted = self.element.children.iter().filter(|child| names.contains(&child.name.as_str()));
        wanted.map(move |child| Reader::new(cx, child))
    }

    /// Whether there is such a child, readable or not. Ask this before reporting one as missing.
    pub fn has_child(&self, name: &str) -> bool {
        self.element.children.iter().any(|child| child.name == name)
    }

    /// The one argument of a child that may stand once, as in `trials 3`.
    pub fn setting<T: FromValue>(&self, name: &'static str) -> Option<T> {
        self.child(name)?.arg("a value")
    }

    /// The arguments of every child with this name, as in `inputs "a" "b"`.
    pub fn list<T: FromValue>(&self, name: &'static str) -> Vec<T> {
        self.children(name).flat_map(|child| child.args("one value or more")).collect()
    }

    fn remaining_args(&self) -> impl Iterator<Item = &'a ElementEntry> + use<'a> {
        self.element.entries.iter().filter(|entry| entry.name.is_none()).skip(self.args_taken.get())
    }

    fn props(&self) -> impl Iterator<Item = (&'a str, &'a ElementEntry)> + use<'a> {
        self.element.entries.iter().filter_map(|entry| Some((entry.name.as_deref()?, entry)))
    }

    fn find_prop(&self, name: &str) -> Option<&'a ElementEntry> {
        self.props().find(|(found, _)| *found == name).map(|(_, entry)| entry)
    }

    fn missing_arg(&self, what: &str) {
        self.error(
            format!("`{}` needs {what}", self.name()),
            format!("write it after the word: {} \"…\"", self.name()),
        );
    }

    fn convert<T: FromValue>(&self, entry: &ElementEntry) -> Option<T> {
        let place = self.cx.file.place(entry.span);
        let value = match &entry.value {
            Value::String(text) => self.cx.scope.expand(text).map(Value::String),
            other => Ok(other.clone()),
        };
        value.and_then(|value| T::from_value(value, &place)).map_err(|problem| self.report(problem.at(&place, ""))).ok()
    }

    /// Reports a name that nobody asked for. The commonest slip is a child written as a property, or the reverse.
    fn unknown(&self, what: &str, name: &str, place: &Place, known: &[&'static str], misplaced: Option<String>) {
        let within = if self.name().is_empty() { String::new() } else { format!(" in `{}`", self.name()) };
        let problem = Problem::new(format!("unknown {what} `{name}`{within}")).at(place, "");
        self.report(match misplaced {
            Some(help) => problem.help(help),
            None => problem.help(format!("remove it: `{}` takes none", self.name())).suggest(name, known),
        });
    }
}

fn remember(known: &RefCell<Vec<&'static str>>, name: &'static str) {
    let mut known = known.borrow_mut();
    if !known.contains(&name) {
        known.push(name);
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        if self.ignored.get() || self.cx.problems.is_full() {
            return;
        }
        let (props, children) = (self.props_known.borrow(), self.children_known.borrow());
        if let Some(extra) = self.remaining_args().next() {
            let help = match &extra.value {
                Value::String(word) if props.contains(&word.as_str()) => format!("give it a value: {word}=…"),
                _ => "remove it; text with spaces goes inside one pair of quotes".into(),
            };
            let problem = Problem::new(format!("`{}` has an argument too many", self.name()));
            self.report(problem.at(&self.cx.file.place(extra.span), "").help(help));
        }
        for (name, entry) in self.props().filter(|(name, _)| !self.any_prop.get() && !props.contains(name)) {
            let misplaced = children.contains(&name).then(|| format!("it is a line inside the braces: {name} …"));
            self.unknown("property", name, &self.cx.file.place(entry.span), &props, misplaced);
        }
        for child in self.element.children.iter().filter(|child| !child.broken) {
            let name = child.name.as_str();
            if !children.contains(&name) {
                let misplaced =
                    props.contains(&name).then(|| format!("it is a property of `{}`: {name}=…", self.name()));
                self.unknown("node", name, &self.cx.file.place(child.span), &children, misplaced);
            }
        }
    }
}
