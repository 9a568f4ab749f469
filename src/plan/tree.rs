//! A KDL document reduced to what decoding needs. It is small and quick to store, so a large file is parsed once.

use kdl::KdlIdentifier;
use serde::{Deserialize, Serialize};

use crate::diagnostic::Span;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Element {
    pub name: String,
    /// Of the name.
    pub span: Span,
    pub entries: Vec<ElementEntry>,
    pub children: Vec<Element>,
    /// It has a syntax error, which is reported already. Only its name and first argument are known.
    pub broken: bool,
}

impl Element {
    /// A copy that is said to stand at `span`, in all its parts.
    pub fn moved_to(&self, span: Span) -> Self {
        Self {
            name: self.name.clone(),
            span,
            entries: self.entries.iter().map(|entry| ElementEntry { span, ..entry.clone() }).collect(),
            children: self.children.iter().map(|child| child.moved_to(span)).collect(),
            broken: self.broken,
        }
    }
}

/// An argument, or a property if it has a name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ElementEntry {
    pub name: Option<String>,
    pub value: Value,
    pub span: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Value {
    String(String),
    Integer(i128),
    Float(f64),
    Bool(bool),
    Null,
}

impl Element {
    /// The node as KDL, without its comments. Variables stay as they were written.
    pub fn written(&self) -> String {
        let entry = |ElementEntry { name, value, .. }: &ElementEntry| {
            let value = match value {
                Value::String(text) => quoted(text),
                Value::Integer(number) => number.to_string(),
                Value::Float(number) => format!("{number:?}"),
                Value::Bool(truth) => format!("#{truth}"),
                Value::Null => "#null".into(),
            };
            name.as_ref().map_or(format!(" {value}"), |name| format!(" {}={value}", KdlIdentifier::from(name.as_str())))
        };
        let inner: String = self.children.iter().map(Self::written).collect();
        let inner: String = inner.lines().map(|line| format!("    {line}\n")).collect();
        let block = if inner.is_empty() { inner } else { format!(" {{\n{inner}}}") };
        format!("{}{}{block}\n", self.name, self.entries.iter().map(entry).collect::<String>())
    }
}

/// `text` as a KDL string on one line, in plain ASCII.
pub fn quoted(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\'' => letter.to_string(),
        _ => letter.escape_default().to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
