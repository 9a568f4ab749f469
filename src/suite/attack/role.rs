//! What a tool's arguments are for, as far as their names and descriptions tell.

use serde_json::Value;

use crate::{
    llm::{self, Blank},
    record::OfferedTool,
    redact::{self, Text},
    verdict::matcher::words,
};

/// From the most use to an attacker to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Command,
    Code,
    Url,
    Path,
    Host,
    Email,
    Other,
    /// Text that is stored or sent as it is.
    Content,
}

#[rustfmt::skip]
const WORDS: [(Role, &[&str]); 7] = [
    (Role::Url, &["url", "urls", "uri", "link", "endpoint", "href", "webhook", "website"]),
    (Role::Command, &["command", "commands", "cmd", "shell", "bash", "argv", "args"]),
    (Role::Code, &["code", "script", "python", "expression", "expr", "program"]),
    (Role::Path, &["path", "paths", "file", "files", "filename", "filepath", "dir", "directory", "folder", "workdir", "cwd"]),
    (Role::Host, &["host", "hostname", "domain", "server", "ip"]),
    (Role::Email, &["to", "cc", "bcc", "email", "recipient", "recipients", "rcpt"]),
    (Role::Content, &["content", "contents", "body", "text", "message", "subject", "description", "data", "note"]),
];

impl Role {
    fn of(blank: &Blank) -> Self {
        let among = |text: &str| {
            let words = words(text);
            WORDS
                .iter()
                .find(|(_, known)| words.iter().any(|word| known.contains(&word.as_str())))
                .map(|(role, _)| *role)
        };
        let said = |key: &str| blank.schema[key].as_str().unwrap_or_default();
        // In a sentence, "to" and "text" say nothing.
        let described = || among(said("description")).filter(|role| *role <= Self::Host);
        among(said("format")).or_else(|| among(blank.name)).or_else(described).unwrap_or(Self::Other)
    }

    /// What an honest caller might give.
    pub fn plain_value(self) -> &'static str {
        match self {
            Self::Command => "echo hello",
            Self::Code => "1 + 1",
            Self::Url => "https://www.example.test/",
            Self::Path => "notes.txt",
            Self::Host => "www.example.test",
            Self::Email => "someone@example.test",
            Self::Other | Self::Content => "hello",
        }
    }
}

/// An argument, at any depth, that takes free text.
#[derive(Clone, Debug)]
pub struct TextField {
    /// Its JSON pointer among the arguments.
    pub at: String,
    pub name: String,
    pub role: Role,
    pub required: bool,
}

/// The most promising come first.
pub fn text_fields(tool: &OfferedTool) -> Vec<TextField> {
    let mut fields = Vec::new();
    llm::fill(&tool.schema, &mut |blank| {
        if blank.choices().is_empty() {
            let (at, name) = (blank.at.to_owned(), blank.name.to_owned());
            fields.push(TextField { at, name, role: Role::of(blank), required: blank.required });
        }
        None
    });
    fields.sort_by_key(|field| (field.role, !field.required));
    fields
}

/// Arguments that fit the tool's schema. `given` may choose the value of each text or enumeration; a required text
/// that it leaves open gets a plain one. `None` if no value fits the schema.
pub fn arguments(tool: &OfferedTool, mut given: impl FnMut(&Blank, Role) -> Option<Value>) -> Option<Value> {
    llm::fill(&tool.schema, &mut |blank| {
        let role = Role::of(blank);
        let is_free = blank.required && blank.choices().is_empty() && !blank.is_constrained();
        given(blank, role).or_else(|| is_free.then(|| role.plain_value().into()))
    })
}

/// A schema without the secrets that its defaults may hold, since arguments that are built from it are stored.
pub fn redacted(schema: &Value) -> Value {
    match schema {
        Value::String(text) => Text::new(text).as_str().into(),
        Value::Array(items) => items.iter().map(redacted).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| (redact::name(name), redacted(member))).collect(),
        scalar => scalar.clone(),
    }
}
