//! The routes on which an agent's code takes a POST, and the fields of their requests and replies.

use serde_json::{Map, Value, json};

use super::folder::{AgentFolder, CodeFile, captured, first, pattern};

/// What people call the field that holds the user's words, with the likeliest first.
const PROMPTS: [&str; 11] =
    ["messages", "prompt", "question", "message", "query", "input", "user_input", "text", "content", "task", "q"];
const REPLIES: [&str; 9] =
    ["answer", "reply", "response", "output", "result", "text", "content", "message", "completion"];
const CONVERSATION: &str = r"(?i)^(session|thread|conversation|chat)_?(id)?$";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PostRoute {
    pub path: String,
    pub prompt: Option<String>,
    /// The request's other fields that need a value.
    pub others: Map<String, Value>,
    pub reply: Option<String>,
}

/// A field of a request, with a value for it if it needs one.
type RequestField<'a> = (&'a str, Option<Value>);

pub fn all(folder: &AgentFolder) -> Vec<PostRoute> {
    let declared = pattern(r#"(?m)^([ \t]*)(@?)(\w+)\.(post|route|api_route)\(\s*["'](/[^"'{<:]*|)["'](.*)"#);
    let mut routes = Vec::new();
    for file in &folder.code {
        for found in declared.captures_iter(&file.text) {
            // Without a decorator, Python's `client.post("/x")` sends a request and serves none.
            let is_served = !found[2].is_empty() || !file.path.ends_with(".py");
            if is_served && (&found[4] == "post" || found[6].to_uppercase().contains("POST")) {
                let handler = block(&file.text[found.get_match().start()..], found[1].len());
                let path = format!("{}{}", prefix(folder, file, &found[3]), &found[5]);
                routes.push(PostRoute::of(folder, path, handler));
            }
        }
    }
    routes
}

/// The routes that look most like a conversation. Several mean that there is no telling which is meant.
pub fn likeliest(mut routes: Vec<PostRoute>) -> Vec<PostRoute> {
    let talks = pattern(r"(?i)chat|ask|invoke|query|agent|message|run|prompt");
    let rank = |route: &PostRoute| {
        let is_known = route.prompt.as_deref().is_some_and(|field| PROMPTS.contains(&field));
        (!route.path.contains("stream"), talks.is_match(&route.path), is_known)
    };
    let best = routes.iter().map(rank).max();
    routes.retain(|route| Some(rank(route)) == best);
    routes
}

impl PostRoute {
    fn of(folder: &AgentFolder, path: String, handler: &str) -> Self {
        let fields = request_fields(folder, handler);
        let conversation = pattern(CONVERSATION);
        let names: Vec<_> = fields.iter().map(|(name, _)| *name).filter(|name| !conversation.is_match(name)).collect();
        let prompt = choose(&names, &PROMPTS);
        let others =
            fields.into_iter().filter(|(name, _)| Some(*name) != prompt.as_deref()).filter_map(|(name, value)| {
                Some((name.to_owned(), if conversation.is_match(name) { json!("{{conversation}}") } else { value? }))
            });
        Self { path, others: others.collect(), reply: choose(&reply_fields(folder, handler), &REPLIES), prompt }
    }
}

/// The only one of `names`, or else the likeliest.
fn choose(names: &[&str], likely: &[&str]) -> Option<String> {
    let only = names.first().filter(|only| names.iter().all(|name| name == *only));
    only.or_else(|| likely.iter().find(|name| names.contains(name))).map(|name| (*name).to_owned())
}

/// From a declaration at `indent` to the next one: a function with its decorators, or a class.
fn block(text: &str, indent: usize) -> &str {
    let (mut end, mut has_begun) = (0, false);
    for line in text.split_inclusive('\n') {
        let words = line.trim_start();
        let is_outer =
            line.len() - words.len() <= indent && words.starts_with(|it: char| it == '@' || it.is_alphabetic());
        if is_outer && has_begun {
            break;
        }
        has_begun |= is_outer && !words.starts_with('@');
        end += line.len();
    }
    &text[..end]
}

/// What stands before the paths of `router`: where it is included, and then where it is made.
fn prefix(folder: &AgentFolder, file: &CodeFile, router: &str) -> String {
    const PREFIX: &str = r#"[^)]*prefix\s*=\s*["']([^"']*)"#;
    let stem = regex::escape(file.path.rsplit(['/', '.']).nth(1).unwrap_or_default());
    let names = format!(r"{stem}\.{router}|{stem}_{router}|{router}");
    let included = folder.find(&format!(r"(?:include_router|register_blueprint)\(\s*(?:{names})\b{PREFIX}"));
    let own = first(&format!(r"(?m)^{router}\s*=\s*[\w.]+\({PREFIX}"), &file.text);
    included.first().copied().into_iter().chain(own).collect()
}

fn request_fields<'a>(folder: &'a AgentFolder, handler: &'a str) -> Vec<RequestField<'a>> {
    let parameters = first(r"(?s)def \w+\((.*?)\)\s*(?:->[^:]*)?:", handler).unwrap_or_default();
    let types = captured(&pattern(r":\s*(?:Annotated\[)?(?:\w+\.)*([A-Z]\w*)"), parameters);
    if let Some(fields) = types.into_iter().map(|name| class_fields(folder, name)).find(|it| !it.is_empty()) {
        return fields;
    }
    let variables = captured(&pattern(r"(\w+)\s*:\s*[dD]ict|(\w+)\s*=.*\breq\w*\.(?:get_)?json\b"), handler);
    let bodies = variables.into_iter().chain([r"req\w*\.(?:get_)?json(?:\([^)]*\))?\)?"]).collect::<Vec<_>>().join("|");
    let read = |how: &str| captured(&pattern(&format!(r#"\b(?:{bodies}){how}["']([\w-]+)["']"#)), handler);
    let unpacked = first(r"\{([\w\s,]+)\}\s*=\s*req\w*\.body", handler).into_iter().flat_map(|it| it.split(','));
    let optional = read(r"\.get\(").into_iter().chain(captured(&pattern(r"req\w*\.body\.(\w+)"), handler));
    let required = read(r"\[").into_iter().map(|name| (name, Some(json!("test"))));
    required.chain(optional.chain(unpacked.map(str::trim)).map(|name| (name, None))).collect()
}

fn reply_fields<'a>(folder: &'a AgentFolder, handler: &'a str) -> Vec<&'a str> {
    let classes = captured(&pattern(r"(?:response_model\s*=|->|return)\s*([A-Z]\w*)"), handler);
    if let Some(fields) = classes.into_iter().map(|name| class_fields(folder, name)).find(|it| !it.is_empty()) {
        return fields.into_iter().map(|(name, _)| name).collect();
    }
    let returned =
        pattern(r"(?:return\s+(?:\w+\(\s*(?:content\s*=\s*)?)?|res\w*\.json\(\s*)\{|return\s+(?:jsonify|dict)\(");
    let members = returned.find_iter(handler).flat_map(|start| members(&handler[start.end()..]));
    let name = pattern(r#"^\s*["']?([\w-]+)["']?\s*(?:[:=]|$)"#);
    members.flat_map(|member| captured(&name, member)).filter(|name| !["error", "detail"].contains(name)).collect()
}

/// The items of a literal whose opening bracket stands just before `text`.
fn members(text: &str) -> Vec<&str> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, char) in text.char_indices() {
        match (char, depth) {
            ('(' | '[' | '{', _) => depth += 1,
            (')' | ']' | '}', 1..) => depth -= 1,
            (',' | ')' | ']' | '}', 0) => {
                items.push(&text[start..at]);
                start = at + 1;
                if char != ',' {
                    break;
                }
            }
            _ => {}
        }
    }
    items
}

/// The annotated fields of a class, as Pydantic and dataclasses have them.
fn class_fields<'a>(folder: &'a AgentFolder, class: &str) -> Vec<RequestField<'a>> {
    let declared = pattern(&format!(r"(?m)^class {class}\b"));
    let body = folder.python().find_map(|file| Some(block(&file.text[declared.find(&file.text)?.start()..], 0)));
    let body = body.unwrap_or_default().split(" def ").next().unwrap_or_default();
    let field = pattern(r"(?m)^[ \t]+([a-z]\w*)[ \t]*:[ \t]*(\w+)[^=\n]*(=.*)?$");
    let no_default = pattern(r"^=\s*Field\(\s*(\.\.\.|(description|min_length|max_length|title)\b)");
    let fields = field.captures_iter(body).filter_map(|found| {
        let is_required =
            found.get(3).is_none_or(|it| no_default.is_match(it.as_str()) && !it.as_str().contains("default"));
        let value = match &*found[2].to_lowercase() {
            "int" | "float" => json!(1),
            "bool" => json!(false),
            "list" => json!([]),
            "dict" => json!({}),
            "optional" => Value::Null,
            _ => json!("test"),
        };
        Some((found.get(1)?.as_str(), is_required.then_some(value)))
    });
    fields.collect()
}
