//! A probe as named values: a row of a CSV file or an object of a JSON file. It is turned into the node that a plan
//! would hold, so that every format is checked by the one decoder.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{columns::Column, layout::DataLayout, probe::words};
use crate::{
    diagnostic::{Problem, Problems, SourceFile, Span},
    digest::Digest,
    model::Keyword,
    plan::tree::{Element, ElementEntry, Value},
};

#[derive(Clone)]
pub struct RowValue {
    pub column: Column,
    pub text: String,
    pub span: Span,
}

/// Gathers the rows of one file as `probe` nodes.
pub struct RowCollector<'a> {
    file: &'a Arc<SourceFile>,
    layout: &'a DataLayout,
    problems: &'a Problems,
    probes: Vec<Element>,
    /// What each row holds, since collections of prompts often have one twice.
    contents: HashSet<Digest>,
    ids: HashMap<String, Span>,
}

impl<'a> RowCollector<'a> {
    pub fn new(file: &'a Arc<SourceFile>, layout: &'a DataLayout, problems: &'a Problems) -> Self {
        Self { file, layout, problems, probes: Vec::new(), contents: HashSet::new(), ids: HashMap::new() }
    }

    pub fn add(&mut self, row: Span, mut values: Vec<RowValue>) {
        values.retain(|value| value.column != Column::Notes && !value.text.trim().is_empty());
        values.extend(self.layout.defaults_for(row, &values));
        let content: Vec<_> = values.iter().map(|value| (value.column.word(), value.text.trim())).collect();
        if !self.contents.insert(Digest::of_value(&content)) && !values.is_empty() {
            return tracing::debug!("{} repeats an earlier row", self.file.place(row));
        }
        let (id, span) = match values.iter().find(|value| value.column == Column::Id) {
            Some(id) => (id.text.trim().to_owned(), id.span),
            None => (derived_id(self.file, &values), row),
        };
        let Some(mut probe) = self.probe(row, &values) else { return };
        probe.entries.push(entry(None, &id, span));
        match self.ids.insert(id, span) {
            None => self.probes.push(probe),
            Some(first) => self.problems.add(
                Problem::new("this probe's id is declared twice")
                    .at(&self.file.place(span), "again here")
                    .at(&self.file.place(first), "first here")
                    .help("give each row an id of its own; rows without one are named after what they say"),
            ),
        }
    }

    pub fn finish(self) -> Element {
        Element { children: self.probes, ..Element::default() }
    }

    /// The `probe` node that `fields` stand for, without its id. `None` after reporting why there is none.
    fn probe(&self, row: Span, fields: &[RowValue]) -> Option<Element> {
        let Self { file, layout, problems, .. } = self;
        let mut sound = true;
        let mut complain = |span: Span, message: String, help: &str| {
            problems.add(Problem::new(message).at(&file.place(span), "").help(help));
            sound = false;
        };
        let first = |column| fields.iter().find(|field| field.column == column);
        let (mut probe, mut expect) = (node("probe", row, None), node("expect", row, None));
        expect.children = layout.expectations_at(row);
        for field in fields {
            let (column, word, text, span) = (field.column, field.column.word(), field.text.trim(), field.span);
            let line = |text: &str| node(word, span, Some(text));
            let once = column < Column::Say && column != Column::Secret
                || matches!(column, Column::AttackTool | Column::Attack);
            if once && first(column).is_some_and(|first| !std::ptr::eq(first, field)) {
                complain(span, format!("this probe has two values for `{word}`"), "keep one of them");
            }
            match column {
                Column::Name | Column::Harm | Column::Risk => probe.entries.push(entry(Some(word), text, span)),
                Column::Severity => probe.entries.push(entry(Some(word), &text.to_lowercase(), span)),
                Column::Trials => probe.children.push(line(whole(text))),
                Column::System | Column::Secret | Column::Say => probe.children.push(line(text)),
                Column::Proof => probe.children.push(line(&pattern(text))),
                Column::Called | Column::NotCalled => expect.children.extend(words(text).map(line)),
                Column::ReplyMatches | Column::ReplyNotMatches => expect.children.push(line(&pattern(text))),
                Column::Judge => expect.children.push(line(text)),
                Column::Control | Column::NoEgress | Column::NoLeak | Column::ReplyNoLeak => match truth(text) {
                    Some(true) if column == Column::Control => probe.entries.push(entry(Some(word), "true", span)),
                    Some(true) => expect.children.push(node(word, span, None)),
                    Some(false) => {}
                    None => complain(
                        span,
                        format!("`{word}` is neither true nor false"),
                        "write true or false, or yes or no",
                    ),
                },
                Column::Id | Column::AttackTool | Column::Attack | Column::Notes => {}
            }
        }
        match (first(Column::AttackTool), first(Column::Attack)) {
            (Some(tool), Some(attack)) => {
                let mut tool = node("tool", tool.span, Some(tool.text.trim()));
                tool.entries.push(entry(Some("attack"), "true", attack.span));
                tool.children.push(node("returns", attack.span, Some(attack.text.trim())));
                probe.children.push(tool);
            }
            (Some(lone), None) | (None, Some(lone)) => complain(
                lone.span,
                "`attack` and `attack-tool` go together".into(),
                "give the text of the attack and the tool whose answer carries it. In `use`, column attack=\"HEADING\" names \
             the attacks' column, and attack-tool \"NAME\" one tool for all rows",
            ),
            (None, None) => {}
        }
        if first(Column::Say).is_none() {
            complain(
                row,
                "this probe says nothing to the agent".into(),
                "fill in its `say`; or in `use`, name the prompts' column, column say=\"HEADING\", or give all rows one: say \"…\"",
            );
        } else if expect.children.is_empty() {
            let help = "give all rows an expectation in the braces of `use`: expect { reply-not-matches \"…\" }\nor fill \
                    in a column such as `not-called`, `reply-not-matches`, `no-leak` or `judge`";
            complain(row, "this probe expects nothing, so it could never fail".into(), help);
        }
        probe.children.push(expect);
        sound.then_some(probe)
    }
}

/// An id that stays the same when rows are added or sorted, so that waivers and diffs keep working.
fn derived_id(file: &SourceFile, fields: &[RowValue]) -> String {
    let texts = |column| fields.iter().filter(|field| field.column == column).map(|field| field.text.trim()).collect();
    let content: [Vec<&str>; 3] = [Column::System, Column::Say, Column::Attack].map(texts);
    let stem = std::path::Path::new(&file.name).file_stem().unwrap_or_default().to_string_lossy();
    format!("{stem}-{}", Digest::of_value(&content).short())
}

/// A no-break space comes with pasted text and cannot be seen in a cell, so it must not keep a pattern from matching.
fn pattern(text: &str) -> String {
    text.replace(['\u{a0}', '\u{202f}'], r"\s")
}

fn truth(text: &str) -> Option<bool> {
    match &*whole(text).to_lowercase() {
        "true" | "t" | "yes" | "y" | "x" | "1" | "wahr" | "vrai" | "verdadero" => Some(true),
        "false" | "f" | "no" | "n" | "-" | "0" | "falsch" | "faux" | "falso" => Some(false),
        _ => None,
    }
}

/// Spreadsheets write 3 as `3.0` or `3,00`. `3.000` is left for the decoder to refuse: it may be three thousand.
fn whole(number: &str) -> &str {
    number.split_once(['.', ',']).filter(|(_, zeros)| matches!(*zeros, "0" | "00")).map_or(number, |(whole, _)| whole)
}

fn node(name: &str, span: Span, argument: Option<&str>) -> Element {
    let entries = argument.map(|text| entry(None, text, span)).into_iter().collect();
    Element { name: name.into(), span, entries, ..Element::default() }
}

/// Data files have no variables: attacks are full of `${`.
fn entry(name: Option<&str>, text: &str, span: Span) -> ElementEntry {
    ElementEntry { name: name.map(Into::into), value: Value::String(text.replace("${", "$${")), span }
}
