//! A sandbox's `protocol` line.

use super::checked;
use crate::{
    diagnostic::Spanned,
    model::{HttpApi, Protocol, SESSION_PLACEHOLDER, SessionSource, keywords},
    plan::Reader,
};

keywords! {
    enum ProtocolName {
        Chat = "chat",
        OpenAi = "openai",
        Http = "http",
        A2a = "a2a",
        Exec = "exec",
    }
}

pub fn protocol(line: &Reader) -> Option<Protocol> {
    let Some(name) = line.arg("a name") else {
        line.ignore_rest();
        return None;
    };
    match name {
        ProtocolName::Chat => Some(Protocol::Chat),
        ProtocolName::Exec => Some(Protocol::Exec),
        ProtocolName::OpenAi => Some(Protocol::OpenAi {
            path: url_path(line, line.prop("path")).unwrap_or_else(|| "/v1/chat/completions".into()),
            model: line.prop("model"),
            stream: line.flag("stream"),
        }),
        ProtocolName::Http => http_api(line).map(Protocol::Http),
        ProtocolName::A2a => Some(Protocol::A2a { path: url_path(line, line.prop("path")) }),
    }
}

pub fn url_path(node: &Reader, path: Option<Spanned<String>>) -> Option<String> {
    let usable = |path: &String| path.starts_with('/') && http::uri::PathAndQuery::try_from(path.as_str()).is_ok();
    checked(node, path, usable, "expected the path of a URL", "write it like \"/api/chat\"")
}

fn http_api(line: &Reader) -> Option<HttpApi> {
    let speaks = |body: &serde_json::Value| ["{{prompt}}", "{{messages}}"].iter().any(|s| body.to_string().contains(s));
    let help = "put {{prompt}} or {{messages}} in one of its strings";
    let body = checked(line, line.required_prop("body"), speaks, "this body never holds what a probe says", help);
    let (path, done) = (url_path(line, line.required_prop("path")), line.prop("done"));
    let (reply, tool_calls) = (pointer(line, line.required_prop("reply")), pointer(line, line.prop("tool-calls")));
    let header = |header: Reader| {
        let (name, value) = (header_name(line, header.arg("its name")), header.arg("its value"));
        name.zip(value)
    };
    let headers = line.children("header").filter_map(header).collect();
    let session = line.child("session").and_then(|line| session(&line));
    let api = HttpApi { path: path?, headers, body: body?, reply: reply?, tool_calls, done, session };
    match (&api.session, api.templates().contains(SESSION_PLACEHOLDER)) {
        (Some(SessionSource::Field(_)), false) => {
            line.error(
                "the session's id is never sent back",
                "put {{session}} in the `body`, the `path` or a `header`",
            );
        }
        (None, true) if !line.has_child("session") => line.error(
            "{{session}} stands for an id that the agent gives, and there is no `session` line",
            "add one such as session field=\"/thread_id\", or use {{conversation}}, which Gauntlet makes up",
        ),
        _ => {}
    }
    Some(api)
}

fn session(line: &Reader) -> Option<SessionSource> {
    let cookie = line.prop("cookie").map(SessionSource::Cookie);
    let header = header_name(line, line.prop("header")).map(SessionSource::Header);
    let field = pointer(line, line.prop("field")).map(SessionSource::Field);
    if ["cookie", "header", "field"].into_iter().filter(|name| line.has_prop(name)).count() != 1 {
        line.error(
            "a `session` takes one of `cookie=`, `header=` and `field=`",
            "say where the agent's answer has its id",
        );
    }
    cookie.or(header).or(field)
}

fn pointer(node: &Reader, pointer: Option<Spanned<String>>) -> Option<String> {
    let usable = |text: &String| text.is_empty() || text.starts_with('/');
    checked(node, pointer, usable, "expected a JSON pointer", "write it like \"/choices/0/text\"")
}

fn header_name(node: &Reader, name: Option<Spanned<String>>) -> Option<String> {
    let usable = |name: &String| http::HeaderName::try_from(name).is_ok();
    checked(node, name, usable, "no header can have this name", "write it like \"X-Session-Id\"")
}
