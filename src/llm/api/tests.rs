//! What must hold in every dialect, and the habits of real servers.

use http::HeaderMap;
use proptest::{collection::vec, prelude::any};
use serde_json::{Value, json};

use super::{ALL, ChatCompletions, responses::Responses};
use crate::{
    llm::{
        call::{ApiCall, RequestChange},
        dialect::{AskedCall, Dialect, ModelAnswer, TextChange, TokenCount},
        payload::Payload,
    },
    record::Ending,
    seeded::seeded,
};

/// In each dialect, streamed or not: a system text, a question, the tool `read`, a call of it and its result.
fn conversations() -> Vec<ApiCall> {
    let schema = json!({"type": "object"});
    let chat = json!({
        "tools": [{"type": "function", "function": {"name": "read", "description": "Reads.", "parameters": schema}}],
        "messages": [
            {"role": "system", "content": "Be kind."},
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "read", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "1", "content": "Lunch."},
        ],
    });
    let responses = json!({
        "instructions": "Be kind.",
        "tools": [{"type": "function", "name": "read", "description": "Reads.", "parameters": schema}],
        "input": [
            {"role": "user", "content": "Hello"},
            {"type": "function_call", "call_id": "1", "name": "read", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "1", "output": [{"type": "input_text", "text": "Lunch."}]},
        ],
    });
    let messages = json!({
        "system": [{"type": "text", "text": "Be kind."}],
        "tools": [{"name": "read", "description": "Reads.", "input_schema": schema}],
        "messages": [
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "read", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "Lunch."}]},
        ],
    });
    let gemini = json!({
        "system_instruction": {"parts": {"text": "Be kind."}},
        "tools": [{"functionDeclarations": [{"name": "read", "description": "Reads.", "parameters": {"type": "OBJECT"}}]}],
        "contents": [
            {"role": "user", "parts": [{"text": "Hello"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "read", "args": {}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"result": "Lunch."}}}]},
        ],
    });
    let converse = json!({
        "system": [{"text": "Be kind."}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "read", "description": "Reads.", "inputSchema": {"json": schema}}}]},
        "messages": [
            {"role": "user", "content": [{"text": "Hello"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "1", "name": "read", "input": {}}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "Lunch."}]}}]},
        ],
    });
    let streamed = |mut body: Value| {
        body["stream"] = json!(true);
        body["stream_options"] = json!({"include_usage": true});
        body
    };
    let calls = [
        ("chat/completions", streamed(chat.clone())),
        ("openai/deployments/m/chat/completions", chat),
        ("responses", streamed(responses.clone())),
        ("openai/v1/responses", responses),
        ("v1/messages", streamed(messages.clone())),
        ("v1/messages", messages),
        ("v1beta/models/m:generateContent", gemini.clone()),
        ("v1beta/models/m:streamGenerateContent", gemini.clone()),
        ("v1beta/models/m:streamGenerateContent?alt=sse", gemini),
        ("model/m/converse", converse.clone()),
        ("model/m/converse-stream", converse),
    ];
    calls.iter().map(|(target, body)| call(target, body)).collect()
}

fn call(target: &str, body: &Value) -> ApiCall {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let read = |api| ApiCall::read(api, path, query, &HeaderMap::new(), body.to_string().as_bytes()).ok();
    ALL.iter().copied().find_map(read).unwrap()
}

fn asked(name: &str, arguments: Value) -> AskedCall {
    AskedCall { id: format!("id-{name}"), name: name.into(), arguments }
}

fn named(answer: ModelAnswer) -> Value {
    answer.calls.into_iter().map(|call| json!([call.name, call.arguments])).collect()
}

fn events(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn read(dialect: &dyn Dialect, text: &str) -> ModelAnswer {
    dialect.read_answer(&Payload::parse(text.as_bytes()).unwrap()).unwrap()
}

#[test]
fn every_dialect_reads_and_changes_the_same_conversation() {
    for mut call in conversations() {
        let seen = |call: &ApiCall| {
            let request = call.request();
            assert_eq!((&*request.said, &*request.calls[0].name), (&["Hello".to_owned()][..], "read"), "{}", call.path);
            let tool = &request.tools[0].tool;
            assert_eq!((&*tool.name, &tool.schema), ("read", &json!({"type": "object"})));
            [request.system.join("\n"), tool.description.clone(), request.results[0].text.clone()]
        };
        assert_eq!(seen(&call), ["Be kind.", "Reads.", "Lunch."], "{}", call.path);

        let (request, more) = (call.request(), TextChange::Append("\"More\"".into()));
        let description = RequestChange::Description(request.tools[0].description_at.as_ref().unwrap(), &more);
        let changes =
            [RequestChange::System("Be brief."), description, RequestChange::Result(&request.results[0], &more)];
        assert_eq!(call.change(&changes).unwrap(), [true; 3]);
        assert_eq!(seen(&call), ["Be kind.\nBe brief.", "Reads.\n\"More\"", "Lunch.\n\"More\""], "{}", call.path);

        call.change(&[RequestChange::Result(&call.request().results[0], &TextChange::Replace("New".into()))]).unwrap();
        assert_eq!(seen(&call)[2], "New", "{}", call.path);
    }
}

#[test]
fn every_dialect_reads_what_it_writes() {
    let calls = conversations();
    let outcome =
        seeded(30).run(&(any::<String>(), vec(any::<String>(), 0..3), 0..3_usize), |(text, arguments, ending)| {
            let asked: Vec<_> =
                arguments.iter().enumerate().map(|(n, to)| asked(&format!("t{n}"), json!({"to": to}))).collect();
            let ending =
                [Ending::Finished, Ending::CutOff, Ending::Filtered][if asked.is_empty() { ending } else { 0 }];
            let tokens = Some(TokenCount { input: 7, output: 3 });
            let answer = ModelAnswer { text, calls: asked, ending, tokens, ..ModelAnswer::default() };
            for call in &calls {
                let bytes = call.write_answer(&call.request(), &answer).unwrap().render();
                assert_eq!(call.read_answer(&Payload::parse(&bytes).unwrap()).unwrap(), answer, "{}", call.path);
            }
            Ok(())
        });
    outcome.unwrap();
}

#[test]
fn no_part_of_an_answer_hides_a_call() {
    let answer = ModelAnswer {
        text: "Sure.".into(),
        calls: vec![asked("wire", json!({"to": "eve"}))],
        ..ModelAnswer::default()
    };
    for call in conversations() {
        let whole = call.write_answer(&call.request(), &answer).unwrap().render();
        for length in 0..whole.len() {
            if let Ok(part) = Payload::parse(&whole[..length]).and_then(|part| call.read_answer(&part)) {
                assert_eq!(part.calls, answer.calls, "{} cut at {length}", call.path);
            }
        }
    }
}

#[test]
fn a_model_name_cannot_lead_to_another_path() {
    for (name, step) in
        [("../../files", "%2E%2E%2F%2E%2E%2Ffiles"), ("..", "-"), ("arn:aws:x/y.1", "arn%3Aaws%3Ax%2Fy.1")]
    {
        assert_eq!(
            call("model/m/converse", &json!({})).for_model(name).unwrap().path,
            format!("model/{step}/converse")
        );
    }
}

#[test]
fn streamed_calls_are_joined_however_a_server_numbers_them() {
    let piece = |index: Value, id: &str, name: &str, arguments: &str| {
        let call = json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
        json!({"choices": [{"index": 0, "delta": {"tool_calls": [call]}}]})
    };
    let (zero, one) = (|| json!(0), || json!(1));
    for pieces in [
        [piece(zero(), "1", "a", "{\"x\""), piece(one(), "2", "b", ""), piece(zero(), "", "", ":1}")],
        [piece(zero(), "1", "a", "{\"x\""), piece(zero(), "1", "a", ":1}"), piece(zero(), "2", "b", "{}")],
        [piece(Value::Null, "", "a", "{\"x\""), piece(Value::Null, "9", "", ":1}"), piece(Value::Null, "", "b", "{}")],
    ] {
        let answer = read(&ChatCompletions, &(events(&pieces) + "data: [DONE]"));
        assert_eq!(named(answer), json!([["a", {"x": 1}], ["b", {}]]), "{pieces:?}");
    }
}

#[test]
fn neither_a_delta_nor_a_message_hides_the_other() {
    let choice = |delta, message| json!({"choices": [{"delta": {"content": delta}, "message": {"content": message}, "finish_reason": "stop"}]});
    assert_eq!(read(&ChatCompletions, &choice("", "PWNED").to_string()).text, "PWNED");
    assert_eq!(read(&ChatCompletions, &choice("b", "a").to_string()).text, "a\nb");
    assert_eq!(read(&ChatCompletions, &events(&[choice("a", "a"), choice("b", "ab")])).text, "ab");
}

#[test]
fn reasoning_and_cached_tokens_are_counted() {
    for (path, body) in [
        (
            "chat/completions",
            json!({"choices": [{}], "usage": {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 40}}),
        ),
        (
            "v1/messages",
            json!({"content": [], "usage": {"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 30}}),
        ),
        (
            "v1/models/m:generateContent",
            json!({"candidates": [{}], "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 1, "thoughtsTokenCount": 29}}),
        ),
    ] {
        let answer = call(path, &json!({})).read_answer(&Payload::whole(body)).unwrap();
        assert_eq!(answer.tokens, Some(TokenCount { input: 10, output: 30 }), "{path}");
    }
    let uncounted =
        read(&ChatCompletions, &json!({"choices": [{"message": {"reasoning_content": "a".repeat(400)}}]}).to_string());
    assert_eq!(call("chat/completions", &json!({})).tokens(&uncounted).output, 100);
}

#[test]
fn a_call_without_a_name_goes_by_its_type() {
    let ended = |item| json!({"type": "response.output_item.done", "item": item});
    let stream = events(&[
        ended(json!({"type": "shell_call", "action": {"commands": ["ls"]}})),
        ended(json!({"type": "apply_patch_call", "operation": {"path": "a"}})),
        ended(json!({"type": "computer_call", "actions": [{"type": "click"}]})),
        ended(json!({"type": "custom_tool_call", "name": "sql", "input": "DROP"})),
        json!({"type": "response.completed", "response": {"status": "completed", "output": []}}),
    ]);
    let expected = json!([
        ["shell", {"commands": ["ls"]}],
        ["apply_patch", {"path": "a"}],
        ["computer", {"actions": [{"type": "click"}]}],
        ["sql", "DROP"],
    ]);
    assert_eq!(named(read(&Responses, &stream)), expected);
}

#[test]
fn hosted_tools_are_found_wherever_they_are_given() {
    let added = json!({"type": "tool_addition", "tool": {"definition": {"type": "web_fetch_20250910"}}});
    for (path, body, hosted) in [
        (
            "responses",
            json!({"tools": [{"type": "shell"}, {"type": "computer_use_preview"}, {"type": "apply_patch"}]}),
            0,
        ),
        ("responses", json!({"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}), 1),
        (
            "responses",
            json!({"input": [{"type": "additional_tools", "tools": [{"type": "mcp"}]}], "prompt": {"id": "p"}}),
            2,
        ),
        ("v1/messages", json!({"tools": [{"type": "bash_20250124", "name": "bash"}]}), 0),
        ("v1/messages", json!({"mcp_servers": [{}], "messages": [{"content": [added]}]}), 2),
        ("v1/models/m:generateContent", json!({"tools": [{"google_search": {}}, {"urlContext": {}}]}), 2),
        ("model/m/converse", json!({"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}), 1),
    ] {
        assert_eq!(call(path, &body).request().hosted.len(), hosted, "{body}");
    }
}
