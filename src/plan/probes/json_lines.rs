//! Probes as JSON Lines: one object on each line, whose keys are the columns of a CSV file.

use std::sync::Arc;

use serde_json::{Value, value::RawValue};

use super::columns::{self, Column, Field};
use crate::{
    diagnostic::{Problem, Problems, SourceFile, Span},
    model::Members,
    plan::tree::Element,
};

pub fn parse(file: &Arc<SourceFile>, problems: &Problems) -> Element {
    let lines = file.text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', '/']));
    let probe = |line| {
        let mut fields = Vec::new();
        read(file, line, &mut fields, true).map_err(|problem| problems.add(*problem)).ok()?;
        columns::probe(file, span(file, line), &fields, problems)
    };
    Element { children: lines.take_while(|_| !problems.is_full()).filter_map(probe).collect(), ..Element::default() }
}

/// Adds the members of `object`, which is a slice of the file.
fn read(file: &Arc<SourceFile>, object: &str, fields: &mut Vec<Field>, outermost: bool) -> Result<(), Box<Problem>> {
    // A repeated key may be an expectation, so none is dropped.
    let Members::<&RawValue>(members) = serde_json::from_str(object).map_err(|error| {
        let cause = error.to_string();
        Problem::new(format!("this is not a JSON object: {}", cause.split(" at line ").next().unwrap_or_default()))
            .at(&file.place(span(file, object)), format!("at column {}", error.column()))
            .help("write one object on each line, with no list around them and no comma after them")
    })?;
    for (key, raw) in members {
        if outermost && key.eq_ignore_ascii_case("expect") {
            read(file, raw.get(), fields, false)?;
            continue;
        }
        let span = span(file, raw.get());
        let column = Column::named(&key).ok_or_else(|| Column::unknown("key", &key).at(&file.place(span), ""))?;
        let texts = texts(raw).or_else(|| (column == Column::Notes).then(Vec::new)).ok_or_else(|| {
            let problem = Problem::new(format!("`{key}` must be a string, a number, true, false or a list of them"));
            problem.at(&file.place(span), "").help("a probe that needs more than that goes in a KDL file")
        })?;
        let texts = if column == Column::Risk { vec![texts.join(" ")] } else { texts };
        fields.extend(texts.into_iter().map(|text| Field { column, text, span }));
    }
    Ok(())
}

fn texts(raw: &RawValue) -> Option<Vec<String>> {
    let text = |value| match value {
        Value::String(text) => Some(text),
        Value::Null => Some(String::new()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Array(_) | Value::Object(_) => None,
    };
    match serde_json::from_str(raw.get()).ok()? {
        Value::Array(items) => items.into_iter().map(text).collect(),
        one => Some(vec![text(one)?]),
    }
}

/// Where `part`, a slice of the file's text, lies.
fn span(file: &SourceFile, part: &str) -> Span {
    let start = part.as_ptr().addr() - file.text.as_ptr().addr();
    (start..start + part.len()).into()
}
