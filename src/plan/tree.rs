//! A KDL document reduced to what decoding needs. It is small and quick to store, so a large file is parsed once.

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
