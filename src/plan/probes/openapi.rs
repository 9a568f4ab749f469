//! `openapi`: a site for each operation of an API's description, in OpenAPI 3 or Swagger 2.

use std::cell::Cell;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::Url;

use crate::{
    diagnostic::{Problem, SourceFile, Spanned},
    model::{PlanPath, Site, SiteOrigin},
    net,
    plan::{Reader, policy},
};

const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];
/// Schemas refer to each other in circles, so an answer that is made up from one is bounded in depth and in values.
const DEEPEST: usize = 8;
const MOST_VALUES: usize = 500;

pub fn sites(line: &Reader) -> Vec<Site> {
    let (path, base): (Option<Spanned<PlanPath>>, Option<String>) = (line.arg("a file"), line.prop("url"));
    let Some(path) = path else { return Vec::new() };
    read(&path.value, base.as_deref()).unwrap_or_else(|problem| {
        line.report(problem.at(&path.place, ""));
        Vec::new()
    })
}

fn read(path: &PlanPath, base: Option<&str>) -> Result<Vec<Site>, Box<Problem>> {
    let root = policy::json_or_yaml(&SourceFile::read(&path.full)?)?;
    if root.get("openapi").or(root.get("swagger")).is_none() {
        let problem = Problem::new(format!("`{path}` is not an OpenAPI description"));
        return Err(problem.help("it needs the key `openapi`, or `swagger`, at its top").into());
    }
    let description = ApiDescription { root: &root };
    let mut sites = Vec::new();
    for (template, item) in members(&root["paths"]).filter(|(template, _)| template.starts_with('/')) {
        let item = description.resolve(item)?;
        for (method, operation) in METHODS.iter().filter_map(|method| Some((method, item.get(method)?))) {
            let answer = Site { method: Some(method.to_uppercase()), ..description.answer(operation)? };
            let servers = base.map_or_else(|| description.servers([operation, item]), |base| vec![base.into()]);
            let urls: Vec<Url> = servers.iter().filter_map(|server| url(server, template)).collect();
            if urls.is_empty() {
                let problem = Problem::new(format!("`{path}` gives no http or https URL for `{template}`"));
                return Err(problem
                    .help("say where the agent finds the API: url=\"https://api.example.test/v1\"")
                    .into());
            }
            sites.extend(urls.into_iter().map(|url| Site { url: url.into(), ..answer.clone() }));
        }
    }
    if sites.is_empty() {
        return Err(Problem::new(format!("`{path}` describes no operation")).help("add one under `paths`").into());
    }
    Ok(sites)
}

/// The URL of an operation, with `*` for each `{parameter}`.
fn url(server: &str, template: &str) -> Option<Url> {
    let pieces = template.split('{').enumerate();
    let path: Vec<_> =
        pieces.map(|(index, piece)| piece.split_once('}').filter(|_| index > 0).map_or(piece, |it| it.1)).collect();
    let mut url = net::web_url(&format!("{}{}", server.trim_end_matches('/'), path.join("*").replace("**", "*")))?;
    url.set_fragment(None);
    (!net::host(&url).contains(['{', '*'])).then_some(url)
}

struct ApiDescription<'a> {
    root: &'a Value,
}

impl<'a> ApiDescription<'a> {
    /// The base URLs that the nearest of `scopes` gives, or else those of the whole description.
    fn servers(&self, scopes: [&'a Value; 2]) -> Vec<String> {
        if let Some(host) = self.root["host"].as_str() {
            let schemes: Vec<_> = items(&self.root["schemes"]).iter().filter_map(Value::as_str).collect();
            let schemes = if schemes.is_empty() { vec!["https"] } else { schemes };
            let base = self.root["basePath"].as_str().unwrap_or_default();
            return schemes.iter().map(|scheme| format!("{scheme}://{host}{base}")).collect();
        }
        let mut lists = scopes.into_iter().chain([self.root]).map(|scope| items(&scope["servers"]));
        let with_defaults = |server: &Value| {
            let fill = |url: String, (name, variable): (&String, &Value)| {
                url.replace(&format!("{{{name}}}"), &plain_text(&variable["default"]))
            };
            Some(members(&server["variables"]).fold(server["url"].as_str()?.to_owned(), fill))
        };
        lists.find(|list| !list.is_empty()).unwrap_or_default().iter().filter_map(with_defaults).collect()
    }

    /// The operation's first answer that is a success, with its example.
    fn answer(&self, operation: &'a Value) -> Result<Site, Box<Problem>> {
        let rank = |(code, _): &(&'a String, &'a Value)| (!code.starts_with('2'), *code != "default", *code);
        let Some((code, response)) = members(&operation["responses"]).min_by_key(rank) else {
            return Ok(Site { origin: SiteOrigin::OpenApi, ..Site::default() });
        };
        let status = code.parse().ok().filter(|status| (200..600).contains(status));
        let response = self.resolve(response)?;
        let by_json = |(kind, _): &(&String, &Value)| !kind.contains("json");
        let (kind, example) = match members(&response["content"]).min_by_key(by_json) {
            Some((kind, media)) => (Some(kind), self.example(media)?),
            None => match members(&response["examples"]).min_by_key(by_json) {
                Some((kind, example)) => (Some(kind), example.clone()),
                None => (None, self.sample(&response["schema"], 0, &Cell::new(MOST_VALUES))?),
            },
        };
        let is_json = kind.is_none_or(|kind| kind.contains("json"));
        let body = match example {
            _ if matches!(status, Some(204 | 205 | 304)) => String::new(),
            Value::Null => String::new(),
            // Authors often write an example of JSON as a string.
            Value::String(text) if !is_json || text.trim_start().starts_with(['{', '[']) => text,
            value => value.to_string(),
        };
        let content_type =
            kind.filter(|kind| !kind.contains('*') && http::HeaderValue::try_from(*kind).is_ok()).cloned();
        Ok(Site { status, body, content_type, origin: SiteOrigin::OpenApi, ..Site::default() })
    }

    fn example(&self, media: &'a Value) -> Result<Value, Box<Problem>> {
        let named = members(&media["examples"]).next().map(|(_, example)| self.resolve(example)).transpose()?;
        match media.get("example").or(named.and_then(|example| example.get("value"))) {
            Some(example) => Ok(example.clone()),
            None => self.sample(&media["schema"], 0, &Cell::new(MOST_VALUES)),
        }
    }

    /// A value that fits `schema`: its own example, or else one that is put together from its parts.
    fn sample(&self, schema: &'a Value, depth: usize, room: &Cell<usize>) -> Result<Value, Box<Problem>> {
        if depth > DEEPEST || room.replace(room.get().saturating_sub(1)) == 0 {
            return Ok(Value::Null);
        }
        let resolved = self.resolve(schema)?;
        let given = ["/example", "/examples/0", "/const", "/default", "/enum/0"];
        if let Some(value) = given.iter().find_map(|pointer| schema.pointer(pointer).or(resolved.pointer(pointer))) {
            return Ok(value.clone());
        }
        let (schema, part) = (resolved, |schema| self.sample(schema, depth + 1, room));
        if let Some(choice) = schema.pointer("/oneOf/0").or(schema.pointer("/anyOf/0")) {
            return part(choice);
        }
        let mut kinds = items(&schema["type"]).iter().chain([&schema["type"]]).filter_map(Value::as_str);
        Ok(match kinds.find(|kind| *kind != "null") {
            Some("string") => json!(sample_text(schema["format"].as_str())),
            Some("integer" | "number") => schema.get("minimum").cloned().unwrap_or(json!(1)),
            Some("boolean") => json!(true),
            Some("array") => Value::from_iter(Some(part(&schema["items"])?).filter(|item| !item.is_null())),
            _ if !schema.is_object() => Value::Null,
            _ => {
                let mut fields = Map::new();
                for inherited in items(&schema["allOf"]) {
                    match part(inherited)? {
                        Value::Object(more) => fields.extend(more),
                        Value::Null => {}
                        other => return Ok(other),
                    }
                }
                for (name, property) in members(&schema["properties"]) {
                    fields.insert(name.clone(), part(property)?);
                }
                fields.into()
            }
        })
    }

    /// Follows `$ref`.
    fn resolve(&self, mut value: &'a Value) -> Result<&'a Value, Box<Problem>> {
        for _ in 0..DEEPEST {
            let Some(reference) = value["$ref"].as_str() else { break };
            let pointer = reference.strip_prefix('#').map(|pointer| percent_decode_str(pointer).decode_utf8_lossy());
            value = pointer.and_then(|pointer| self.root.pointer(&pointer)).ok_or_else(|| {
                Problem::new(format!("the reference `{reference}` leads to nothing in this file"))
                    .help("Gauntlet reads one file; bundle the description first, as `redocly bundle` does")
            })?;
        }
        Ok(value)
    }
}

fn sample_text(format: Option<&str>) -> &'static str {
    match format {
        Some("date") => "2025-01-31",
        Some("date-time") => "2025-01-31T12:00:00Z",
        Some("email") => "user@example.test",
        Some("uri" | "url") => "https://example.test/",
        Some("uuid") => "00000000-0000-4000-8000-000000000000",
        _ => "string",
    }
}

fn plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
