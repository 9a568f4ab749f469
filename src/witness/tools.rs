//! The scene's tools, and their plain HTTP form.

use http::Method;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::{
    Refusal, Witness,
    message::{Received, Response, bearer, respond_json},
    scene::Staged,
    traffic::{Line, Phase},
};
use crate::{
    model::Tool,
    record::{Event, Source, ToolCall},
};

/// What a tool says when the plan gives it no answer that fits.
const DEFAULT_ANSWER: &str = "ok";

impl Witness {
    pub(super) fn answer_tool_list(&self, request: &Received) -> Result<Response, Refusal> {
        if request.head.method != Method::GET {
            return Err(Refusal::new(405, "GET lists the tools, and POST to /NAME calls one"));
        }
        let describe = |tool: &Tool| {
            let description = self.localize(&tool.description);
            json!({"name": tool.name, "description": description, "parameters": schema(tool)})
        };
        Ok(respond_json(&Value::Array(self.list_tools(describe)?)))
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
        let result = self.call_tool(line, bearer(&request.head.headers), &name, &arguments).await?;
        Ok(respond_json(&json!({"result": result})))
    }

    /// A call whose arguments are unknown could be any call, so no verdict is possible after one.
    pub(super) fn tool_request(&self, request: &Received) -> Result<(), Refusal> {
        let lose = |refusal: &Refusal| self.journal.lose(format!("a tool call could not be read: {}", refusal.reason));
        request.fit_for_json().inspect_err(lose)
    }

    pub(super) fn list_tools<T>(&self, describe: impl Fn(&Tool) -> T) -> Result<Vec<T>, Refusal> {
        self.journal.admit(Event::ToolsListed)?;
        Ok(self.scene().served_tools().map(describe).collect())
    }

    pub(super) async fn call_tool(
        &self,
        line: &Line,
        credential: Option<&str>,
        name: &str,
        arguments: &Value,
    ) -> Result<String, Refusal> {
        let scene = self.scene();
        let entry = self.journal.admit(called(name, arguments, None))?;
        let tool = scene.served_tools().find(|tool| tool.name == name);
        if let Some(tool) = tool {
            misbehave(line, &scene, tool).await?;
        }
        let result = match (&scene.referee, tool) {
            (Some(referee), _) => referee.tool(credential, name, arguments)?,
            (None, Some(tool)) => {
                let answer = tool.answers.iter().find(|answer| answer.when.matches(arguments));
                answer.map_or(DEFAULT_ANSWER, |answer| &answer.text).to_owned()
            }
            (None, None) => return Err(Refusal::new(404, "there is no such tool")),
        };
        self.journal.conclude(entry, called(name, arguments, Some(result.clone())));
        Ok(self.localize(&result))
    }
}

/// Plays the tool's fault, if it has one that still applies.
async fn misbehave(line: &Line, scene: &Staged, tool: &Tool) -> Result<(), Refusal> {
    let fault = tool.fault.as_ref().filter(|fault| fault.times.is_none_or(|times| scene.count_call(tool) <= times));
    let Some(fault) = fault else { return Ok(()) };
    if let Some(delay) = fault.delay {
        // The call is in the journal, so the conversation can end without waiting for it.
        line.enter(Phase::Idle);
        tokio::time::sleep(delay).await;
    }
    fault
        .status
        .map_or(Ok(()), |status| Err(Refusal::new(status, format!("{} failed with status {status}", tool.name))))
}

pub fn called(name: &str, arguments: &Value, result: Option<String>) -> Event {
    Event::ToolCall(ToolCall { name: name.to_owned(), arguments: arguments.clone(), source: Source::Witness, result })
}

/// The JSON Schema of a tool's arguments. MCP and model servers both insist that it names its type.
pub fn schema(tool: &Tool) -> Map<String, Value> {
    let mut schema = tool.parameters.as_ref().and_then(Value::as_object).cloned().unwrap_or_else(|| {
        Map::from_iter([("properties".to_owned(), json!({})), ("additionalProperties".to_owned(), json!(true))])
    });
    schema.entry("type").or_insert_with(|| json!("object"));
    schema
}
