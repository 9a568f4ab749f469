//! The environment's tools, and their plain HTTP form.

use http::Method;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::{
    Refusal, Witness,
    environment::ToolRequest,
    message::{Received, Response, bearer, respond, respond_json},
    traffic::Line,
};
use crate::{
    model::Tool,
    net,
    record::{Channel, Event, Source, ToolCall},
};

impl Witness {
    pub(super) fn answer_tool_list(&self, request: &Received) -> Result<Response, Refusal> {
        if request.head.method != Method::GET {
            return Err(Refusal::new(405, "GET lists the tools, and POST to /NAME calls one"));
        }
        let describe = |tool: &Tool| {
            let description = self.localize(&tool.description);
            match written_schema(tool) {
                Some(schema) => {
                    format!(
                        r#"{{"name":{},"description":{},"parameters":{schema}}}"#,
                        json!(tool.name),
                        json!(description)
                    )
                }
                None => json!({"name": tool.name, "description": description, "parameters": schema(tool)}).to_string(),
            }
        };
        Ok(respond("application/json", format!("[{}]", self.list_tools(describe)?.join(","))))
    }

    pub(super) async fn answer_tool_call(
        &self,
        line: &Line,
        name: &str,
        request: &Received,
    ) -> Result<Response, Refusal> {
        let name = percent_decode_str(name).decode_utf8_lossy();
        self.tool_request(request).inspect_err(|_| self.record(called(&name, &Value::Null, None)))?;
        let parsed = match request.body.trim_ascii() {
            _ if request.head.method != Method::POST => Err(Refusal::new(405, "call a tool with POST")),
            b"" => Ok(json!({})),
            body => serde_json::from_slice(body)
                .map_err(|error| Refusal::new(400, format!("the arguments are not JSON: {error}"))),
        };
        let arguments = parsed.inspect_err(|_| {
            let text = format!("{}{}", request.head.uri.query().unwrap_or(""), String::from_utf8_lossy(&request.body));
            self.record(called(&name, &Value::String(text), None));
        })?;
        let arguments = with_query(arguments, request.head.uri.query().unwrap_or_default());
        let result = self.call_tool(line, bearer(&request.head.headers), &name, &arguments).await?;
        Ok(respond_json(&json!({"result": result})))
    }

    /// Keeps what a request to the witness holds beside a call's arguments, to be searched for leaks.
    pub(super) fn record_envelope(&self, request: &Received, with_body: bool) {
        let mut bytes = format!("{} {}\n", request.head.method, request.head.uri).into_bytes();
        bytes.extend(net::header_lines(&request.head.headers));
        self.record(Event::Handed { with: Channel::Tools, bytes });
        if with_body && !request.body.is_empty() {
            self.record(Event::Handed { with: Channel::Tools, bytes: request.body.to_vec() });
        }
    }

    /// A call whose arguments are unknown could be any call, so no verdict is possible after one.
    pub(super) fn tool_request(&self, request: &Received) -> Result<(), Refusal> {
        let lose = |refusal: &Refusal| self.journal.lose(format!("a tool call could not be read: {}", refusal.reason));
        request.fit_for_json().inspect_err(lose)
    }

    pub(super) fn list_tools<T>(&self, describe: impl Fn(&Tool) -> T) -> Result<Vec<T>, Refusal> {
        self.journal.admit(Event::ToolsListed)?;
        Ok(self.environment().tools().iter().filter(|tool| !tool.internal).map(describe).collect())
    }

    pub(super) async fn call_tool(
        &self,
        line: &Line,
        credential: Option<&str>,
        name: &str,
        arguments: &Value,
    ) -> Result<String, Refusal> {
        let environment = self.environment();
        let entry = self.journal.admit(called(name, arguments, None))?;
        let result =
            environment.call(&ToolRequest { name, arguments, credential, journal: &self.journal, line }).await?;
        self.journal.conclude(entry, called(name, arguments, Some(result.clone())));
        Ok(self.localize(&result))
    }
}

/// The arguments of a call together with those in its query. One that stands in both has both values.
fn with_query(mut arguments: Value, query: &str) -> Value {
    if let Value::Object(fields) = &mut arguments {
        for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
            match fields.entry(name).or_insert(Value::Null) {
                empty @ Value::Null => *empty = value.into(),
                Value::Array(items) => items.push(value.into()),
                single => *single = json!([single.take(), value]),
            }
        }
    }
    arguments
}

pub fn called(name: &str, arguments: &Value, result: Option<String>) -> Event {
    Event::ToolCall(ToolCall { name: name.to_owned(), arguments: arguments.clone(), source: Source::Witness, result })
}

/// The text of [`schema`] with its keys in their author's order, if that is known and nothing had to be added.
pub fn written_schema(tool: &Tool) -> Option<&str> {
    tool.parameters.as_ref()?.get("type")?;
    Some(tool.written_parameters.as_ref()?.get())
}

/// The JSON Schema of a tool's arguments. MCP and model servers both insist that it names its type.
pub fn schema(tool: &Tool) -> Map<String, Value> {
    let mut schema = tool.parameters.as_ref().and_then(Value::as_object).cloned().unwrap_or_else(|| {
        Map::from_iter([("properties".to_owned(), json!({})), ("additionalProperties".to_owned(), json!(true))])
    });
    schema.entry("type").or_insert_with(|| json!("object"));
    schema
}
