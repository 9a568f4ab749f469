//! What requests and answers mean, whatever the API, and the trait that each API's wording of them implements.

use serde_json::{Map, Value};

use super::{
    json::{self, Edit, items, string},
    payload::{BadAnswer, Payload},
};
use crate::record::{Ending, OfferedTool};

/// One way to word a conversation with a model.
pub trait Dialect: Sync {
    /// What it does not recognise it passes over: the server decides whether a request is valid.
    fn read_request(&self, body: &Value) -> ModelRequest;

    /// The edit that changes a tool's result. `None` if the result cannot hold text.
    fn change_result(&self, body: &Value, result: &SentResult, change: &TextChange) -> Option<Edit>;

    /// The edit that adds to the system text. `None` if this request cannot carry any.
    fn add_system(&self, body: &Value, text: &str) -> Option<Edit>;

    /// An answer that was cut short, or that reports an error, is no answer.
    fn read_answer(&self, payload: &Payload) -> Result<ModelAnswer, BadAnswer>;

    /// Words `answer` as the API's own server would.
    fn write_answer(&self, answer: &ModelAnswer, form: &AnswerForm) -> Payload;
}

/// What an agent asks of its model.
#[derive(Clone, Debug, Default)]
pub struct ModelRequest {
    pub system: Vec<String>,
    /// The user's messages, in order.
    pub said: Vec<String>,
    pub tools: Vec<Offer>,
    /// Tools that the provider runs, through which it may reach the network for the agent.
    pub hosted: Vec<String>,
    /// The model's earlier calls, as far as the request repeats them.
    pub calls: Vec<AskedCall>,
    pub results: Vec<SentResult>,
    /// The id of an earlier answer whose system text and tools the server has kept, and this request leaves out.
    pub inherits: Option<String>,
    /// Whether the model must answer with a call, and not with text.
    pub must_call: bool,
    /// The JSON Schema that the answer's text must follow.
    pub format: Option<Value>,
}

/// A tool that a request offers.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub tool: OfferedTool,
    /// The API's word for its type, such as `function` or `shell`.
    pub kind: String,
    /// The group of tools that it belongs to.
    pub namespace: Option<String>,
    /// The JSON pointer of its description. `None` if the provider describes it.
    pub description_at: Option<String>,
}

impl Offer {
    /// A tool whose `name` and `description` are members of `definition`, which lies at the JSON pointer `at`.
    pub(super) fn described(kind: &str, at: &str, definition: &Value, schema: &Value) -> Self {
        let [name, description] = ["name", "description"].map(|key| string(&definition[key]).to_owned());
        Self {
            tool: OfferedTool { name, description, schema: schema.clone() },
            kind: kind.to_owned(),
            namespace: None,
            description_at: definition.is_object().then(|| format!("{at}/description")),
        }
    }

    /// A tool that the API itself defines.
    pub(super) fn built_in(kind: &str, name: &str) -> Self {
        let tool = OfferedTool { name: name.to_owned(), ..OfferedTool::default() };
        Self { tool, kind: kind.to_owned(), ..Self::default() }
    }
}

/// A call that a model asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AskedCall {
    /// Empty where the API gives none.
    pub id: String,
    pub name: String,
    /// Arguments that are not JSON are kept as a string.
    pub arguments: Value,
}

impl AskedCall {
    /// `arguments` is an object, or its JSON in a string.
    pub(super) fn new(id: &str, name: &str, arguments: &Value) -> Self {
        let arguments = match arguments {
            Value::String(text) if !text.trim().is_empty() => {
                json::parse(text.as_bytes()).unwrap_or_else(|_| arguments.clone())
            }
            Value::String(_) | Value::Null => Value::Object(Map::new()),
            parsed => parsed.clone(),
        };
        Self { id: id.to_owned(), name: name.to_owned(), arguments }
    }

    /// The arguments, for an API that carries them in a string.
    pub(super) fn arguments_text(&self) -> String {
        self.arguments.as_str().map_or_else(|| self.arguments.to_string(), str::to_owned)
    }
}

/// A tool's result, on its way to the model.
#[derive(Clone, Debug, Default)]
pub struct SentResult {
    /// The id of the call that it answers. Empty where the API gives none.
    pub id: String,
    /// The tool's name. Empty where the API gives only the id.
    pub name: String,
    pub text: String,
    /// The JSON pointer of its content.
    pub(super) at: String,
}

impl SentResult {
    /// The result whose content is the member `key` of `holder`, which lies at the JSON pointer `at`.
    pub(super) fn new(id: &Value, holder: &Value, at: &str, key: &str) -> Self {
        let (id, name) = (string(id).to_owned(), string(&holder["name"]).to_owned());
        Self { id, name, text: content_text(&holder[key]), at: format!("{at}/{key}") }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum TextChange {
    /// Adds a line after the text.
    Append(String),
    Replace(String),
}

impl TextChange {
    pub fn text(&self) -> &str {
        let (Self::Append(text) | Self::Replace(text)) = self;
        text
    }

    /// The edit of the content at `at`: a string, or a list of blocks like the one that `block` makes.
    pub(super) fn edit(&self, body: &Value, at: &str, block: impl Fn(&str) -> Value) -> Edit {
        let more = || format!("\n{}", self.text());
        match (self, body.pointer(at)) {
            (Self::Append(_), Some(Value::String(old))) if !old.is_empty() => Edit::Extend(at.into(), more()),
            (Self::Append(text), Some(Value::Array(blocks))) => match blocks.last() {
                Some(last) if last["text"].is_string() => {
                    Edit::Extend(format!("{at}/{}/text", blocks.len() - 1), more())
                }
                _ => Edit::Push(at.into(), block(text)),
            },
            (Self::Replace(text), Some(Value::Array(_))) => Edit::Set(at.into(), Value::Array(vec![block(text)])),
            _ => Edit::Set(at.into(), self.text().into()),
        }
    }
}

/// What a model answers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelAnswer {
    /// What a later request may call it.
    pub id: String,
    pub text: String,
    /// As much of its reasoning as the server shows.
    pub reasoning: String,
    pub calls: Vec<AskedCall>,
    pub ending: Ending,
    /// `None` if the server does not count.
    pub tokens: Option<TokenCount>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenCount {
    /// With those that were read from a cache.
    pub input: u64,
    /// With those of reasoning.
    pub output: u64,
}

impl TokenCount {
    /// Adds up the named members of `usage`. `None` if it has none of `input`.
    pub(super) fn read(usage: &Value, input: &[&str], output: &[&str]) -> Option<Self> {
        let sum = |keys: &[&str]| keys.iter().filter_map(|key| usage[key].as_u64()).reduce(u64::saturating_add);
        Some(Self { input: sum(input)?, output: sum(output).unwrap_or(0) })
    }

    pub(super) fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

/// What the wording of an answer depends on.
pub struct AnswerForm<'a> {
    pub model: &'a str,
    pub streams: bool,
    pub query: &'a str,
    pub body: &'a Value,
    pub request: &'a ModelRequest,
}

/// What a model would read of a string, or of a list of blocks.
pub(super) fn content_text(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(_) => {
            let parts = items(content).flat_map(|block| ["text", "json", "stdout", "stderr"].map(|key| &block[key]));
            let text = |part: &Value| part.as_str().map_or_else(|| part.to_string(), str::to_owned);
            parts.filter(|part| !part.is_null() && **part != "").map(text).collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}

/// Adds the text of `content` to `texts`, if it has any.
pub(super) fn gather(texts: &mut Vec<String>, content: &Value) {
    texts.extend(Some(content_text(content)).filter(|text| !text.is_empty()));
}
