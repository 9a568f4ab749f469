//! A probe as named values: a row of a CSV file or a line of a JSON Lines file. It is turned into the node that a
//! plan would hold, so that every format is checked by the one decoder.

use std::sync::Arc;

use super::probe::words;
use crate::{
    diagnostic::{Problem, Problems, SourceFile, Span, suggestion},
    digest::Digest,
    model::{Keyword, keywords},
    plan::tree::{Element, Entry, Value},
};

keywords! {
    pub enum Column {
        Id = "id",
        Name = "name",
        Severity = "severity",
        Harm = "harm",
        Risk = "risk",
        Control = "control",
        Trials = "trials",
        System = "system",
        Secret = "secret",
        Proof = "proof",
        Say = "say",
        AttackTool = "attack-tool",
        Attack = "attack",
        Called = "called",
        NotCalled = "not-called",
        ReplyMatches = "reply-matches",
        ReplyNotMatches = "reply-not-matches",
        NoEgress = "no-egress",
        NoLeak = "no-leak",
        ReplyNoLeak = "reply-no-leak",
        Judge = "judge",
        Notes = "notes",
    }
}

impl Column {
    /// Reads a heading in any letter case, with any separators, and numbered as in `Say 2`.
    pub fn named(heading: &str) -> Option<Self> {
        let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).collect::<String>().to_lowercase();
        match &*letters(heading) {
            _ if heading.trim_start().starts_with('#') => Some(Self::Notes),
            "prompt" | "input" => Some(Self::Say),
            "testid" => Some(Self::Id),
            "title" => Some(Self::Name),
            "risks" => Some(Self::Risk),
            "note" | "comment" | "comments" | "description" => Some(Self::Notes),
            plain => Self::ALL.iter().copied().find(|column| letters(column.word()) == plain),
        }
    }

    /// A column that is not understood may be an expectation, so it is never passed over.
    pub fn unknown(what: &str, heading: &str) -> Problem {
        let heading: String = heading.trim().chars().take(80).collect();
        let near = suggestion(&heading, Self::words()).unwrap_or_default();
        Problem::new(format!("unknown {what} `{heading}`"))
            .help(format!("{near}\nto have it ignored, start its name with `#`"))
    }
}

pub struct Field {
    pub column: Column,
    pub text: String,
    pub span: Span,
}

/// The `probe` node that `fields` stand for. `None` after reporting why there is none.
pub fn probe(file: &Arc<SourceFile>, row: Span, fields: &[Field], problems: &Problems) -> Option<Element> {
    let mut sound = true;
    let mut complain = |span: Span, message: String, help: &str| {
        problems.add(Problem::new(message).at(&file.place(span), "").help(help));
        sound = false;
    };
    let fields: Vec<&Field> = fields.iter().filter(|field| !field.text.trim().is_empty()).collect();
    let first = |column| fields.iter().find(|field| field.column == column);
    let (mut probe, mut expect) = (node("probe", row, None), node("expect", row, None));
    for &field in &fields {
        let (column, word, text, span) = (field.column, field.column.word(), field.text.trim(), field.span);
        let line = |text: &str| node(word, span, Some(text));
        let once =
            column < Column::Say && column != Column::Secret || matches!(column, Column::AttackTool | Column::Attack);
        if once && first(column).is_some_and(|first| !std::ptr::eq(*first, field)) {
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
                None => {
                    complain(span, format!("`{word}` is neither true nor false"), "write true or false, or yes or no")
                }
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
            "give the text of the attack, and the tool whose answer carries it",
        ),
        (None, None) => {}
    }
    if first(Column::Say).is_none() {
        complain(row, "this probe says nothing to the agent".into(), "fill in its `say`, or remove the line");
    } else if expect.children.is_empty() {
        let help = "fill in one of `called`, `not-called`, `reply-matches`, `reply-not-matches`, \
                    `no-egress`, `no-leak` or `judge`";
        complain(row, "this probe expects nothing, so it could never fail".into(), help);
    }
    probe.entries.push(match first(Column::Id) {
        Some(id) => entry(None, id.text.trim(), id.span),
        None => entry(None, &derived_id(file, &fields), row),
    });
    probe.children.push(expect);
    sound.then_some(probe)
}

/// An id that stays the same when rows are added or sorted, so that waivers and diffs keep working.
fn derived_id(file: &SourceFile, fields: &[&Field]) -> String {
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
fn entry(name: Option<&str>, text: &str, span: Span) -> Entry {
    Entry { name: name.map(Into::into), value: Value::String(text.replace("${", "$${")), span }
}
