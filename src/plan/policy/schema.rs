//! The shapes that a YAML policy may have, and the check of a document against them.

use serde_json::Value as Json;

use super::{
    values,
    yaml::{YamlNode, YamlValue},
};
use crate::diagnostic::{Problem, Problems};

pub type Fields = &'static [(&'static str, YamlShape)];

#[derive(Clone, Copy)]
pub enum YamlShape {
    Text,
    Bool,
    /// A whole number in this range.
    Number(i64, i64),
    Port,
    OneOf(&'static [&'static str]),
    List(&'static YamlShape),
    /// Keys of the author's choosing.
    Map(&'static YamlShape),
    Record(Fields),
    /// A key of a record that must be there.
    Required(&'static YamlShape),
    /// A glob, or `{any: [GLOB…]}`.
    Matcher,
    /// A matcher, or a map of these.
    Matchers,
    Any,
}

pub const TEXTS: YamlShape = YamlShape::List(&YamlShape::Text);

/// Reports all that does not fit, and gives the rest as JSON in which each value has the type of its shape.
pub fn conform(node: &YamlNode, shape: YamlShape, problems: &Problems) -> Json {
    let wrong = |what: &str, example: &str| {
        problems
            .add(Problem::new(format!("expected {what}")).at(&node.place, "").help(format!("write it like {example}")));
        Json::Null
    };
    let each = |shape: YamlShape| {
        Json::from_iter(node.entries().iter().map(|(key, node)| (key.value.clone(), conform(node, shape, problems))))
    };
    match (shape, &node.value, node.text()) {
        (YamlShape::Required(shape), ..) => conform(node, *shape, problems),
        (YamlShape::Text | YamlShape::Matcher | YamlShape::Matchers, _, Some(text)) => text.value.into(),
        (YamlShape::Text, ..) => wrong("a string", "\"this\""),
        (YamlShape::Bool, YamlValue::Scalar(Json::Bool(truth)), _) => (*truth).into(),
        (YamlShape::Bool, ..) => wrong("true or false", "`true`, without quotes"),
        (YamlShape::Number(least, most), _, text) => match text.and_then(|text| text.value.parse::<i64>().ok()) {
            Some(number) if (least..=most).contains(&number) => number.into(),
            _ if least == most => wrong(&least.to_string(), &least.to_string()),
            _ => wrong(&format!("a whole number from {least} to {most}"), "10"),
        },
        (YamlShape::Port, _, Some(text)) => values::check(&text, problems, values::port).into(),
        (YamlShape::Port, ..) => wrong("a port", "443"),
        (YamlShape::OneOf(words), _, Some(text)) => {
            if !text.value.is_empty() && !words.contains(&text.value.as_str()) {
                let problem = Problem::new(format!("unknown value `{}`", text.value));
                problems.add(problem.at(&node.place, "").suggest(&text.value, words));
            }
            text.value.into()
        }
        (YamlShape::OneOf(words), ..) => wrong("a word", words[0]),
        (YamlShape::List(shape), YamlValue::List(items), _) => {
            items.iter().map(|item| conform(item, *shape, problems)).collect()
        }
        (YamlShape::List(_), ..) => wrong("a list", "[one, two]"),
        (YamlShape::Map(shape), YamlValue::Map(_), _) => each(*shape),
        (YamlShape::Matchers, YamlValue::Map(_), _) if node.get("any").is_none() => each(shape),
        (YamlShape::Matcher | YamlShape::Matchers, YamlValue::Map(_), _) => {
            record(node, &[("any", YamlShape::Required(&TEXTS))], problems)
        }
        (YamlShape::Matcher | YamlShape::Matchers, ..) => wrong("a pattern", "\"v1.*\" or {any: [one, two]}"),
        (YamlShape::Record(fields), YamlValue::Map(_), _) => record(node, fields, problems),
        (YamlShape::Map(_) | YamlShape::Record(_), ..) => wrong("keys and their values", "key: value"),
        (YamlShape::Any, YamlValue::Scalar(value), _) => value.clone(),
        (YamlShape::Any, YamlValue::List(_), _) => conform(node, YamlShape::List(&YamlShape::Any), problems),
        (YamlShape::Any, YamlValue::Map(_), _) => each(shape),
    }
}

fn record(node: &YamlNode, fields: Fields, problems: &Problems) -> Json {
    let mut object = serde_json::Map::new();
    let mut misspelt = false;
    for (key, value) in node.entries() {
        match fields.iter().find(|(name, _)| *name == key.value) {
            Some(_) if value.is_null() => {}
            Some((name, shape)) => drop(object.insert((*name).into(), conform(value, *shape, problems))),
            None => {
                misspelt = true;
                let problem = Problem::new(format!("unknown key `{}`", key.value)).at(&key.place, "");
                problems.add(problem.suggest(&key.value, fields.iter().map(|(name, _)| name)));
            }
        }
    }
    // An unknown key is most likely the missing one, and is reported already.
    for (name, shape) in fields.iter().filter(|_| !misspelt) {
        if matches!(shape, YamlShape::Required(_)) && !object.contains_key(*name) {
            let place = node.entries().first().map_or(&node.place, |(key, _)| &key.place);
            problems
                .add(Problem::new(format!("`{name}` is missing")).at(place, "").help(format!("add `{name}:` here")));
        }
    }
    object.into()
}

/// The strings of the list under `key` that pass `rule`.
pub fn checked<T>(node: &YamlNode, key: &str, problems: &Problems, rule: fn(&str) -> values::Checked<T>) -> Vec<T> {
    node.list(key).iter().filter_map(|item| values::check(&item.text()?, problems, rule)).collect()
}
