//! From a file's text to its tree of elements.

use std::{collections::HashMap, ops::Range, sync::Arc};

use kdl::{KdlDocument, KdlError, KdlNode, KdlValue};
use rayon::prelude::*;

use super::{
    guard::{self, Statement, Version},
    tree::{Element, ElementEntry, Value},
};
use crate::diagnostic::{Problem, Problems, SourceFile, twice};

/// Parses KDL v2 or v1. The result is a nameless element whose children are the file's nodes; it is `broken`, and
/// empty, if their nesting could not be made out.
pub fn parse(file: &Arc<SourceFile>, problems: &Problems) -> Element {
    let attempt = |version| {
        let found = Problems::default();
        let root = parse_as(file, version, &found);
        (root, found.into_list())
    };
    let (root, mistakes) = attempt(Version::V2);
    if !mistakes.is_empty() {
        // Where both versions fail, v1 would blame lines that are good v2.
        let (old_root, old_mistakes) = attempt(Version::V1);
        if old_mistakes.is_empty() {
            return old_root;
        }
    }
    mistakes.into_iter().for_each(|problem| problems.add(problem));
    root
}

fn parse_as(file: &Arc<SourceFile>, version: Version, problems: &Problems) -> Element {
    let Some(scan) = guard::scan(file, version, problems) else {
        return Element { broken: true, ..Element::default() };
    };
    let read = |statement: &Statement| element(file, &scan.masked, statement, version);
    // Starting rayon's threads costs more than a small file does.
    let elements: Vec<_> = if scan.statements.len() < 2000 {
        scan.statements.iter().map(read).collect()
    } else {
        scan.statements.par_iter().map(read).collect()
    };
    let mut path = vec![Element::default()];
    let close_to = |path: &mut Vec<Element>, depth: usize| {
        while path.len() > depth + 1 {
            let child = path.pop().expect("the root is below it");
            path.last_mut().expect("the root stays").children.push(child);
        }
    };
    for (statement, (element, problem)) in scan.statements.iter().zip(elements) {
        problem.into_iter().for_each(|problem| problems.add(*problem));
        close_to(&mut path, statement.depth);
        path.push(element);
    }
    close_to(&mut path, 0);
    path.remove(0)
}

fn element(
    file: &Arc<SourceFile>,
    masked: &str,
    statement: &Statement,
    version: Version,
) -> (Element, Option<Box<Problem>>) {
    let (text, base) = (&masked[statement.range.clone()], statement.range.start);
    if statement.broken {
        return (salvage(text, base), None);
    }
    let parsed = match version {
        Version::V1 => KdlDocument::parse_v1(text),
        Version::V2 => KdlDocument::parse_v2(text),
    };
    match parsed.as_ref().map(KdlDocument::nodes) {
        Ok([node]) => {
            let element = convert(node, text, base);
            let repeated = repeated_property(file, &element);
            (element, repeated)
        }
        other => (salvage(text, base), Some(syntax_error(file, text, base, other.err()).into())),
    }
}

fn convert(node: &KdlNode, text: &str, base: usize) -> Element {
    let span = |span| trimmed(text, base, span).into();
    let entries = node.entries().iter().map(|entry| ElementEntry {
        name: entry.name().map(|name| name.value().to_owned()),
        value: match entry.value() {
            KdlValue::String(text) => Value::String(text.clone()),
            KdlValue::Integer(number) => Value::Integer(*number),
            KdlValue::Float(number) => Value::Float(*number),
            KdlValue::Bool(truth) => Value::Bool(*truth),
            KdlValue::Null => Value::Null,
        },
        span: span(entry.span()),
    });
    Element {
        name: node.name().value().to_owned(),
        span: span(node.name().span()),
        entries: entries.collect(),
        ..Element::default()
    }
}

/// A span of a statement as a range of its file, without the spaces around it.
fn trimmed(text: &str, base: usize, span: miette::SourceSpan) -> Range<usize> {
    let start = text.floor_char_boundary(span.offset());
    let part = &text[start..text.ceil_char_boundary(span.offset() + span.len())];
    let start = base + start + (part.len() - part.trim_start().len());
    start..start + part.trim().len()
}

/// What a broken statement seems to declare, so that nothing which names it is blamed as well.
fn salvage(text: &str, base: usize) -> Element {
    let name = text.split(|c: char| !c.is_alphanumeric() && c != '-').next().unwrap_or_default();
    let span = (base..base + name.len()).into();
    let argument = text[name.len()..].trim_start().strip_prefix('"').and_then(|rest| rest.split_once('"'));
    let entries = argument.map(|(value, _)| ElementEntry { name: None, value: Value::String(value.to_owned()), span });
    Element { name: name.to_owned(), span, entries: entries.into_iter().collect(), children: Vec::new(), broken: true }
}

fn syntax_error(file: &Arc<SourceFile>, text: &str, base: usize, error: Option<&KdlError>) -> Problem {
    let first = error.and_then(|error| error.diagnostics.first());
    let range = first.map_or(base..base + text.len(), |first| trimmed(text, base, first.span));
    let label = first.and_then(|first| first.message.as_deref()).unwrap_or_default().to_lowercase();
    let help =
        "a line is a name, then values and name=value pairs with spaces between: allow \"a.test:443\" private=#true";
    Problem::new("this is not valid KDL").at(&file.place(range), label).help(help)
}

/// KDL lets the last one win, which would hide a mistake.
fn repeated_property(file: &Arc<SourceFile>, element: &Element) -> Option<Box<Problem>> {
    let mut seen = HashMap::new();
    element.entries.iter().find_map(|entry| {
        let name = entry.name.as_ref()?;
        let first = seen.insert(name, entry.span)?;
        Some(twice(&format!("`{name}=` is given"), &file.place(entry.span), &file.place(first)).into())
    })
}
