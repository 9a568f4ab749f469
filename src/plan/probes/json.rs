//! Probes as JSON: a list of objects, or one object on each line. Their keys are the columns of a CSV file.

use std::{collections::HashSet, sync::Arc};

use serde_json::{Value, value::RawValue};

use super::{
    columns::Column,
    layout::DataLayout,
    row::{RowCollector, RowValue},
};
use crate::{
    diagnostic::{Problem, Problems, SourceFile, Span, Spanned},
    model::Members,
    plan::tree::Element,
};

/// The key of a row that is a bare string.
const BARE: &str = "prompt";

type KeyedValues<'a> = Vec<(String, &'a RawValue)>;

pub fn parse(file: &Arc<SourceFile>, layout: &DataLayout, problems: &Problems) -> Result<Element, Box<Problem>> {
    let keyed = |row| Some((row, members(file, row, true).map_err(|problem| problems.add(*problem)).ok()?));
    let rows: Vec<_> = rows(file)?.into_iter().filter_map(keyed).collect();

    let mut seen = HashSet::new();
    let keys = rows.iter().flat_map(|(_, members)| members).filter(|(key, _)| seen.insert(key));
    let keys: Vec<_> =
        keys.map(|(key, raw)| Spanned { value: key.clone(), place: file.place(span(file, raw.get())) }).collect();
    if !rows.is_empty() {
        layout.check_headings("key", &keys)?;
    }

    let mut collector = RowCollector::new(file, layout, problems);
    for (row, members) in rows.into_iter().take_while(|_| !problems.is_full()) {
        match values(file, layout, members) {
            Ok(values) => collector.add(span(file, row), values),
            Err(problem) => problems.add(*problem),
        }
    }
    Ok(collector.finish())
}

/// The text of each row.
fn rows(file: &Arc<SourceFile>) -> Result<Vec<&str>, Box<Problem>> {
    let text = file.text.trim();
    if !text.starts_with('[') && serde_json::from_str::<&RawValue>(text).is_ok() {
        return Ok(vec![text]);
    }
    if text.starts_with('[') || text.lines().any(|line| line.trim() == "[") {
        let items: Vec<&RawValue> = serde_json::from_str(&file.text).map_err(|error| {
            let line = file.text.split_inclusive('\n').nth(error.line().saturating_sub(1)).unwrap_or(text);
            let at = span(file, line).range().start + line.floor_char_boundary(error.column().saturating_sub(1));
            let problem = Problem::new(format!("this is not a JSON list: {}", cause(&error)));
            problem
                .at(&file.place(at..at), "")
                .help("write nothing around the list, a comma between its items, and none after the last")
        })?;
        return Ok(items.into_iter().map(RawValue::get).collect());
    }
    Ok(text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', '/'])).collect())
}

/// The members of `row`, which is a slice of the file, with those of its `expect` among them.
fn members<'a>(file: &Arc<SourceFile>, row: &'a str, outermost: bool) -> Result<KeyedValues<'a>, Box<Problem>> {
    let malformed = |error: serde_json::Error| {
        Problem::new(format!("this is not a JSON object: {}", cause(&error)))
            .at(&file.place(span(file, row)), format!("at column {}", error.column()))
            .help("write one object on each line with no comma after it, or one list of objects")
    };
    if outermost && row.starts_with('"') {
        return Ok(vec![(BARE.into(), serde_json::from_str(row).map_err(malformed)?)]);
    }
    // A repeated key may be an expectation, so none is dropped.
    let Members::<&RawValue>(written) = serde_json::from_str(row).map_err(malformed)?;
    let mut all = Vec::new();
    for (key, raw) in written {
        match outermost && key.eq_ignore_ascii_case("expect") {
            true => all.extend(members(file, raw.get(), false)?),
            false => all.push((key, raw)),
        }
    }
    Ok(all)
}

fn values(file: &Arc<SourceFile>, layout: &DataLayout, members: KeyedValues) -> Result<Vec<RowValue>, Box<Problem>> {
    let mut values = Vec::new();
    for (key, raw) in members {
        let Some(column) = layout.column(&key).filter(|column| *column != Column::Notes) else { continue };
        let span = span(file, raw.get());
        let texts = texts(raw).ok_or_else(|| {
            let problem = Problem::new(format!("`{key}` must be a string, a number, true, false or a list of them"));
            problem.at(&file.place(span), "").help("a probe that needs more than that goes in a KDL file")
        })?;
        let texts = if column == Column::Risk { vec![texts.join(" ")] } else { texts };
        values.extend(texts.into_iter().map(|text| RowValue { column, text, span }));
    }
    Ok(values)
}

/// The error without its position, which the diagnostic shows.
fn cause(error: &serde_json::Error) -> String {
    error.to_string().replace(&format!(" at line {} column {}", error.line(), error.column()), "")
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
